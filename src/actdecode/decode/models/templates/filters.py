"""Linear filters that keep what replicates between training samples and turn down the rest.

Each takes the (templates, voxels) mean responses, (samples, voxels) residuals around them scaled so that their
sum of squares is the noise covariance, and the share of that noise which averaging left in the means.
`fit` returns the filter, and what it makes of those means and residuals.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from actdecode.data import Array, Space
from actdecode.decode.preprocessing.patches import cover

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
ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class VoxelFilter:
    """A Wiener gain for each voxel. It suits signal that is fine-grained, or voxels in no useful order."""

    gain: Array

    @classmethod
    def fit(cls, means: Array, residuals: Array, left: float, space: Space) -> tuple[Self, Array, Array]:
        """Weigh each voxel by the share of its means' variance that is signal, against its noise."""
        power, noise = np.square(means).mean(axis=0), np.einsum("sv,sv->v", residuals, residuals)
        power, noise = _pooled(power, len(means)), _pooled(noise, len(residuals) * (1 - left))
        share = np.clip(1 - left * noise / np.maximum(power, FAINTEST), LEAST_SHARE, 1)
        fitted = cls(np.sqrt(share / (noise + (noise.mean() or 1))).astype(np.float32))
        return fitted, fitted(means), fitted(residuals)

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
    def fit(cls, means: Array, residuals: Array, left: float, space: Space) -> tuple[Self, Array, Array]:
        """Find each patch's leading patterns, then order and weigh them by their ratio of signal to noise."""
        columns, units = cover(space, PATCH_SIZE, PATCH_CORE)[0], len(means)
        rank = min(PATCH_RANK, columns.shape[1], max(units - 1, 1))  # centring took one
        start = np.random.default_rng(0).standard_normal((units, rank), np.float32) / units**1.5
        by_voxel = _by_voxel(means, residuals)
        nearby = (by_voxel[patch, :units] for patch in columns)
        sketches = [local @ (local.T @ (local @ start)) for local in nearby]  # one power step is near enough
        bases = np.linalg.qr(np.array(sketches))[0].mT
        outputs = _through(bases, columns, by_voxel)
        signal, noise = (part @ part.mT for part in np.split(outputs, [units], axis=2))
        whiten = np.linalg.inv(np.linalg.cholesky(noise + PATCH_RIDGE * columns.shape[1] * np.eye(rank)))
        ratio, axes = np.linalg.eigh(whiten @ (signal / units - left * noise) @ whiten.mT)
        ratio = np.maximum(ratio, FAINTEST)
        turns = (np.sqrt(ratio / (ratio + HALF_GAIN))[..., None] * (axes.mT @ whiten)).astype(np.float32)
        for turn, output in zip(turns, outputs, strict=True):
            output[:] = turn @ output
        filtered = outputs.reshape(-1, by_voxel.shape[1]).T
        return cls(columns, turns @ bases, len(space)), filtered[:units], filtered[units:]

    def __call__(self, rows: Array) -> Array:
        """Return (rows, outputs) for (rows, voxels)."""
        return _through(self.weights, self.columns, _by_voxel(rows)).reshape(-1, len(rows)).T

    def transposed(self, rows: Array) -> Array:
        """Return the (rows, voxels) weights that act as some (rows, outputs) weights do after the filter."""
        by_voxel = np.zeros((self.voxels, len(rows)), np.float32)
        outputs = rows.T.reshape(*self.weights.shape[:2], len(rows))
        for patch, weights, output in zip(self.columns, self.weights, outputs, strict=True):
            by_voxel[patch] += weights.T @ output
        return by_voxel.T


def _by_voxel(*parts: Array) -> Array:
    """Stack (rows, voxels) arrays as one (voxels, rows). A few rows at a time stay in the CPU's cache."""
    blocks = [part[n : n + ROWS_AT_ONCE].T for part in parts for n in range(0, len(part), ROWS_AT_ONCE)]
    stacked = np.empty((parts[0].shape[1], sum(map(len, parts))), np.float32)
    return np.concatenate(blocks, axis=1, out=stacked)


def _through(weights: Array, columns: Array, by_voxel: Array) -> Array:
    """Return (patches, rank, rows): each patch's (rank, size) weights times its voxels."""
    outputs = np.empty((*weights.shape[:2], by_voxel.shape[1]), np.float32)
    for own, patch, output in zip(weights, columns, outputs, strict=True):
        np.matmul(own, by_voxel[patch], out=output)
    return outputs


def _pooled(variances: Array, freedom: float) -> Array:
    """Draw the voxels' variances toward their mean, as far as their differences could be sampling error."""
    mean, error = variances.mean(), 2 * np.square(variances).mean() / (freedom + 2)
    return mean + (variances - mean) * max(0, 1 - error / (variances.var() or 1))
