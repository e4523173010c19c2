"""Carrying masks between grids, and applying them to images in memory."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from actdecode.data.arrays import Array
from actdecode.data.errors import InputError
from actdecode.data.grids import DOUBTS, REPAIR, template
from actdecode.data.loading import Niimg, called, is_image, load, reading, require_plain
from actdecode.data.space import Space, commonest

TIE_BREAK = 0.002
"""A nudge in mm, so that a voxel midway between two of a mask goes one way however the mask is stored."""


def same_grid(one: Space, other: Space) -> bool:
    """Say whether two spaces match, whatever their templates are called."""
    return replace(one, name="").matches(other)


def difference(one: Space, other: Space) -> str:
    """Say how the first of two spaces that do not match differs from the second, for a message."""
    for which, space in (("the first", one), ("the second", other)):
        if space.orientation in DOUBTS:
            return f"{which} has {DOUBTS[space.orientation]}"
    if one.affine is not None and other.affine is not None and one.shape == other.shape:
        return f"their affines differ by up to {np.abs(one.affine - other.affine).max():.3g} mm"
    return f"one has {one}, the other {other}"


def resample_mask(mask: Space, target: Space) -> Array:
    """Return (len(target),) booleans: which columns lie in a mask, which may be on another grid.

    A voxel takes the value of the nearest voxel of the mask's grid. Vertices are joined by structure and
    number. Nothing is warped, so a mask in another template is refused.
    """
    if mask.name and target.name and template(mask.name) != template(target.name):
        raise InputError(
            f"The mask is in {mask.name} space, but the responses are in {target.name}. Use one that is in "
            f"{target.name}."
        )
    if "array" in (mask.kind, target.kind):
        if not same_grid(mask, target):
            raise InputError(
                f"The mask has {mask} and the responses have {target}, but an array has no geometry to join "
                "them by. Give [responses] a 'mask' that says where its columns lie."
            )
        return np.isin(target.index, mask.index)
    inside = np.zeros(len(target), bool)
    for structure in (surfaces := mask.meshes.keys() & target.meshes.keys()):
        if mask.meshes[structure] != target.meshes[structure]:
            raise InputError(
                f"The mask is on a mesh of {mask.meshes[structure]:,} vertices, but the responses are on one "
                f"of {target.meshes[structure]:,}. Resample it to their mesh."
            )
        here = target.structure == structure
        inside[here] = np.isin(target.index[here], mask.index[mask.structure == structure])
    if mask.affine is not None and target.affine is not None:
        inside[target.in_volume] = _nearest(mask[mask.in_volume], target[target.in_volume])
    elif not surfaces:
        raise InputError(
            f"The mask ({mask.kind}, {mask}) and the responses ({target.kind}, {target}) share neither a "
            "surface nor a volume. Give a mask of the same kind as the responses."
        )
    return inside


def _nearest(mask: Space, target: Space) -> Array:
    """Say for each voxel of `target` whether the nearest voxel of the mask's grid is in the mask."""
    assert mask.affine is not None and target.affine is not None
    for who, space in (("The mask", mask), ("The image of the responses", target)):
        if space.orientation in DOUBTS and not same_grid(mask, target):
            raise InputError(
                f"{who} has {DOUBTS[space.orientation]}, so even its left and right are unknown. {REPAIR}"
            )
    nudged = target.affine.copy()
    nudged[:3, 3] += TIE_BREAK
    move = np.linalg.solve(mask.affine, nudged)
    ijk = np.rint(move[:3, :3] @ np.unravel_index(target.index, target.shape) + move[:3, 3:]).astype(int)
    on_grid = ((ijk.T >= 0) & (np.array(mask.shape) > ijk.T)).all(axis=1)
    volume = np.zeros(mask.shape, bool)
    volume.flat[mask.index] = True
    inside = np.zeros(len(target), bool)
    inside[on_grid] = volume[tuple(ijk[:, on_grid])]
    return inside


def are_images(thing: object) -> bool:
    """Say whether something is an image or a path, or a list of them."""
    if is_image(thing):
        return True
    is_list = isinstance(thing, list | tuple | pd.Series) or (
        isinstance(thing, np.ndarray) and thing.ndim == 1
    )
    return is_list and is_image(next(iter(thing), None))  # type: ignore[call-overload]


def apply_mask(images: Niimg | Sequence[Niimg], mask: Space | Niimg | None = None) -> tuple[Array, Space]:
    """Return the volumes of some images as rows.

    Parameters
    ----------
    images
        A 3-d or 4-d image, a CIFTI image or a path, or a list of them.
    mask
        The voxels to take, on the images' grid. By default, all.

    Returns
    -------
    values : (volumes, voxels) float32
    space
    """
    require_plain(mask)
    loaded = [load(image) for image in ([images] if is_image(images) else images)]
    grids: list[Space] = []
    for image in loaded:  # Images on one grid share one object, which is then located once.
        grid = Space.from_image(image)
        grids.append(grids[-1] if grids and grids[-1] == grid else grid)
    usual = commonest(grids)
    space = usual if mask is None else Space.of(mask)
    if not same_grid(space, usual):
        raise InputError(
            f"The mask and the images are not on one grid: {difference(space, usual)}. Resample the mask."
        )
    rows, columns = [], {}
    for number, (image, grid) in enumerate(zip(loaded, grids, strict=True), start=1):
        title = called(image, f"Image {number}")
        if id(grid) not in columns:
            if not grid.matches(usual) or (found := grid.locate(space)).min() < 0:
                raise InputError(f"{title} and the others are not on one grid: {difference(grid, usual)}.")
            columns[id(grid)] = found
        with reading(title):
            values = np.asarray(image.dataobj, np.float32)
        if grid.kind == "nifti":
            ijk = np.unravel_index(columns[id(grid)], grid.shape)
            rows.append(values.reshape(*grid.shape, -1)[ijk].T)
        else:
            rows.append(values[:, columns[id(grid)]])
    return np.concatenate(rows), replace(space, name=space.name or usual.name)


def as_matrix(values: Array | Niimg, mask: Space | Niimg | None) -> tuple[Array, Space]:
    """Return an array, a DataFrame or images as a (samples, voxels) array and its space."""
    if are_images(values):
        values, space = apply_mask(values, mask)
        if mask is not None:
            return values, space
        filled = np.flatnonzero((np.abs(values) > 0).any(axis=0))
        return values[:, filled], space[filled]
    try:
        values = np.asarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"Responses must be numbers or images, with their labels apart: {error}.") from error
    if values.ndim != 2:
        raise InputError(f"Responses must be samples x voxels, but their shape is {values.shape}.")
    space = Space.bare(values.shape[1]) if mask is None else Space.of(mask)
    if len(space) != values.shape[1]:
        raise InputError(
            f"Responses must be samples x voxels, but their shape is {values.shape} for {space}."
        )
    return values, space
