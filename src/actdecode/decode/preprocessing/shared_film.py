"""Alignment on the volumes of a film that several people saw. It needs no common space, and reads no action.

A moment is one volume of one stimulus. Every sample is mapped by weights that were fitted without its own
moments, so that training samples are as noisy as a new person's will be.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Responses, Space, listing
from actdecode.data.codec import storable
from actdecode.decode.preprocessing import cca
from actdecode.store.digest import digest

FEWEST_VOLUMES = 30
BLOCKS = 4
"""The stretches of the film that are left out in turn."""
USUAL_BINS = 3
MOST_REMEMBERED = 128

_remembered: dict[str, Array] = {}
"""Subjects' principal components, which folds share. They are found by the content of the volumes alone."""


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
    def fit(cls, responses: Responses, bins: int) -> tuple[Self, Responses]:
        """Find the shared response of training subjects' `series`, and return their samples in its space."""
        require_shared_volumes(responses.samples)
        samples = responses.samples.assign(length=[len(own) for own in responses.series])
        seen = samples.groupby("stimulus", sort=False).agg(
            viewers=("subject", "nunique"), length=("length", "max")
        )
        seen = seen[seen["viewers"] >= min(2, len(responses.subjects))]
        stimuli, lengths = np.array(seen.index.tolist(), str), seen["length"].to_numpy()
        subjects = responses.label("subject")
        rows = [np.flatnonzero(subjects == subject) for subject in responses.subjects]
        people = []
        for own in rows:
            series = [responses.series[row] for row in own]
            people.append(
                _Viewer.of(samples["stimulus"].iloc[own], series, _scores(series), stimuli, lengths)
            )
        by_moment = [person.by_moment for person in people]
        ridge, dimensions = cca.tune(by_moment)
        response, targets = cca.shared_response(by_moment, dimensions)
        values = np.empty((len(responses), bins * response.shape[1]), np.float32)
        for own, person, target in zip(rows, people, targets, strict=True):
            values[own] = person.held_out(target, ridge, bins)
        spaces = dict.fromkeys(responses.subjects, Space.bare(values.shape[1]))
        return cls(stimuli, lengths, response, ridge, bins), Responses(values, responses.samples, spaces)

    def align(self, responses: Responses) -> tuple[Projection, Array]:
        """Return a new person's projection, and their (samples, bins x dimensions) rows, each held out from it."""
        require_series(responses)
        require_shared_volumes(responses.samples, self.stimuli.tolist())
        volumes = _stacked(responses.series)
        axes = cca.principal_axes(volumes)
        person = _Viewer.of(
            responses.samples["stimulus"], responses.series, volumes @ axes, self.stimuli, self.lengths
        )
        weights = axes @ cca.ridge_weights(person.by_moment, self.response, self.ridge)
        return Projection(weights, self.bins), person.held_out(self.response, self.ridge, self.bins)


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


def require_shared_volumes(samples: pd.DataFrame, stimuli: Sequence[str] | None = None) -> None:
    """Refuse a subject who saw too little of some stimuli: by default, of those that another subject saw."""
    viewers = samples.groupby("stimulus")["subject"].transform("nunique")
    shared = (
        viewers >= min(2, samples["subject"].nunique())
        if stimuli is None
        else samples["stimulus"].isin(stimuli)
    )
    first = shared & ~samples.duplicated(["subject", "stimulus"])
    counts = (samples["volumes"].astype(int) * first).groupby(samples["subject"]).sum()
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
    moments : (volumes,)
        The moment of each, or -1 if it is missing or nobody else saw it.
    present : (volumes,) bool
    sizes : (samples,)
        The number of volumes of each sample.
    by_moment : (moments, components)
        The mean scores at each moment, or zeros.
    """

    scores: Array
    moments: Array
    present: Array
    sizes: Array
    by_moment: Array

    @classmethod
    def of(
        cls, shown: pd.Series, series: Sequence[Array], scores: Array, stimuli: Array, lengths: Array
    ) -> Self:
        """Place the volumes of samples, each of which showed one stimulus, among the moments of some `stimuli`."""
        sizes = np.array([len(own) for own in series])
        stimulus = pd.Index(stimuli).get_indexer(shown).repeat(sizes)
        position = _positions(sizes)
        present = np.concatenate([~np.isnan(own[:, 0]) for own in series])
        known = present & (stimulus >= 0) & (position < np.r_[lengths, 0][stimulus])
        moments = np.where(known, np.r_[0, lengths.cumsum()][stimulus] + position, -1)
        by_moment = np.zeros((lengths.sum(), scores.shape[1]), np.float32)
        means = pd.DataFrame(scores[known]).groupby(moments[known]).mean()
        by_moment[means.index] = means.to_numpy()
        return cls(scores, moments, present, sizes, by_moment)

    def held_out(self, target: Array, ridge: float, bins: int) -> Array:
        """Return the (samples, bins x dimensions) rows, each mapped by weights that did not see its stretch."""
        courses = self.scores @ cca.ridge_weights(self.by_moment, target, ridge)
        seen = np.unique(self.moments[self.moments >= 0])
        for block in np.array_split(seen, BLOCKS):
            rest, volumes = np.setdiff1d(seen, block, assume_unique=True), np.isin(self.moments, block)
            courses[volumes] = self.scores[volumes] @ cca.ridge_weights(
                self.by_moment[rest], target[rest], ridge
            )
        courses[~self.present] = np.nan
        return _binned(courses, self.sizes, bins)


def _stacked(series: Sequence[Array]) -> Array:
    """Return samples' volumes as one (volumes, voxels) array, with zeros for those that are missing."""
    volumes = np.concatenate(series, dtype=np.float32)
    volumes[np.isnan(volumes[:, 0])] = 0
    return volumes


def _scores(series: Sequence[Array]) -> Array:
    key = digest(np.concatenate(series))
    if (scores := _remembered.get(key)) is None:
        if len(_remembered) >= MOST_REMEMBERED:
            _remembered.clear()
        volumes = _stacked(series)
        scores = _remembered[key] = volumes @ cca.principal_axes(volumes)
    return scores


def _binned(courses: Array, sizes: Array, bins: int) -> Array:
    """Return each sample's means over equal stretches, side by side.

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
    firsts = sizes.cumsum() - sizes
    sums = np.add.reduceat(shares[:, :, None] * np.nan_to_num(courses)[:, None], firsts)
    means = sums / np.add.reduceat(shares, firsts).clip(1e-9)[:, :, None]
    return means.reshape(len(sizes), -1).astype(np.float32)


def _positions(sizes: Array) -> Array:
    """Return the place of each volume in its sample, from 0."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)
