"""Putting subjects on one scale."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from actdecode.data import Array, Responses
from actdecode.data.codec import storable

TYPICAL_WEIGHT = 3
"""How far each voxel's variance is drawn toward the typical voxel's."""


@storable
@dataclass(frozen=True, eq=False)
class Scaler:
    """A (voxels,) mean to take away and a (voxels,) spread to divide by."""

    mean: Array
    spread: Array

    @classmethod
    def fit(cls, rows: Array) -> Self:
        """Measure one subject's (samples, voxels) responses. No labels are involved.

        A voxel that varies more usually responds more, so z-scoring would turn up the quiet ones. The
        shrunk spread keeps such differences and still tames a voxel that is wild.
        """
        mean = rows.mean(axis=0, dtype=float).astype(np.float32)
        centred = rows - mean
        variance = np.einsum("sv,sv->v", centred, centred) / len(rows)
        typical = np.median(variance[variance > 0]) if variance.any() else 1
        return cls(
            mean, np.sqrt((variance + TYPICAL_WEIGHT * typical) / (1 + TYPICAL_WEIGHT), dtype=np.float32)
        )

    @classmethod
    def each(cls, responses: Responses) -> dict[str, Self]:
        """Measure every subject of some responses."""
        subjects = responses.label("subject")
        return {subject: cls.fit(responses.values[subjects == subject]) for subject in responses.subjects}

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
