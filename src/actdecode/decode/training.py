"""The training set: what a model is given to learn from, and how it may split that for tuning."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from actdecode.data import Array, Features, Responses, Space
from actdecode.data.names import split_actions
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.decode.preprocessing.weighting import subject_weights
from actdecode.decode.targets import FeatureTarget

if TYPE_CHECKING:
    from scipy import sparse

BLOCK = 1 << 19
"""The values that are scaled at a time."""
MOST_BASELINES, SUBJECT_BASELINE = 24, 0.3
"""Subjects' baselines count only in part as noise, because they are strongest where the signal is."""
FEWEST_PER_BASELINE, VOXELS_FOR_UNIT_POWER = 3, 80
T_FREEDOM = 8
INNER_FOLDS = 4
ENOUGH_VALIDATION = 300
"""Inner folds stop once they have held out this many samples, which is plenty for a few settings."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Training responses that are scaled as they are read, so that no scaled copy of them all is held.

    Attributes
    ----------
    responses
        As they came, with one action for each sample.
    scalers
        Each subject's own.
    features
        Those of the training stimuli, and no others.
    offsets : (runs, voxels)
        What is taken from each of the `runs` before that, if they are centred.
    target
        The features that a regression is to predict. Without it, that is an indicator of each action.
    mixing : (blends, scored samples)
        The samples that mixup makes, as combinations of the scored ones.
    rng
        Draws all that is random in the fit.
    """

    responses: Responses
    scalers: Mapping[str, Scaler]
    features: Features | None = None
    offsets: Array | None = None
    target: FeatureTarget | None = None
    mixing: "sparse.csr_array | None" = None
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @cached_property
    def group(self) -> Scaler:
        """The scaler for a person who is not known."""
        return Scaler.average(self.scalers.values())

    @cached_property
    def subject(self) -> Array:
        """(samples,) text."""
        return self.responses.label("subject")

    @cached_property
    def stimulus(self) -> Array:
        """(samples,) text."""
        return self.responses.label("stimulus")

    @cached_property
    def action(self) -> Array:
        """(samples,) text."""
        return self.responses.label("action")

    @cached_property
    def runs(self) -> Array:
        """(samples,) codes, which no two subjects share."""
        return self.responses.scans

    @cached_property
    def video_codes(self) -> Array:
        """(samples,) places among the sorted stimuli."""
        return np.unique(self.stimulus, return_inverse=True)[1]

    @cached_property
    def action_codes(self) -> Array:
        """(samples,) places among the sorted actions."""
        return np.unique(self.action, return_inverse=True)[1]

    @cached_property
    def scored(self) -> Array:
        """The positions of the samples that are not there only for calibration."""
        return np.flatnonzero(self.responses.label("role") != "calibration")

    @cached_property
    def classes(self) -> Array:
        """The (actions,) names of the scored samples' actions, in sorted order."""
        return np.unique(self.action[self.scored])

    @cached_property
    def codes(self) -> Array:
        """Each scored sample's place in `classes`."""
        return np.searchsorted(self.classes, self.action[self.scored])

    @cached_property
    def blocks(self) -> Array:
        """(samples,) codes of what tuning holds out whole: subjects, or else one subject's runs or sets."""
        if len(self.scalers) > 1:
            return np.unique(self.subject, return_inverse=True)[1]
        return (
            self.runs if self.runs.any() else np.unique(self.responses.label("set"), return_inverse=True)[1]
        )

    @cached_property
    def video_means(self) -> Array:
        """The (videos, voxels) robust mean of the scaled responses to each stimulus, in sorted order."""
        return self.means(np.arange(len(self.stimulus)), self.video_codes, robust=True)

    @cached_property
    def typicality(self) -> Array:
        """(samples,) weights, from `subject_weights`."""
        return subject_weights(self.responses.values, self.subject, self.action_codes, self.scalers)

    def log_prior(self, actions: Array) -> Array:
        """Return the log of how much commoner than the average some training actions are.

        The counts are shrunk toward equal (James-Stein). So a few missing samples, or the gap that a held-out
        fold leaves, change nothing.
        """
        names = np.unique(self.action)
        ratio = np.bincount(self.action_codes) * len(names) / len(self.action)
        chi_squared = np.square(ratio - 1).sum() * len(self.action) / len(names)
        kept = max(0, 1 - (len(names) - 1) / chi_squared) if chi_squared else 0
        return np.log1p(kept * (ratio - 1))[np.searchsorted(names, actions)]

    def blocks_of(self, which: Array) -> Iterator[tuple[Array, Array]]:
        """Yield places in `which` and their samples, each scaled as its subject, a cache's worth at a time."""
        subjects, step = self.subject[which], max(1, BLOCK // self.responses.values.shape[1])
        for subject in np.unique(subjects):
            own, scaler = np.flatnonzero(subjects == subject), self.scalers[subject]
            for places in np.split(own, range(step, len(own), step)):
                rows = self.responses.values[which[places]]
                rows -= (
                    scaler.mean
                    if self.offsets is None
                    else scaler.mean + self.offsets[self.runs[which[places]]]
                )
                rows /= scaler.spread
                yield places, rows

    def rows(self, which: Array) -> Array:
        """Return the samples at some positions, each scaled as its subject."""
        scaled = np.empty((len(which), self.responses.values.shape[1]), np.float32)
        for places, rows in self.blocks_of(which):
            scaled[places] = rows
        return scaled

    def with_rows(self, rows: Array) -> Self:
        """Return the set of the scored samples alone, with (samples, inputs) rows in place of their scaled voxels."""
        samples = self.responses.samples.iloc[self.scored].reset_index(drop=True)
        subjects, inputs = samples["subject"].unique(), rows.shape[1]
        responses = Responses(rows, samples, dict.fromkeys(subjects, Space.bare(inputs)))
        scalers = dict.fromkeys(subjects, Scaler.identity(inputs))
        return replace(self, responses=responses, scalers=scalers, offsets=None)

    def sample_features(self) -> Features:
        """Return the features of each scored sample."""
        assert self.features is not None
        return self.features.take(self.stimulus[self.scored])

    def targets(self) -> Array:
        """Return the (scored samples, outputs) that a regression is to predict."""
        if self.target:
            return self.target(self.sample_features())
        return np.eye(len(self.classes), dtype=np.float32)[self.codes]

    def means(self, which: Array, codes: Array, robust: bool = False) -> Array:
        """Return the (codes, voxels) means of the scaled samples at some positions, by their code.

        `robust` weighs a sample by its subject's `typicality`, and less the larger it is, as suits noise with a
        Student's t distribution.
        """
        voxels = self.responses.values.shape[1]
        total, weights = np.zeros((codes.max() + 1, voxels), np.float32), np.ones(len(which), np.float32)
        for places, rows in self.blocks_of(which):
            if robust:
                power = np.maximum(np.einsum("sv,sv->s", rows, rows), voxels / 2)
                weights[places] = self.typicality[which[places]] * (T_FREEDOM + voxels) / (T_FREEDOM + power)
                rows *= weights[places, None]
            for code, row in zip(codes[places], rows, strict=True):
                total[code] += row
        total /= np.bincount(codes, weights).astype(np.float32)[:, None]
        return total

    def baselines(self, which: Array) -> Array:
        """Return (baselines, voxels): what scaling took from some samples' subjects and runs, beyond the average.

        Inductive scaling leaves such patterns in a response, so a model can count them as noise.
        """
        means = np.array([self.scalers[subject].mean for subject in np.unique(self.subject[which])])
        parts = [SUBJECT_BASELINE * (means - means.mean(axis=0))]
        if self.offsets is not None:
            parts.append(self.offsets[some(np.unique(self.runs[which]), MOST_BASELINES)])
        baselines = np.vstack([part / len(part) ** 0.5 for part in parts]) / self.group.spread
        # Each one costs a dimension, which few voxels cannot spare, so there their power is limited.
        voxels_each = baselines.shape[1] / len(baselines)
        limit = max(0.0, voxels_each - FEWEST_PER_BASELINE) / VOXELS_FOR_UNIT_POWER
        power = float(np.square(baselines).sum(axis=0).mean())
        return baselines * np.float32(min(1, limit / (power or 1)) ** 0.5)

    def inner_folds(
        self, which: Array | None = None, enough: int = ENOUGH_VALIDATION
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the positions to fit on and to validate on, among `which` or all, until there are `enough`.

        Whole blocks are held out. If that leaves nothing to validate, stretches of each action's samples are.
        """
        which = np.arange(len(self.action)) if which is None else which
        action, held = self.action_codes[which], 0
        for parts in self.blocks[which] % INNER_FOLDS, _stretches(action):
            for fold in range(0 if held else INNER_FOLDS):
                out = parts == fold
                known = np.bincount(action[~out], minlength=action.max() + 1) > 0
                if known.sum() > 1 and (valid := out & known[action]).any():
                    yield which[~out], some(which[valid], 2 * enough)
                    held += valid.sum()
                if held >= enough:
                    return


def _stretches(action: Array) -> Array:
    """Cut each action's samples, in their order, into as many parts as there are inner folds."""
    count, rank = np.bincount(action), np.argsort(np.argsort(action, kind="stable"))
    first = np.cumsum(count) - count
    return (rank - first[action]) * INNER_FOLDS // count[action]


def scored_count(samples: pd.DataFrame) -> int:
    """Count the samples that are not there only for calibration."""
    return int((samples["role"] != "calibration").sum())


def each_action(cells: Array | pd.Series) -> tuple[Array, Array]:
    """Return the position and the name of every action in some cells, which may each name several.

    >>> [part.tolist() for part in each_action(np.array(["run", "sit;eat"]))]
    [[0, 1, 1], ['run', 'sit', 'eat']]
    """
    codes, distinct = pd.factorize(cells)
    named = [split_actions(cell) for cell in distinct.tolist()]
    counts = np.array([len(names) for names in named], int)
    positions = np.repeat(np.arange(len(codes)), counts[codes])
    within = np.arange(len(positions)) - np.searchsorted(positions, positions)
    names = np.array([name for names in named for name in names], str)
    return positions, names[(np.cumsum(counts) - counts)[codes[positions]] + within]


def one_action_each(responses: Responses) -> Responses:
    """Repeat each sample that has several actions, once for each."""
    if all(split_actions(cell) == [cell] for cell in responses.samples["action"].unique()):
        return responses
    positions, actions = each_action(responses.samples["action"])
    responses = responses[positions]
    return replace(responses, samples=responses.samples.assign(action=actions))


def some(positions: Array, most: int) -> Array:
    """Return the positions in order; if there are more than `most`, a fixed random choice of them."""
    if len(positions) <= most:
        return positions
    return np.sort(np.random.default_rng(0).choice(positions, most, replace=False))
