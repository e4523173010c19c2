"""Putting images on one grid, and giving a place to matrices that were saved without one."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from actdecode.data import Array, InputError, Space
from actdecode.fmri.formats import Image, bare_space, grid_space

Order = Literal["C", "F"]


def regrid(image: Image, grid: Space) -> Image:
    """Interpolate a volume linearly at another grid's voxels. What leans on a missing voxel is NaN."""
    from scipy.ndimage import map_coordinates

    source = image.space
    assert source.affine is not None and grid.affine is not None
    move = np.linalg.solve(source.affine, grid.affine)
    target = grid_space(grid.shape, grid.affine, source.name)

    def stream(rows: Array, columns: Array) -> Iterator[Array]:
        ijk = (move[:3, :3] @ np.unravel_index(columns, target.shape) + move[:3, 3:]).round(3)
        volume = np.full(source.shape, np.nan, np.float32)
        for block in image.stream(rows, np.arange(len(source))):
            for row in block:
                volume.flat[source.index] = row
                known = np.isfinite(volume)
                values = map_coordinates(np.where(known, volume, 0), ijk, order=1)
                values[map_coordinates(known.astype(np.float32), ijk, order=1) < 1 - 1e-5] = np.nan
                yield values[None]

    return replace(image, space=target, stream=stream, slow=True)


def place(path: Path, shape: tuple[int, ...], order: Order, mask: Space | None, listed: Order) -> Space:
    """Return the space of voxels that were saved with no affine, which a NIfTI mask then supplies.

    Parameters
    ----------
    shape, order
        The shape of one response, and how it is flattened.
    listed
        The order of a plain list of voxels: ``F`` if MATLAB made it, ``C`` if NumPy did.
    """
    size = math.prod(shape)
    if mask is None or mask.kind != "nifti":
        return bare_space(size)
    is_list = size == max(shape)
    grid = np.arange(math.prod(mask.shape)).reshape(mask.shape)
    index = grid.ravel(listed if is_list else order)
    if is_list and size == len(mask):
        index = index[np.isin(index, mask.index)]
    elif size != grid.size or (not is_list and _squeeze(shape) != _squeeze(mask.shape)):
        raise InputError(
            f"{path} has {' x '.join(map(str, shape))} voxels, but the mask has {mask}. The responses must "
            "cover either the mask's whole grid or exactly its voxels."
        )
    return replace(mask, index=index, structure=np.full(size, ""))


def _squeeze(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size > 1]
