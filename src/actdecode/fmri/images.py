"""Reading images and masks, and saving maps in the format that came in."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Responses, Space
from actdecode.data.drawing import as_maps, spread
from actdecode.data.grids import template
from actdecode.data.loading import Niimg, is_path, require_plain
from actdecode.data.masks import apply_mask, difference, resample_mask, same_grid
from actdecode.fmri.formats import Image, open_image, pair_hemispheres
from actdecode.store.atomic import replacing

__all__ = ["OWN_SPACES", "masked", "read_image", "read_map", "read_mask", "template", "write_image"]

OWN_SPACES = (
    *("t1w", "t2w", "anat", "individual", "native", "fsnative", "session"),
    *("func", "run", "boldref", "sbref", "scanner", "orig"),
)
"""The names of spaces that are not templates, from the most to the least useful."""
SAVED_AS = {
    "array": [".npy"],
    "nifti": [".nii.gz", ".nii"],
    "cifti": [".dscalar.nii"],
    "gifti": [".func.gii", ".gii"],
}
"""The suffixes that each kind of map may have. The first is the default."""
IMAGE_SUFFIX = re.compile(
    r"(\.(npy|npz|nii|gz|d(scalar|tseries)|func|gii|img|hdr|mgz|mat|png|[ct]sv))+$", re.I
)


def read_image(paths: Niimg | Sequence[Niimg], mask: Space | Niimg | None = None) -> tuple[Array, Space]:
    """Read the volumes, maps or rows of one image, or of several in turn.

    Parameters
    ----------
    paths
        NIfTI, CIFTI, AFNI, MGZ or ``.npy`` files, GIFTI files with one for each hemisphere, or nibabel images.
    mask
        The voxels to read, on the image's own grid: a space, an image, a path or a nilearn masker. The columns
        come in the mask's order. For ``.npy``, it says where the columns lie.

    Returns
    -------
    values : (rows, voxels) float32
    space
    """
    if isinstance(paths, list | tuple | np.ndarray | pd.Series) and not len(paths):
        raise InputError("The list of images is empty. If a pattern made it, check that the files exist.")
    if not (files := _files(paths)):
        return apply_mask(paths, mask)
    space, parts = None if mask is None else read_mask(mask), []
    require_plain(mask)
    is_pair = [file.suffix.lower() for file in files] == [".gii", ".gii"]
    for image in map(open_image, [files] if is_pair else pair_hemispheres(files)):
        columns, own = masked(image, space)
        parts.append((image, image.read(columns=columns), own))
    if len(parts) == 1:
        return parts[0][1:]
    stacked = Responses.concat([Responses.of(values, own, source=str(image)) for image, values, own in parts])
    return stacked.values, stacked.space


def _files(given: Any) -> list[Path]:
    """Return a path, or a list of paths, as a list. Anything else gives none."""
    items = list(given) if isinstance(given, list | tuple | np.ndarray | pd.Series) else [given]
    return [Path(item).expanduser() for item in items] if all(map(is_path, items)) else []


def masked(image: Image, mask: Space | None) -> tuple[Array, Space]:
    """Return the (voxels,) columns of an image that lie in a mask, and their space."""
    space = image.space
    if mask is None:
        return np.arange(len(space)), space
    if space.kind == "array" and mask.kind != "array":
        if len(space) != len(mask):
            raise InputError(
                f"{image} has {len(space):,} columns, but the mask has {mask}. An array must be "
                "rows x voxels, with one column for each voxel of the mask, in C order."
            )
        return np.arange(len(space)), mask
    if "nifti" in (space.kind, mask.kind) and not same_grid(space, mask):
        raise InputError(
            f"{image} and the mask are not on one grid: {difference(space, mask)}. Resample the mask."
        )
    is_volume = space.kind == "nifti"
    columns = mask.stored_as(space).index if is_volume else np.flatnonzero(resample_mask(mask, space))
    if not len(columns):
        raise InputError(f"No voxel of {image} lies in the mask. Check that they belong together.")
    return columns, replace(space[columns], name=mask.name or space.name)


def read_map(paths: Path | Sequence[Path]) -> tuple[Array, Space]:
    """Read an image that must hold one map, such as a mask or an atlas, as (voxels,) values and their space."""
    image = open_image(_files(paths))
    if image.rows != 1:
        raise InputError(f"{image} has {image.rows} volumes, but a mask or an atlas must have one.")
    return image.read()[0], image.space


def read_mask(path: Space | Niimg | Sequence[Path]) -> Space:
    """Return the voxels that are neither zero nor NaN.

    Parameters
    ----------
    path
        A file, one GIFTI file per hemisphere, a nibabel image or a nilearn masker.
    """
    if not (files := _files(path)):
        return Space.of(path)
    values, space = read_map(files)
    inside = np.isfinite(values) & (values != 0)
    if not inside.any():
        raise InputError(f"{files[0]} is an empty mask: every voxel is zero or NaN.")
    return space[inside]


def write_image(
    path: str | Path, values: Array, space: Space | Niimg, background: float = np.nan
) -> list[Path]:
    """Save maps in the format of their space, and return the files.

    Parameters
    ----------
    path
        It gets the format's suffix, unless it has it.
    values : (voxels,) or (maps, voxels)
    space
        Where the values lie: a space, or a mask as `read_mask` takes it.
    background
        The value of the places of the grid or mesh that are not in the space.
    """
    import nibabel as nib

    path, space = Path(path), read_mask(space)
    stem, allowed = IMAGE_SUFFIX.sub("", path.name), SAVED_AS[space.kind]
    if (suffix := path.name.removeprefix(stem).lower() or allowed[0]) not in allowed:
        raise InputError(f"{path}: this map cannot be saved as {suffix}. End its name in {allowed[0]}.")
    if space.kind == "array":
        with replacing(file := path.with_name(stem + suffix)) as draft:
            np.save(draft, spread(as_maps(values, space), space.index, space.shape[0], background))
        return [file]
    built = space.to_image(values, background)
    parts = (
        {f"_hemi-{side[0].upper()}": built[side] for side in built} if space.kind == "gifti" else {"": built}
    )
    files = [path.with_name(stem + part + suffix) for part in parts]
    for file, image in zip(files, parts.values(), strict=True):
        with replacing(file) as draft:
            nib.save(image, draft)
    return files
