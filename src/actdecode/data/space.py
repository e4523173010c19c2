"""Where each column of a response matrix lies in the brain."""

import json
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from actdecode.data.arrays import Array, Arrays
from actdecode.data.codec import storable

AFFINE_TOLERANCE = 1e-3
"""Affines that differ by less than this, in mm, differ only by rounding."""


@storable
@dataclass(frozen=True, eq=False)
class Space:
    """The voxels or vertices behind the columns of a response matrix.

    Attributes
    ----------
    kind
        The format that maps in this space are saved in. An ``array`` has no geometry.
    index : (voxels,) int
        A voxel's C-order position in `shape`, a vertex's number, or a bare array's column.
    structure : (voxels,) str
        The CIFTI name of each column's structure. Empty strings for ``nifti`` and ``array``.
    shape, affine
        The voxel grid and its map to RAS+ mm. An ``array`` has the shape ``(columns,)``.
    meshes
        The number of vertices of each structure that is a surface.
    name
        The template, such as ``MNI152NLin2009cAsym`` or ``Talairach``; empty when unknown. A subject's own
        space carries the subject in its name, so that it matches nobody else's.
    """

    kind: Literal["array", "nifti", "gifti", "cifti"]
    index: Array
    structure: Array
    shape: tuple[int, ...] = ()
    affine: Array | None = None
    meshes: dict[str, int] = field(default_factory=dict)
    name: str = ""

    @classmethod
    def bare(cls, columns: int) -> Self:
        """Return the space of an array of which only the width is known."""
        return cls("array", np.arange(columns), np.full(columns, ""), (columns,))

    @classmethod
    def from_mask(cls, mask: Array, affine: Array, name: str = "") -> Self:
        """Return the space of the non-zero voxels of a 3-d mask, in C order."""
        index = np.flatnonzero(mask)
        return cls("nifti", index, np.full(len(index), ""), mask.shape, np.asarray(affine, float), name=name)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, columns: Array) -> Self:
        return replace(self, index=self.index[columns], structure=self.structure[columns])

    def __str__(self) -> str:
        grid = f" on a {'x'.join(map(str, self.shape))} grid" if self.affine is not None else ""
        unit = "vertices" if self.kind == "gifti" else "voxels"
        return f"{len(self):,} {unit}{grid}" + (f" in {self.name}" if self.name else "")

    @property
    def ijk(self) -> Array | None:
        """(voxels, 3) grid positions, or None unless every column is a voxel of the grid."""
        if self.affine is None or np.isin(self.structure, list(self.meshes)).any():
            return None
        return np.column_stack(np.unravel_index(self.index, self.shape))

    @property
    def coordinates(self) -> Array | None:
        """(voxels, 3) positions in mm, or None unless every column is a voxel of the grid."""
        ijk = self.ijk
        if ijk is None or self.affine is None:
            return None
        return ijk @ self.affine[:3, :3].T + self.affine[:3, 3]

    def matches(self, other: "Space") -> bool:
        """Say whether an index means the same place in both spaces. They may cover different places."""
        if self.kind != other.kind or (self.name and other.name and self.name != other.name):
            return False
        if any(other.meshes.get(structure, size) != size for structure, size in self.meshes.items()):
            return False
        if self.affine is None or other.affine is None:
            return self.kind != "array" or self.shape == other.shape
        return self.shape == other.shape and np.allclose(self.affine, other.affine, 0, AFFINE_TOLERANCE)

    def locate(self, wanted: "Space") -> Array:
        """Return the column of this space that holds each voxel of `wanted`, or -1. The two must match."""
        if np.array_equal(self.index, wanted.index) and np.array_equal(self.structure, wanted.structure):
            return np.arange(len(self))
        mine = pd.MultiIndex.from_arrays([self.structure, self.index])
        return mine.get_indexer(pd.MultiIndex.from_arrays([wanted.structure, wanted.index]))

    def to_arrays(self) -> Arrays:
        """Return the space as plain arrays, for files and caches."""
        structures, codes = np.unique(self.structure, return_inverse=True)
        header = {
            "kind": self.kind,
            "structures": structures.tolist(),
            "shape": [int(size) for size in self.shape],
            "affine": None if self.affine is None else self.affine.tolist(),
            "meshes": {name: int(size) for name, size in self.meshes.items()},
            "name": self.name,
        }
        return {"header": np.array(json.dumps(header)), "index": self.index, "structure": codes}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Undo `to_arrays`."""
        header = json.loads(str(arrays["header"]))
        structure = np.array(header["structures"], str)[arrays["structure"]]
        affine = None if header["affine"] is None else np.array(header["affine"])
        shape = tuple(header["shape"])
        return cls(
            header["kind"], arrays["index"], structure, shape, affine, header["meshes"], header["name"]
        )
