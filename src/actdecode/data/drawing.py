"""Building nibabel images from values in a space."""

from typing import Any

import numpy as np

from actdecode.data.arrays import Array
from actdecode.data.errors import InputError
from actdecode.data.grids import TEMPLATE_CODES, template

HEMISPHERES = {"CortexLeft": "CIFTI_STRUCTURE_CORTEX_LEFT", "CortexRight": "CIFTI_STRUCTURE_CORTEX_RIGHT"}

Places = Any
"""A `Space`, which imports this module."""


def spread(values: Array, index: Array, size: int, background: float) -> Array:
    """Return (..., voxels) values at their `index` along a last axis of length `size`."""
    full = np.full((*values.shape[:-1], size), background, np.float32)
    full[..., index] = values
    return full


def as_maps(values: Array, space: Places) -> Array:
    """Return (voxels,) or (maps, voxels) values as float32, or refuse any that do not fit a space."""
    maps = np.asarray(values, np.float32)
    if maps.ndim not in (1, 2) or maps.shape[-1] != len(space):
        raise InputError(f"Values of the shape {maps.shape} do not fit {space}. Give one for each column.")
    return maps


def _nifti(space: Places, maps: Array, background: float) -> Any:
    import nibabel as nib

    full = spread(maps, space.index, int(np.prod(space.shape)), background)
    image = nib.Nifti1Image(full.T.reshape(*space.shape, *maps.shape[:-1]), space.affine)
    codes = {name: code for code, name in TEMPLATE_CODES.items()}
    code = "unknown" if space.orientation == "missing" else codes.get(template(space.name), "aligned")
    image.set_qform(space.affine, code)
    image.set_sform(space.affine, code)
    image.header.set_xyzt_units("mm")
    return image


def _gifti(space: Places, maps: Array, background: float) -> dict[str, Any]:
    from nibabel import gifti

    images = {}
    for name, structure in HEMISPHERES.items():
        if structure in space.meshes:
            here = space.structure == structure
            rows = spread(
                np.atleast_2d(maps)[:, here], space.index[here], space.meshes[structure], background
            )
            images[name.removeprefix("Cortex").lower()] = gifti.GiftiImage(
                darrays=[gifti.GiftiDataArray(row) for row in rows],
                meta=gifti.GiftiMetaData(AnatomicalStructurePrimary=name),
            )
    return images


def _cifti(space: Places, maps: Array, background: float) -> Any:
    from nibabel import cifti2

    maps, volume = np.atleast_2d(maps), space.in_volume
    voxel = np.full((len(space), 3), -1)
    if volume.any():
        voxel[volume] = np.column_stack(np.unravel_index(space.index[volume], space.shape))
    vertex = np.where(volume, -1, space.index)
    places = cifti2.BrainModelAxis(
        space.structure, voxel, vertex, space.affine, space.shape or None, dict(space.meshes)
    )
    image = cifti2.Cifti2Image(maps, (cifti2.ScalarAxis([f"map {n}" for n in range(len(maps))]), places))
    image.nifti_header.set_intent("ConnDenseScalar")
    return image


BUILDERS = {"nifti": _nifti, "gifti": _gifti, "cifti": _cifti}
"""For each kind of space, what makes an image of (voxels,) or (maps, voxels) values and a background."""
