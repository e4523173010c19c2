"""Linear filters that keep what replicates between training samples and turn down the rest.

Each takes the (templates, voxels) mean responses, (samples, voxels) residuals around them scaled so that their
sum of squares is the noise covariance, and the share of that noise which averaging left in the means.
`fit` returns the filter, and what it makes of those means and residuals.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from actdecode.data import Array, Space
from actdecode.decode.preprocessing.patches import broad_patterns, cover, neighbour_average

if TYPE_CHECKING:
    from scipy import sparse

LEAST_BROAD_GAIN = 0.04
"""Broad patterns are turned down no further than this, since they can hold signal too."""
ENOUGH_RESIDUALS = 1100
"""Nor below the share of this many residuals that there are: with enough, the covariance itself does better."""
SHARPENING = 0.9
PATCH_SIZE = 300
PATCH_CORE = 1.0
PATCH_RANKS, TEMPLATES_PER_PATTERN = (16, 48), 8
"""The least and the most patterns that a patch keeps. More templates span more of them."""
PATCH_RIDGE = 0.05
"""Added to a patch's noise, as a share of the patch's whole variance."""
HALF_GAIN = 0.15
"""The ratio of signal to noise at which a direction keeps half its power."""
LEAST_SHARE = 0.1
"""A voxel that shows no signal is kept at this gain: it may measure noise that other voxels share."""
QUIETEST = 0.05
"""Added to each voxel's noise, as a share of the median voxel's."""
FAINTEST = 1e-4
ROWS_AT_ONCE = 256


class Filter(Protocol):
    """A linear map from voxels to outputs."""

    @classmethod
    def fit(cls, means: Array, residuals: Array, left: float, space: Space) -> tuple[Self, Array, Array]:
        """Return the filter, and what it makes of the means and the residuals."""

    def __call__(self, rows: Array) -> Array:
        """Return (rows, outputs) for (rows, voxels)."""

    def transposed(self, rows: Array) -> Array:
        """Return the (rows, voxels) weights that act as some (rows, outputs) weights do after the filter."""


@dataclass(frozen=True, eq=False)
class HighPass:
    """Turns down the broadest patterns, such as the mean over all voxels, until their noise is that of a voxel.

    Arousal, breathing and motion move whole regions together. A covariance that is measured on few samples
    misses most of that.

    Attributes
    ----------
    patterns : (patterns, voxels)
        Orthonormal.
    removed
        The share of them that is taken out.
    """

    patterns: Array
    removed: float

    @classmethod
    def fit(cls, means: Array, residuals: Array, left: float, space: Space) -> tuple[Self, Array, Array]:
        patterns = broad_patterns(space)
        loadings = residuals @ patterns.T
        broad = np.vdot(loadings, loadings) / len(patterns)
        usual = np.vdot(residuals, residuals) / len(space)
        least = max(LEAST_BROAD_GAIN, len(residuals) / ENOUGH_RESIDUALS)
        fitted = cls(patterns, 1 - min(1, max(least, float(np.sqrt(usual / broad)) if broad else 1)))
        return fitted, fitted(means), fitted._subtract(residuals, loadings)

    def __call__(self, rows: Array) -> Array:
        return self._subtract(rows, rows @ self.patterns.T)

    transposed = __call__

    def _subtract(self, rows: Array, loadings: Array) -> Array:
        if not self.removed:
            return rows
        broad = (-self.removed * loadings) @ self.patterns
        return np.add(broad, rows, out=broad)


@dataclass(frozen=True, eq=False)
class Smoothing:
    """Averages each voxel with its nearest neighbours, by a sparse (voxels, voxels) matrix."""

    matrix: "sparse.csr_array"

    @classmethod
    def fit(cls, means: Array, residuals: Array, left: float, space: Space) -> tuple[Self, Array, Array]:
        fitted = cls(neighbour_average(space))
        return fitted, fitted(means), fitted(residuals)

    def __call__(self, rows: Array) -> Array:
        return (self.matrix @ rows.T).T

    def transposed(self, rows: Array) -> Array:
        return (self.matrix.T @ rows.T).T


class Sharpening(Smoothing):
    """Takes from each voxel most of its neighbours' average, and with it the noise that they have in common.

    Smoothing and resampling spread noise over neighbours. Few samples cannot measure that voxel by voxel.
    """

    @classmethod
    def fit(cls, means: Array, residuals: Array, left: float, space: Space) -> tuple[Self, Array, Array]:
        from scipy.sparse import eye_array

        fitted = cls(eye_array(len(space), dtype=np.float32) - SHARPENING * neighbour_average(space))
        return fitted, fitted(means), fitted(residuals)


@dataclass(frozen=True, eq=False)
class VoxelFilter:
    """A Wiener gain for each voxel. It suits signal that is fine-grained, or voxels in no useful order."""

    gain: Array

    @classmethod
    def fit(cls, means: Array, residuals: Array, left: float, space: Space) -> tuple[Self, Array, Array]:
        """Weigh each voxel by the share of its means' variance that is signal, against its noise."""
        noise, freedom = np.einsum("sv,sv->v", residuals, residuals), max(len(residuals) * (1 - left), 1)
        usual = noise.mean() or 1
        noise = np.exp(_pooled(np.log(np.where(noise > FAINTEST * usual, noise, usual)), 2 / freedom))
        ratio = np.einsum("tv,tv->v", means, means) / (max(len(means) - 1, 1) * left * noise)
        ratio = _pooled(ratio, (4 * max(ratio.mean(), 1) - 2) / max(len(means) - 1, 1))
        share = 1 - 1 / np.maximum(ratio, 1) + LEAST_SHARE
        fitted = cls(np.sqrt(share / (noise + QUIETEST * np.median(noise))).astype(np.float32))
        return fitted, fitted(means), fitted(residuals)

    def __call__(self, rows: Array) -> Array:
        return rows * self.gain

    def transposed(self, rows: Array) -> Array:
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
        columns, templates = cover(space, PATCH_SIZE, PATCH_CORE)[0], len(means)
        rank = int(np.clip(templates // TEMPLATES_PER_PATTERN, *PATCH_RANKS))
        rank = min(rank, columns.shape[1], max(templates - 1, 1))  # centring took one
        bases = _leading_patterns(means, columns, rank)
        outputs = _through(bases, columns, means, residuals)
        signal, noise = (part @ part.mT for part in np.split(outputs, [templates], axis=2))
        whiten = np.linalg.inv(np.linalg.cholesky(noise + PATCH_RIDGE * columns.shape[1] * np.eye(rank)))
        ratio, axes = np.linalg.eigh(whiten @ (signal / templates - left * noise) @ whiten.mT)
        ratio = np.maximum(ratio, FAINTEST)
        gain = np.sqrt(ratio / (ratio + HALF_GAIN))
        turns = (gain[..., None] * (axes.mT @ whiten)).astype(np.float32)
        for turn, output in zip(turns, outputs, strict=True):
            output[:] = turn @ output
        filtered = outputs.reshape(-1, outputs.shape[2]).T
        return cls(columns, turns @ bases, len(space)), filtered[:templates], filtered[templates:]

    def __call__(self, rows: Array) -> Array:
        return _through(self.weights, self.columns, rows).reshape(-1, len(rows)).T

    def transposed(self, rows: Array) -> Array:
        by_voxel = np.zeros((self.voxels, len(rows)), np.float32)
        outputs = np.ascontiguousarray(rows.T).reshape(*self.weights.shape[:2], len(rows))
        for patch, weights, output in zip(self.columns, self.weights, outputs, strict=True):
            by_voxel[patch] += weights.T @ output
        return by_voxel.T


def _leading_patterns(means: Array, columns: Array, rank: int) -> Array:
    """Return (patches, rank, size) orthonormal patterns that hold most of the means' variance in each patch.

    One step of the power method, from a random start, is near enough.
    """
    start = np.random.default_rng(0).standard_normal((len(means), rank), np.float32) / len(means) ** 1.5
    by_voxel, bases = _by_voxel(means), np.empty((len(columns), rank, columns.shape[1]), np.float32)
    for patch, basis in zip(columns, bases, strict=True):
        local = by_voxel[patch]
        sketch = (local @ (local.T @ (local @ start))).astype(float)
        gram = sketch.T @ sketch
        gram.flat[:: rank + 1] += 1e-13 * np.trace(gram) + 1e-300
        basis[:] = np.linalg.inv(np.linalg.cholesky(gram)) @ sketch.T
    return bases


def _by_voxel(rows: Array) -> Array:
    """Return (rows, voxels) as a contiguous (voxels, rows). A few rows at a time stay in the CPU's cache."""
    flipped = np.empty(rows.shape[::-1], np.float32)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        flipped[:, start : start + ROWS_AT_ONCE] = rows[start : start + ROWS_AT_ONCE].T
    return flipped


def _through(weights: Array, columns: Array, *parts: Array) -> Array:
    """Return (patches, rank, rows): each patch's (rank, size) weights times its voxels in some (rows, voxels)."""
    outputs, done = np.empty((*weights.shape[:2], sum(map(len, parts))), np.float32), 0
    for block in (part[n : n + ROWS_AT_ONCE] for part in parts for n in range(0, len(part), ROWS_AT_ONCE)):
        by_voxel, places = _by_voxel(block), slice(done, done := done + len(block))
        for own, patch, output in zip(weights, columns, outputs, strict=True):
            np.matmul(own, by_voxel.take(patch, axis=0), out=output[:, places])
    return outputs


def _pooled(estimates: Array, error: float) -> Array:
    """Draw the voxels' estimates toward their mean, as far as they could differ by a sampling variance of `error`."""
    mean = estimates.mean()
    return mean + (estimates - mean) * max(0, 1 - error / (estimates.var() or 1))
