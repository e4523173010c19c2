"""Alignment on the volumes of a film that several people saw. It needs no common space, and reads no action.

A moment is one volume of one stimulus. Every sample is mapped by weights that were fitted without its own
moments, so that training samples are as noisy as a new person's will be.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from actdecode.data import Array, InputError, Responses, Space, listing
from actdecode.data.codec import storable
from actdecode.decode.preprocessing import cca
from actdecode.store.digest import digest

FEWEST_VOLUMES = 30
USUAL_BINS = 3
MOST_REMEMBERED = 64

_remembered: dict[str, "_Viewer"] = {}
"""Subjects' principal components, which folds share. They are found by the content of the volumes and their moments."""


@contextmanager
def one_thread() -> Iterator[None]:
    """NumPy's threads and SciPy's hold each other up, where both take turns at small matrices."""
    with threadpool_limits(1):
        yield


@storable
@dataclass(frozen=True, eq=False)
class Projection:
    """One person's map into the shared space.

    Attributes
    ----------
    weights : (voxels, dimensions)
    bins
        A sample's volumes are averaged in this many stretches, side by side.
    """

    weights: Array
    bins: int

    def __call__(self, responses: Responses, columns: Array) -> Array:
        """Return the (samples, bins x dimensions) rows of time series. `columns` has -1 for a voxel that they lack."""
        require_series(responses)
        weights = np.zeros((len(responses.space), self.weights.shape[1]), np.float32)
        weights[columns[columns >= 0]] = self.weights[columns >= 0]
        courses = [own.astype(np.float32) @ weights for own in responses.series]
        return _binned(np.concatenate(courses), np.array(list(map(len, courses))), self.bins)


@storable
@dataclass(frozen=True, eq=False)
class SharedFilm:
    """The group's response to each moment of the stimuli that they saw.

    Attributes
    ----------
    stimuli, lengths : (stimuli,)
        Their names, in order of time, and their numbers of volumes.
    response : (moments, dimensions)
    ridge, bins
        The penalty on a person's weights, and as for `Projection`.
    """

    stimuli: Array
    lengths: Array
    response: Array
    ridge: float
    bins: int

    @classmethod
    @one_thread()
    def fit(cls, responses: Responses, bins: int) -> tuple[Self, Responses]:
        """Find the shared response of training subjects' `series`, and return their samples in its space."""
        require_shared_volumes(responses.samples)
        stimuli = shared_stimuli(responses.samples)
        sizes = pd.Series(list(map(len, responses.series)))
        lengths = sizes.groupby(responses.label("stimulus")).max()[stimuli].to_numpy()
        subjects = responses.label("subject")
        rows = [np.flatnonzero(subjects == subject) for subject in responses.subjects]
        shown = responses.label("stimulus")
        people = [
            _remember([responses.series[row] for row in own], shown[own], stimuli, lengths) for own in rows
        ]
        by_moment = [person.by_moment for person in people]
        ridge, dimensions = cca.tune(by_moment)
        response, targets = cca.shared_response(by_moment, dimensions)
        values = np.empty((len(responses), bins * response.shape[1]), np.float32)
        for own, person, target in zip(rows, people, targets, strict=True):
            values[own] = person.fit(target, ridge, bins)[1]
        spaces = dict.fromkeys(responses.subjects, Space.bare(values.shape[1]))
        return cls(stimuli, lengths, response, ridge, bins), Responses(values, responses.samples, spaces)

    @one_thread()
    def align(self, responses: Responses) -> tuple[Projection, Array]:
        """Return a new person's projection, and their (samples, bins x dimensions) rows, each held out from it."""
        require_series(responses)
        require_shared_volumes(responses.samples, self.stimuli)
        moments = _moments(responses.series, responses.label("stimulus"), self.stimuli, self.lengths)
        person, axes = _Viewer.of(responses.series, moments, len(self.response))
        weights, rows = person.fit(self.response, self.ridge, self.bins)
        return Projection(axes @ weights, self.bins), rows


def usual_bins(samples: pd.DataFrame) -> int:
    """Return how many stretches to average a sample in: several if the actions are equal windows, and else one.

    Everyone saw the same thing at each moment of a window, so its time course tells it from others.
    """
    windows = (
        samples.groupby("action")["stimulus"].nunique().max() == 1 and samples["duration"].nunique() == 1
    )
    return min(USUAL_BINS, int(samples["volumes"].astype(int).median())) if windows else 1


def require_series(responses: Responses) -> None:
    """Refuse responses that come without their volumes."""
    if not responses.series:
        raise InputError(
            "This decoder is aligned on the volumes of a film, so it reads time series. Give a table of runs, with "
            "the columns 'subject', 'run' and 'file'. In Python, read them with keep_volumes=True."
        )


def shared_stimuli(samples: pd.DataFrame) -> Array:
    """Return the stimuli that two or more subjects saw, in order of appearance. Of one subject, return all."""
    seen = samples[["subject", "stimulus"]].drop_duplicates()
    shared = seen["stimulus"].duplicated(keep=False) | (seen["subject"].nunique() == 1)
    return np.array(seen["stimulus"][shared].unique().tolist(), str)


def require_shared_volumes(samples: pd.DataFrame, stimuli: Array | None = None) -> None:
    """Refuse a subject who saw too little of some stimuli: by default, of those that another subject saw."""
    seen = samples[["subject", "stimulus", "volumes"]].drop_duplicates(["subject", "stimulus"])
    shared = seen["stimulus"].isin(shared_stimuli(seen) if stimuli is None else stimuli)
    counts = (seen["volumes"].astype(int) * shared).groupby(seen["subject"]).sum()
    for subject, count in counts[counts < FEWEST_VOLUMES].items():
        own = samples["stimulus"][samples["subject"] == subject]
        raise InputError(
            f"Alignment on a film needs {FEWEST_VOLUMES} or more volumes that the training subjects also saw, but "
            f"{subject!r} has {count}. Their stimuli are {listing(own, 2)}. "
            "Runs that show the same film need the same 'task' and 'run', or the same 'stimulus'."
        )


@dataclass(frozen=True, eq=False)
class _Viewer:
    """One subject's volumes.

    Attributes
    ----------
    scores : (volumes, components)
        NaN for a volume that is missing.
    moments : (volumes,)
        The moment of each, or -1 if nobody else saw it.
    sizes : (samples,)
        The number of volumes of each sample.
    by_moment
        The mean scores at each moment, or zeros.
    """

    scores: Array
    moments: Array
    sizes: Array
    by_moment: cca.Subject

    @classmethod
    def of(cls, series: Sequence[Array], moments: Array, count: int) -> tuple[Self, Array]:
        """Reduce samples' volumes, which lie among `count` moments. Also return the (voxels, components) axes."""
        volumes = np.concatenate(series, dtype=np.float32)
        missing = np.isnan(volumes[:, 0])
        volumes[missing] = 0
        axes = cca.principal_axes(volumes)
        scores, known = volumes @ axes, ~missing & (moments >= 0)
        sums = np.zeros((count, axes.shape[1]), np.float32)
        np.add.at(sums, moments[known], scores[known])
        sums /= np.bincount(moments[known], minlength=count).clip(1)[:, None]
        scores[missing] = np.nan
        return cls(scores, moments, np.array(list(map(len, series))), cca.Subject(sums)), axes

    def fit(self, target: Array, ridge: float, bins: int) -> tuple[Array, Array]:
        """Return the weights that predict a target, and each sample's row under weights that left it out."""
        weights, held_out = self.by_moment.regress(target, ridge)
        courses = self.scores @ weights
        for block, without in held_out:
            volumes = (block.start <= self.moments) & (self.moments < block.stop)
            courses[volumes] = self.scores[volumes] @ without
        return weights, _binned(courses, self.sizes, bins)


def _remember(series: Sequence[Array], shown: Array, stimuli: Array, lengths: Array) -> _Viewer:
    """Return a training subject's volumes, reduced once for all the folds that they are in."""
    moments, count = _moments(series, shown, stimuli, lengths), int(lengths.sum())
    key = digest(np.concatenate(series), np.array(list(map(len, series))), moments, count)
    if (viewer := _remembered.get(key)) is None:
        if len(_remembered) >= MOST_REMEMBERED:
            _remembered.clear()
        viewer = _remembered[key] = _Viewer.of(series, moments, count)[0]
    return viewer


def _moments(series: Sequence[Array], shown: Array, stimuli: Array, lengths: Array) -> Array:
    """Return the moment of each volume of samples that each showed one stimulus, or -1 if it is of no `stimuli`."""
    sizes = np.array(list(map(len, series)))
    stimulus, position = pd.Index(stimuli).get_indexer(shown).repeat(sizes), _positions(sizes)
    known = position < np.r_[lengths, 0][stimulus]
    return np.where(known, np.r_[0, lengths.cumsum()][stimulus] + position, -1)


def _binned(courses: Array, sizes: Array, bins: int) -> Array:
    """Return each sample's means over equal stretches, side by side.

    A longer sample's means are less noisy, and are scaled up to match the others'.

    Parameters
    ----------
    courses : (volumes, dimensions)
        The samples' volumes, one after another. NaN for one that is missing.
    sizes : (samples,)
        Their numbers of volumes.
    """
    width = bins / sizes.repeat(sizes)[:, None]
    start = _positions(sizes)[:, None] * width - np.arange(bins)
    shares = ((start + width).clip(0, 1) - start.clip(0, 1)) * ~np.isnan(courses[:, :1])
    shares, firsts = shares.astype(np.float32), sizes.cumsum() - sizes
    known = np.nan_to_num(courses)
    sums = [np.add.reduceat(known * own[:, None], firsts) for own in shares.T]
    totals = np.add.reduceat(shares, firsts).clip(1e-9).repeat(courses.shape[1], axis=1)
    weights = np.sqrt(1 + sizes / cca.VOLUMES_PER_OBSERVATION, dtype=np.float32)
    return np.hstack(sums) / totals * weights[:, None]


def _positions(sizes: Array) -> Array:
    """Return the place of each volume in its sample, from 0."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)
