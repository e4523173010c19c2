"""Reading images and masks, carrying them between grids, and saving maps in the format that came in."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from actdecode.data import Array, InputError, Space
from actdecode.fmri.formats import TEMPLATE_CODES, Image, open_image
from actdecode.fmri.gifti import HEMISPHERES
from actdecode.store.atomic import replacing

OWN_SPACES = (
    *("t1w", "t2w", "anat", "individual", "native", "fsnative", "session"),
    *("func", "run", "boldref", "sbref", "scanner", "orig"),
)
"""The names of spaces that are not templates, from the most to the least useful."""


def read_image(paths: Sequence[Path], mask: Space | None = None) -> tuple[Array, Space]:
    """Read one NIfTI, CIFTI or ``.npy`` file, or one GIFTI file per hemisphere.

    Parameters
    ----------
    mask
        The voxels to read, on the image's own grid. For ``.npy``, it says where the columns lie.

    Returns
    -------
    values : (rows, voxels) float32
    space
    """
    image = open_image(paths)
    columns, space = masked(image, mask)
    return image.read(columns=columns), space


def masked(image: Image, mask: Space | None) -> tuple[Array, Space]:
    """Return the columns of an image that lie in a mask, and their space."""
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
    columns = mask.index if space.kind == "nifti" else np.flatnonzero(resample_mask(mask, space))
    if not len(columns):
        raise InputError(f"No voxel of {image} lies in the mask. Check that they belong together.")
    return columns, replace(space[columns], name=mask.name or space.name)


def same_grid(one: Space, other: Space) -> bool:
    """Say whether two spaces number their places alike, whatever their templates are called."""
    return replace(one, name="").matches(other)


def difference(one: Space, other: Space) -> str:
    """Say how two spaces differ, for a message."""
    if one.affine is not None and other.affine is not None and one.shape == other.shape:
        return f"their affines differ by up to {np.abs(one.affine - other.affine).max():.3g} mm"
    return f"one has {one}, the other {other}"


def read_map(paths: Path | Sequence[Path]) -> tuple[Array, Space]:
    """Read an image that must hold one map, such as a mask or an atlas, as (voxels,) values."""
    image = open_image([paths] if isinstance(paths, Path) else paths)
    if image.rows != 1:
        raise InputError(f"{image} has {image.rows} volumes, but a mask or an atlas must have one.")
    return image.read()[0], image.space


def read_mask(path: Path | Sequence[Path]) -> Space:
    """Return the voxels that are neither zero nor NaN. GIFTI may be given as one file per hemisphere."""
    values, space = read_map(path)
    inside = np.isfinite(values) & (values != 0)
    if not inside.any():
        name = path if isinstance(path, Path) else path[0]
        raise InputError(f"{name} is an empty mask: every voxel is zero or NaN.")
    return space[inside]


def template(name: str) -> str:
    """Return ``MNI`` or ``Talairach`` for any of their variants, and other names as they are.

    >>> template("MNI152NLin2009cAsym"), template("TLRC"), template("fsaverage")
    ('MNI', 'Talairach', 'fsaverage')
    """
    if name.lower().startswith(("mni", "icbm", "ixi549")):
        return "MNI"
    return "Talairach" if name.lower().startswith(("tal", "tlrc", "tt_n27")) else name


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
        grid = np.zeros(mask.shape, bool)
        grid.flat[mask.index[_in_volume(mask)]] = True
        here = _in_volume(target)
        # Ties, common between grids of 1, 2 and 3 mm, go one way in the world however the mask is stored.
        moved = np.linalg.solve(mask.affine, target.affine + np.outer([1, 1, 1, 0], [0, 0, 0, 0.002]))
        ijk = np.rint(moved[:3, :3] @ np.unravel_index(target.index[here], target.shape) + moved[:3, 3:])
        within = ((ijk >= 0) & (mask.shape > ijk.T).T).all(axis=0)
        inside[np.flatnonzero(here)[within]] = grid[tuple(ijk[:, within].astype(int))]
    elif not surfaces:
        raise InputError(
            f"The mask ({mask.kind}, {mask}) and the responses ({target.kind}, {target}) share neither a "
            "surface nor a volume. Give a mask of the same kind as the responses."
        )
    return inside


def _in_volume(space: Space) -> Array:
    return ~np.isin(space.structure, list(space.meshes)) if space.meshes else np.ones(len(space), bool)


def write_image(path: Path, values: Array, space: Space, background: float = np.nan) -> list[Path]:
    """Save (voxels,) or (maps, voxels) values in the format of their space, and return the files.

    `path` has no suffix. Places of the grid or mesh that are not in the space get `background`.
    """
    import nibabel as nib

    maps = np.atleast_2d(np.asarray(values, np.float32))
    if maps.ndim != 2 or maps.shape[1] != len(space):
        raise ValueError(f"Values of the shape {np.shape(values)} do not fit {space}.")
    if space.kind == "array":
        full = _spread(maps, space.index, space.shape[0], background)
        with replacing(target := path.with_name(f"{path.name}.npy")) as draft:
            np.save(draft, full if np.ndim(values) == 2 else full[0])
        return [target]
    if space.kind == "nifti":
        images = {".nii.gz": _as_nifti(maps, space, background, stack=np.ndim(values) == 2)}
    else:
        images = (
            _as_gifti(maps, space, background)
            if space.kind == "gifti"
            else {".dscalar.nii": _as_cifti(maps, space)}
        )
    files = [path.with_name(path.name + suffix) for suffix in images]
    for file, image in zip(files, images.values(), strict=True):
        with replacing(file) as draft:
            nib.save(image, draft)
    return files


def _spread(maps: Array, index: Array, size: int, background: float) -> Array:
    full = np.full((len(maps), size), background, np.float32)
    full[:, index] = maps
    return full


def _as_nifti(maps: Array, space: Space, background: float, stack: bool) -> Any:
    import nibabel as nib

    volumes = _spread(maps, space.index, int(np.prod(space.shape)), background).T.reshape(*space.shape, -1)
    image = nib.Nifti1Image(volumes if stack else volumes[..., 0], space.affine)
    code = {name: code for code, name in TEMPLATE_CODES.items()}.get(template(space.name), "aligned")
    image.set_qform(space.affine, code)
    image.set_sform(space.affine, code)
    image.header.set_xyzt_units("mm")
    return image


def _as_gifti(maps: Array, space: Space, background: float) -> dict[str, Any]:
    from nibabel import gifti

    images = {}
    for name, structure in HEMISPHERES.items():
        if structure in space.meshes:
            here = space.structure == structure
            rows = _spread(maps[:, here], space.index[here], space.meshes[structure], background)
            images[f"_hemi-{name.removeprefix('Cortex')[0]}.func.gii"] = gifti.GiftiImage(
                darrays=[gifti.GiftiDataArray(row) for row in rows],
                meta=gifti.GiftiMetaData(AnatomicalStructurePrimary=name),
            )
    return images


def _as_cifti(maps: Array, space: Space) -> Any:
    from nibabel import cifti2

    volume = _in_volume(space)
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
