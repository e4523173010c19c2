"""Gaussian smoothing that touches only the voxels of a mask."""

import numpy as np
from scipy import sparse

from actdecode.data import Array, Space

FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
TRUNCATE = 4.0
BLOCK = 32
"""Volumes at a time."""


def smooth(series: Array, space: Space, fwhm: float) -> None:
    """Smooth (voxels, volumes) series in place. `fwhm` is in mm, and `space` must be a volume.

    Each voxel becomes a weighted mean of the voxels of `space` alone, so the edge of the brain is not mixed
    with zeros, NaN or skull.
    """
    assert space.affine is not None
    sigmas = fwhm / FWHM_PER_SIGMA / np.linalg.norm(space.affine[:3, :3], axis=0)
    index, passes = space.index, []
    for axis, sigma in enumerate(sigmas):
        index, matrix = _spread(index, space.shape, axis, sigma)
        passes.append(matrix)
    first, second, third = passes
    third = third[np.searchsorted(index, space.index)]
    total = third @ (second @ (first @ np.ones(len(space), np.float32)))
    third = sparse.diags_array(1 / total) @ third
    for start in range(0, series.shape[1], BLOCK):
        block = series[:, start : start + BLOCK]
        block[:] = third @ (second @ (first @ block))


def _spread(index: Array, shape: tuple[int, ...], axis: int, sigma: float) -> tuple[Array, sparse.csr_array]:
    """Return the voxels that a blur along one axis reaches, and the (reached, voxels) matrix of that blur."""
    radius = min(int(TRUNCATE * sigma + 0.5), shape[axis] - 1)
    steps = np.arange(-radius, radius + 1)
    places = np.unravel_index(index, shape)[axis][:, None] + steps
    sources, taps = np.nonzero((places >= 0) & (places < shape[axis]))
    targets = index[sources] + steps[taps] * int(np.prod(shape[axis + 1 :]))
    reached = np.zeros(np.prod(shape), bool)
    reached[targets] = True
    weights = np.exp(-0.5 * (steps / sigma) ** 2).astype(np.float32)
    matrix = sparse.csr_array((weights[taps], (np.cumsum(reached)[targets] - 1, sources)))
    return np.flatnonzero(reached), matrix
