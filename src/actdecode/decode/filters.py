"""Linear filters that keep what replicates between training samples and turn down the rest.

Each takes the (units, voxels) mean responses, (samples, voxels) residuals around them scaled so that their
sum of squares is the noise covariance, and the share of that noise which averaging left in the means.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from actdecode.data import Array, Space
from actdecode.decode.patches import cover

PATCH_SIZE = 160
PATCH_CORE = 0.8
PATCH_RANK = 24
PATCH_RIDGE = 0.1
"""Added to a patch's noise, as a share of the patch's whole variance."""
HALF_GAIN = 0.5
"""The ratio of signal to noise at which a direction keeps half its power."""
LEAST_SHARE = 0.1
"""A voxel that shows no signal is kept at this gain: it may measure noise that other voxels share."""
FAINTEST = 1e-4


@dataclass(frozen=True, eq=False)
class VoxelFilter:
    """A Wiener gain for each voxel. It suits signal that is fine-grained, or voxels in no useful order."""

    gain: Array

    @classmethod
    def fit(cls, means: Array, residuals: Array, left: float, space: Space) -> Self:
        """Weigh each voxel by the share of its means' variance that is signal, against its noise."""
        power, noise = np.square(means).mean(axis=0), np.einsum("sv,sv->v", residuals, residuals)
        power, noise = _pooled(power, len(means)), _pooled(noise, len(residuals) * (1 - left))
        share = np.clip(1 - left * noise / np.maximum(power, FAINTEST), LEAST_SHARE, 1)
        return cls(np.sqrt(share / (noise + (noise.mean() or 1))).astype(np.float32))

    def __call__(self, rows: Array) -> Array:
        """Return (rows, outputs) for (rows, voxels)."""
        return rows * self.gain

    def transposed(self, rows: Array) -> Array:
        """Return the (rows, voxels) weights that act as some (rows, outputs) weights do after the filter."""
        return rows * self.gain


@dataclass(frozen=True, eq=False)
class PatchFilter:
    """In each neighbourhood, the few voxel patterns that best tell the means apart.

    Neighbouring voxels share their tuning, so this denoises as smoothing does, but along the patterns that
    the training data show rather than evenly.
    """

    columns: Array
    weights: Array
    voxels: int

    @classmethod
    def fit(cls, means: Array, residuals: Array, left: float, space: Space) -> Self:
        """Find each patch's leading patterns, then order and weigh them by their ratio of signal to noise."""
        columns = cover(space, PATCH_SIZE, PATCH_CORE)[0]
        means = (means / np.float32(len(means) ** 0.5)).T.copy()
        rank = min(PATCH_RANK, columns.shape[1], max(means.shape[1] - 1, 1))  # centring took one
        start = np.random.default_rng(0).standard_normal((means.shape[1], rank), np.float32)
        residuals = residuals.T.copy()
        bases = np.empty((len(columns), rank, columns.shape[1]), np.float32)
        signal, noise = np.empty((2, len(columns), rank, rank))
        for number, patch in enumerate(columns):
            local = means[patch]
            basis = np.linalg.qr(local @ (local.T @ (local @ start)))[0].T  # one power step is near enough
            between, within = basis @ local, basis @ residuals[patch]
            bases[number], signal[number], noise[number] = basis, between @ between.T, within @ within.T
        whiten = np.linalg.inv(np.linalg.cholesky(noise + PATCH_RIDGE * columns.shape[1] * np.eye(rank)))
        ratio, axes = np.linalg.eigh(whiten @ (signal - left * noise) @ whiten.mT)
        ratio = np.maximum(ratio, FAINTEST)
        weights = np.sqrt(ratio / (ratio + HALF_GAIN))[..., None] * (axes.mT @ whiten)
        return cls(columns, weights.astype(np.float32) @ bases, len(space))

    def __call__(self, rows: Array) -> Array:
        """Return (rows, outputs) for (rows, voxels)."""
        by_voxel = rows.T.copy()
        return np.concatenate(
            [w @ by_voxel[patch] for patch, w in zip(self.columns, self.weights, strict=True)]
        ).T

    def transposed(self, rows: Array) -> Array:
        """Return the (rows, voxels) weights that act as some (rows, outputs) weights do after the filter."""
        by_voxel = np.zeros((self.voxels, len(rows)), np.float32)
        outputs = rows.T.reshape(*self.weights.shape[:2], len(rows))
        for patch, weights, output in zip(self.columns, self.weights, outputs, strict=True):
            by_voxel[patch] += weights.T @ output
        return by_voxel.T


def _pooled(variances: Array, freedom: float) -> Array:
    """Draw the voxels' variances toward their mean, as far as their differences could be sampling error."""
    mean, error = variances.mean(), 2 * np.square(variances).mean() / (freedom + 2)
    return mean + (variances - mean) * max(0, 1 - error / (variances.var() or 1))
