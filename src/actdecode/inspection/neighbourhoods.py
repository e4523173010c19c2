"""The columns around each column of a space: a sphere in a volume, and a disc along a surface."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np

from actdecode.data import Array, InputError, Space
from actdecode.fmri.meshes import Mesh

LARGEST_SPHERE = 20_000
LARGEST_TABLE = 200_000_000
"""The most neighbours that all of a hemisphere's vertices may have together."""
SLACK = 1 + 1e-6
"""Widens a radius, so that rounding never drops the outer shell."""


class Neighbourhoods:
    """The searchlights of a space. A CIFTI space has both kinds, and none joins a surface to the volume."""

    def __init__(self, space: Space, radius_mm: float, meshes: Mapping[str, Mesh] | None = None) -> None:
        if space.kind == "array":
            raise InputError(
                "A searchlight needs to know where every voxel lies, but these responses are bare arrays. Give "
                "them a NIfTI mask, or decode by region instead."
            )
        if space.meshes and not meshes:
            raise InputError(
                "A searchlight on a surface needs the meshes that the responses were sampled on. Name them, as "
                'meshes = { left = "L.midthickness.surf.gii", right = "R.midthickness.surf.gii" } under '
                "[evaluation]."
            )
        self.parts: list[Spheres | Discs] = [Spheres(space, radius_mm)] if space.in_volume.any() else []
        self.parts += [
            Discs(space, structure, mesh, radius_mm)
            for structure, mesh in (meshes or {}).items()
            if structure in space.structure
        ]
        self.width = max((part.width for part in self.parts), default=0)

    def chunks(self, size: int) -> Iterator[tuple[Array, Array]]:
        """Yield up to `size` centres at a time, and their (centres, neighbours) columns.

        Where a neighbour is absent, the column is one past the space's last.
        """
        for part in self.parts:
            for start in range(0, len(part.centres), size):
                yield part.centres[start : start + size], part[start : start + size]


class Spheres:
    """The neighbours of each voxel of a volume, looked up on demand."""

    def __init__(self, space: Space, radius_mm: float) -> None:
        self.centres = np.flatnonzero(space.in_volume)
        ijk, axes = np.asarray(space[self.centres].ijk), np.asarray(space.affine)[:3, :3]
        _require_radius(radius_mm, (LARGEST_SPHERE * abs(np.linalg.det(axes)) * 3 / (4 * np.pi)) ** (1 / 3))
        radius = radius_mm * SLACK
        reach = np.minimum(radius * np.linalg.norm(np.linalg.inv(axes), axis=1), np.ptp(ijk, axis=0))
        reach = reach.astype(int)
        steps = np.array(list(product(*(range(-n, n + 1) for n in reach))))
        steps = steps[np.linalg.norm(steps @ axes.T, axis=1) <= radius]

        # A grid with a margin, which holds each voxel's column, and one past the last wherever there is none.
        grid = np.full(ijk.max(axis=0) + 1 + 2 * reach, len(space), np.int32)
        grid[tuple((ijk + reach).T)] = self.centres
        strides = np.array(grid.strides) // grid.itemsize
        self.grid, self.places, self.steps = grid.ravel(), (ijk + reach) @ strides, steps @ strides
        self.width = len(steps)

    def __getitem__(self, centres: slice) -> Array:
        return self.grid[self.places[centres, None] + self.steps]


class Discs:
    """The neighbours of each vertex of a hemisphere, by the shortest path along the mesh's edges.

    So a disc follows the cortex into a sulcus, and never jumps to the bank that faces it.
    """

    def __init__(self, space: Space, structure: str, mesh: Mesh, radius_mm: float) -> None:
        from scipy.sparse import coo_array

        self.centres = np.flatnonzero(space.structure == structure)
        places, vertices = mesh.coordinates.astype(float), space.index[self.centres]
        first, second, third = places[mesh.faces.T]
        area = np.linalg.norm(np.cross(second - first, third - first), axis=1).sum() / 2 / len(places)
        _require_radius(radius_mm, (min(LARGEST_SPHERE, LARGEST_TABLE / len(vertices)) * area / np.pi) ** 0.5)

        ends = np.unique(np.sort(np.c_[mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()]), axis=0)
        lengths = np.linalg.norm(places[ends[:, 0]] - places[ends[:, 1]], axis=1)
        edges = coo_array((lengths, tuple(ends.T)), shape=(len(places),) * 2).tocsr()
        column = np.full(len(places), len(space), np.int32)
        column[vertices] = self.centres
        found = dict(_within(edges, places, vertices, radius_mm * SLACK))
        self.width = max(map(len, found.values()))
        self.table = np.full((len(vertices), self.width), len(space), np.int32)
        for row, vertex in zip(self.table, vertices.tolist(), strict=True):
            row[: len(found[vertex])] = column[found[vertex]]

    def __getitem__(self, centres: slice) -> Array:
        return self.table[centres]


def _within(edges: Array, places: Array, vertices: Array, radius: float) -> Iterator[tuple[int, Array]]:
    """Yield each of some vertices, and those within a path of some length.

    No path is shorter than a straight line, so each cube of vertices needs only the mesh close around it.
    """
    from scipy.sparse.csgraph import dijkstra

    cubes = np.unique(places[vertices] // 20, axis=0, return_inverse=True)[1].ravel()
    for cube in range(cubes.max() + 1):
        own = vertices[cubes == cube]
        low, high = places[own].min(axis=0) - radius, places[own].max(axis=0) + radius
        near = np.flatnonzero(((low <= places) & (places <= high)).all(axis=1)).astype(np.int32)
        paths = dijkstra(edges[near][:, near], False, np.searchsorted(near, own), limit=radius)
        yield from zip(own.tolist(), (near[np.isfinite(row)] for row in paths), strict=True)


def _require_radius(radius_mm: float, most: float) -> None:
    if not 0 < radius_mm <= most:
        raise InputError(
            f"The searchlight's radius is {radius_mm:g} mm. On this grid or mesh it must be above 0 and at most "
            f"{int(most)} mm."
        )
