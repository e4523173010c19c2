"""Putting subjects, and their runs, on one scale."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from actdecode.data import Array, Responses
from actdecode.data.codec import storable
from actdecode.data.rows import Rows

FEWEST_TO_SCALE = 8
"""A mean is measured on at least this many responses, or on as many as there are actions."""
LARGEST_SHARE = 0.6
"""Responses are varied if no action has more than this share of them."""
TYPICAL_WEIGHT = 3
"""How far each voxel's variance is drawn toward the typical voxel's."""
VOXELS_AT_ONCE = 1024
"""So many voxels of a subject stay in the CPU's cache."""


@storable
@dataclass(frozen=True, eq=False)
class Scaler:
    """A (voxels,) mean to take away and a (voxels,) spread to divide by."""

    mean: Array
    spread: Array

    @classmethod
    def fit(cls, rows: Array | Rows) -> Self:
        """Measure one subject's (samples, voxels) responses. No labels are involved.

        A voxel that varies more usually responds more, so z-scoring would turn up the quiet ones. The
        shrunk spread keeps such differences and still tames a voxel that is wild.
        """
        mean, variance = np.empty((2, rows.shape[1]), np.float32)
        for start in range(0, rows.shape[1], VOXELS_AT_ONCE):
            voxels = slice(start, start + VOXELS_AT_ONCE)
            block = rows[:, voxels]
            centred = block - block[0]  # near enough to the mean that float32 loses nothing
            centred -= (rest := centred.mean(axis=0))
            mean[voxels] = block[0] + rest
            variance[voxels] = np.einsum("sv,sv->v", centred, centred) / len(block)
        typical = np.median(variance[variance > 0]) if variance.any() else 1
        return cls(
            mean, np.sqrt((variance + TYPICAL_WEIGHT * typical) / (1 + TYPICAL_WEIGHT), dtype=np.float32)
        )

    @classmethod
    def each(cls, responses: Responses) -> dict[str, Self]:
        """Measure every subject of some responses."""
        values, subjects = responses.values, responses.label("subject")
        return {
            name: cls.fit(Rows.of(values, np.flatnonzero(subjects == name))) for name in responses.subjects
        }

    @classmethod
    def average(cls, scalers: Collection["Scaler"]) -> Self:
        """Return the best guess at a subject of whom nothing is known."""
        return cls(np.mean([s.mean for s in scalers], axis=0), np.mean([s.spread for s in scalers], axis=0))

    @classmethod
    def identity(cls, voxels: int) -> Self:
        """Return the scaler that changes nothing."""
        return cls(np.zeros(voxels, np.float32), np.ones(voxels, np.float32))

    def __call__(self, rows: Array) -> Array:
        scaled = rows - self.mean
        scaled /= self.spread
        return scaled


@storable
@dataclass(frozen=True, eq=False)
class Scaling:
    """How a person's test responses may set their own scaling (transductive scaling), given the training design.

    Attributes
    ----------
    fewest
        The responses that it takes to measure a person's or a run's mean.
    run_weight
        How much of each run's own offset is taken out. None if the training subjects had one run each.
    skewed
        Whether one action dominated the training set. It is then expected to dominate a test too.
    known
        The training subjects' own scalers, for tests of their other runs. They are not saved.
    """

    fewest: int = FEWEST_TO_SCALE
    run_weight: float | None = None
    skewed: bool = False
    known: Mapping[str, Scaler] = field(default_factory=dict)

    def applies(self, runs: Array, varied: bool, own: bool) -> bool:
        """Say whether responses from some (samples,) runs can be scaled. `own`: their person's scaler is known."""
        if not (varied or self.skewed):
            return False
        if own and self.run_weight is not None:
            return bool(self.run_weight and np.bincount(runs).max() >= self.fewest)
        return len(runs) >= self.fewest

    def __call__(self, rows: Array, runs: Array, own: Scaler | None = None) -> Array:
        """Scale one person's (samples, voxels) responses, with the (samples,) codes of their runs.

        With the person's `own` scaler, only the runs' offsets from its mean are measured, and the spread if the
        responses are enough.
        """
        if self.run_weight is None:
            return Scaler.fit(rows)(rows)
        rows = self.centred(rows, runs, own)
        if own is None or (self.run_weight == 1 and len(rows) >= FEWEST_TO_SCALE):
            own = Scaler.fit(rows)
        return own(rows)

    def centred(self, rows: Array, runs: Array, own: Scaler | None = None) -> Array:
        """Take the runs' offsets from one person's responses, and leave their overall mean."""
        if not self.run_weight:
            return rows
        return rows - run_offsets(rows, runs, own.mean if own else rows.mean(axis=0), self)[runs]


def run_offsets(rows: Array, runs: Array, mean: Array, scaling: Scaling) -> Array:
    """Return the (runs, voxels) to take from one person's rows, whose overall mean is `mean`. Short runs get none."""
    offsets = np.zeros((runs.max() + 1, rows.shape[1]), np.float32)
    for run in np.flatnonzero(np.bincount(runs) >= scaling.fewest):
        offsets[run] = (rows[runs == run].mean(axis=0, dtype=float) - mean) * (scaling.run_weight or 0)
    return offsets
