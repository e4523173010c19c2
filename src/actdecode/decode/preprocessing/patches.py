"""Overlapping neighbourhoods that cover the voxels."""

from functools import lru_cache

import numpy as np

from actdecode.data import Array, Space


@lru_cache(maxsize=8)
def cover(space: Space, size: int, core: float) -> tuple[Array, Array]:
    """Return the (patches, size) columns of each patch, and their distances from its centre, from 0 to 1.

    `core` is the share of a patch, nearest its centre, in which no later patch is centred: the less, the more
    they overlap. Without coordinates, columns count as near where their numbers are: masks and meshes list neighbours
    mostly in a row.
    """
    from scipy.spatial import KDTree

    if size >= len(space):
        return np.arange(len(space))[None], np.zeros((1, len(space)))
    points = space.coordinates
    points = np.arange(len(space))[:, None] if points is None else points
    tree, covered, patches = KDTree(points), np.zeros(len(space), bool), []
    for voxel in range(len(space)):
        if not covered[voxel]:
            distances, columns = tree.query(points[voxel], size)
            covered[columns[: int(core * size)]] = True
            patches.append((columns, distances / distances[-1]))
    columns, distances = zip(*patches, strict=True)
    return np.array(columns), np.array(distances)
