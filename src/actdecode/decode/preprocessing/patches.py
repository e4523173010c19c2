"""Which voxels are near each other: overlapping patches, nearest neighbours, and broad patterns.

Without coordinates, columns count as near where their numbers are: masks and meshes list neighbours mostly in a row.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from actdecode.data import Array, Space

if TYPE_CHECKING:
    from scipy import sparse

NEIGHBOURS = 7
"""A voxel and those that share a face with it."""
BROAD_VOXELS, MOST_BROAD = 500, 24
"""There is one broad pattern for every so many voxels, up to a limit."""


@lru_cache(maxsize=8)
def cover(space: Space, size: int, core: float) -> tuple[Array, Array]:
    """Return the (patches, size) columns of each patch, and their distances from its centre, from 0 to 1.

    `core` is the share of a patch, nearest its centre, in which no later patch is centred: the less, the more
    they overlap.
    """
    from scipy.spatial import KDTree

    if size >= len(space):
        return np.arange(len(space))[None], np.zeros((1, len(space)))
    points = _points(space)
    tree, covered, patches = KDTree(points), np.zeros(len(space), bool), []
    for voxel in range(len(space)):
        if not covered[voxel]:
            distances, columns = tree.query(points[voxel], size)
            covered[columns[: int(core * size)]] = True
            patches.append((columns, distances / distances[-1]))
    columns, distances = zip(*patches, strict=True)
    return np.array(columns), np.array(distances)


@lru_cache(maxsize=8)
def neighbour_average(space: Space) -> "sparse.csr_array":
    """Return the (voxels, voxels) matrix that averages each voxel, by half, with its nearest neighbours."""
    from scipy import sparse
    from scipy.spatial import KDTree

    points, count = _points(space), min(NEIGHBOURS, len(space))
    distances, columns = KDTree(points).query(points, range(1, count + 1))
    weights = np.exp(-2 * np.square(distances / (np.median(distances[:, -1]) or 1), dtype=np.float32))
    weights /= weights.sum(axis=1, keepdims=True)
    return sparse.csr_array((weights.ravel(), columns.ravel(), count * np.arange(len(space) + 1)))


@lru_cache(maxsize=8)
def broad_patterns(space: Space) -> Array:
    """Return orthonormal (patterns, voxels) that span evenly spread Gaussian bumps, and the mean over voxels."""
    points, count = _points(space), int(np.clip(len(space) // BROAD_VOXELS, 1, MOST_BROAD))
    centres = points[np.linspace(0, len(points) - 1, count).astype(int)].astype(float)
    for _ in range(5):  # Lloyd's algorithm spreads the centres evenly
        distances = (
            np.square(points).sum(axis=1) - 2 * centres @ points.T + np.square(centres).sum(axis=1)[:, None]
        )
        nearest = distances.argmin(axis=0) == np.arange(count)[:, None]
        centres = nearest @ points / np.maximum(nearest.sum(axis=1, keepdims=True), 1)
    least = distances.min(axis=0)
    bumps = np.exp((least - distances) / (least.mean() or 1))
    return np.ascontiguousarray(np.linalg.qr((bumps / bumps.sum(axis=0)).T)[0].T, np.float32)


def _points(space: Space) -> Array:
    points = space.coordinates
    return np.arange(len(space), dtype=float)[:, None] if points is None else points
