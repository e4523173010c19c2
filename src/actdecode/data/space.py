"""Where each column of a response matrix lies in the brain."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from actdecode.data.arrays import Array
from actdecode.data.codec import storable
from actdecode.data.drawing import BUILDERS, as_maps
from actdecode.data.errors import InputError
from actdecode.data.grids import DOUBTS, Orientation, orientation_of, reorientation, template_of
from actdecode.data.loading import Niimg, called, load_mask, reading


@storable
@dataclass(frozen=True, eq=False)
class Space:
    """The voxels or vertices behind the columns of a response matrix.

    Two spaces are equal if they have one name, and each column lies at the same place in both.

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
    orientation
        ``known``, unless the header's was ``missing`` or ``conflicting``. The affine is then a guess, and the
        space matches only those that have the same fault and are stored in the same way.
    """

    kind: Literal["array", "nifti", "gifti", "cifti"]
    index: Array
    structure: Array
    shape: tuple[int, ...] = ()
    affine: Array | None = None
    meshes: dict[str, int] = field(default_factory=dict)
    name: str = ""
    orientation: Orientation = "known"

    @classmethod
    def bare(cls, columns: int) -> Self:
        """Return the space of an array of which only the width is known."""
        return cls("array", np.arange(columns), np.full(columns, ""), (columns,))

    @classmethod
    def from_mask(cls, mask: Array | Niimg, affine: Array | None = None, name: str = "") -> Self:
        """Return the space of a mask's voxels that are neither zero nor NaN, in C order as nilearn gives them.

        Parameters
        ----------
        mask
            An (X, Y, Z) array; a nibabel image or its path; or a nilearn `NiftiMasker`.
        affine : (4, 4)
            Needed for an array. An image has its own.
        name
            The template. By default, what an image's header says.
        """
        if isinstance(mask, np.ndarray | list):
            values = np.asarray(mask)
            if values.ndim != 3 or np.shape(affine) != (4, 4):  # type: ignore[arg-type]
                raise InputError(
                    f"A mask that is an array needs three axes and a 4 x 4 affine, but this has the shape "
                    f"{values.shape} and {'no' if affine is None else 'that'} affine. Or give the image itself."
                )
            index = np.flatnonzero(np.isfinite(values) & (values != 0))
            return cls(
                "nifti", index, np.full(len(index), ""), values.shape, np.asarray(affine, float), name=name
            )
        image = load_mask(mask)
        whole, title = cls.from_image(image), called(image, "The mask")
        if np.prod(image.shape) != len(whole):
            raise InputError(f"{title} has the shape {image.shape}, but a mask must be one volume.")
        if affine is not None and not np.allclose(affine, whole.affine, 0, 1e-3):  # type: ignore[arg-type]
            raise InputError(f"{title} has another affine than the one given with it. Leave that one out.")
        with reading(title):
            values = np.asarray(image.dataobj).ravel()
        if not (inside := np.isfinite(values) & (values != 0)).any():
            raise InputError(f"{title} is an empty mask: every voxel is zero or NaN.")
        return replace(whole[inside], name=name or whole.name)

    @classmethod
    def from_image(cls, image: Any) -> Self:
        """Return the space of every voxel of a nibabel volume, or of every column of a CIFTI image."""
        from nibabel import cifti2

        if isinstance(image, cifti2.Cifti2Image):
            if not isinstance(axis := image.header.get_axis(1), cifti2.BrainModelAxis):
                return cls.bare(image.shape[1])
            index, shape = axis.vertex.copy(), tuple(map(int, axis.volume_shape or ()))
            if shape:
                index[axis.volume_mask] = np.ravel_multi_index(tuple(axis.voxel[axis.volume_mask].T), shape)
            return cls("cifti", index, axis.name.astype(str), shape, axis.affine, dict(axis.nvertices))
        affine = image.header.get_best_affine() if image.affine is None else image.affine
        if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
            raise InputError(
                f"{called(image, 'The image')} has no usable affine, so its voxels have no place. Repair its header."
            )
        grid = np.ones((*image.shape, 1, 1)[:3], bool)
        return replace(cls.from_mask(grid, affine, template_of(image)), orientation=orientation_of(image))

    @classmethod
    def of(cls, mask: "Space | Niimg") -> "Space":
        """Return a space as it is, and anything else as `from_mask` does."""
        return mask if isinstance(mask, Space) else cls.from_mask(mask)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, columns: Array) -> Self:
        return replace(self, index=self.index[columns], structure=self.structure[columns])

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Space):
            return self is other
        if (self.name, self.meshes, len(self)) != (other.name, other.meshes, len(other)):
            return False
        return self.matches(other) and self._same_columns(other.stored_as(self))

    def __hash__(self) -> int:
        return hash((self.kind, self.name, len(self)))

    def __str__(self) -> str:
        grid = f" on a {'x'.join(map(str, self.shape))} grid" if self.affine is not None else ""
        unit = "vertices" if self.kind == "gifti" else "voxels"
        doubt = f", with {DOUBTS[self.orientation]}" if self.orientation in DOUBTS else ""
        return f"{len(self):,} {unit}{grid}" + (f" in {self.name}" if self.name else "") + doubt

    @property
    def in_volume(self) -> Array:
        """(voxels,) booleans: which columns are not vertices of a surface."""
        return ~np.isin(self.structure, list(self.meshes)) if self.meshes else np.ones(len(self), bool)

    @property
    def ijk(self) -> Array | None:
        """(voxels, 3) grid positions, or None unless every column is a voxel of the grid."""
        if self.affine is None or not self.in_volume.all():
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
        """Say whether two spaces lie on one grid or mesh. They may cover different parts of it.

        A grid that is stored with its axes in another order or direction is the same grid.
        """
        if self.kind != other.kind or (self.name and other.name and self.name != other.name):
            return False
        if any(other.meshes.get(structure, size) != size for structure, size in self.meshes.items()):
            return False
        if self.affine is None or other.affine is None:
            return self.kind != "array" or self.shape == other.shape
        move = reorientation(self.shape, self.affine, other.shape, other.affine)
        if move is None or self.orientation != other.orientation:
            return False
        return self.orientation == "known" or np.array_equal(move, np.eye(4))

    def stored_as(self, other: "Space") -> Self:
        """Return the same columns, numbered along the axes of a space that matches this one."""
        if self.affine is None or other.affine is None:
            return self
        move = reorientation(self.shape, self.affine, other.shape, other.affine)
        if move is None or np.array_equal(move, np.eye(4)):
            return self
        index, voxels = self.index.copy(), self.in_volume
        ijk = move[:3, :3] @ np.unravel_index(index[voxels], self.shape) + move[:3, 3:]
        index[voxels] = np.ravel_multi_index(tuple(ijk), other.shape)
        return replace(self, index=index, shape=other.shape, affine=other.affine)

    def locate(self, wanted: "Space") -> Array:
        """Return (len(wanted),) columns of this space: the one at each place of `wanted`, or -1. The two must match."""
        wanted = wanted.stored_as(self)
        if self._same_columns(wanted):
            return np.arange(len(self))
        mine = pd.MultiIndex.from_arrays([self.structure, self.index])
        return mine.get_indexer(pd.MultiIndex.from_arrays([wanted.structure, wanted.index]))

    def _same_columns(self, other: "Space") -> bool:
        return np.array_equal(self.index, other.index) and np.array_equal(self.structure, other.structure)

    def to_image(self, values: Array, background: float = np.nan) -> Any:
        """Return a map as a nibabel image, such as nilearn plots.

        Parameters
        ----------
        values : (voxels,) or (maps, voxels)
        background
            The value of the places of the grid or mesh that are not in this space.

        Returns
        -------
        A `Nifti1Image` or a `Cifti2Image`. For GIFTI, a dict with a `GiftiImage` for ``left`` and for ``right``.
        """
        if self.kind == "array":
            raise InputError(
                "These responses have no geometry, so a map of them is no image. Give them a mask."
            )
        return BUILDERS[self.kind](self, as_maps(values, self), background)


def commonest(spaces: Sequence[Space], alike: Callable[[Space, Space], bool] = Space.matches) -> Space:
    """Return the space that most of the others are like, so that a message can blame the odd one.

    Of those that are alike, it is the first with the commonest order and direction of axes.
    """
    counts = Counter(map(id, spaces))
    groups: list[list[Space]] = []
    for space in {id(space): space for space in spaces}.values():
        if (group := next((group for group in groups if alike(group[0], space)), None)) is None:
            groups.append(group := [])
        group.append(space)
    largest = max(groups, key=lambda group: sum(counts[id(space)] for space in group))
    votes: Counter[tuple[float, ...]] = Counter()
    for space in largest:
        votes[_axes(space)] += counts[id(space)]
    return max(largest, key=lambda space: (votes[_axes(space)], _axes(space)))


def _axes(space: Space) -> tuple[float, ...]:
    """Return the directions of a grid's axes, as numbers that are greatest for RAS+."""
    if space.affine is None:
        return ()
    axes = space.affine[:3, :3]
    return tuple(np.rint(axes / np.abs(axes).max(axis=0)).ravel())
