"""Voxel grids: when two are one, and whether a header really says where its grid lies."""

from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np

from actdecode.data.arrays import Array

AFFINE_TOLERANCE = 1e-3
"""Affines that differ by less than this, in mm, differ only by rounding."""
TEMPLATE_CODES = {3: "Talairach", 4: "MNI"}
"""The templates that a NIfTI header can name."""

Orientation = Literal["known", "missing", "conflicting"]
DOUBTS = {"missing": "no orientation in its header", "conflicting": "a qform and an sform that disagree"}
REPAIR = "Repair the header, for example by copying that of an image that is stored in the same way."


def reorientation(
    shape: tuple[int, ...], affine: Array, to_shape: tuple[int, ...], to_affine: Array
) -> Array | None:
    """Return the (4, 4) integer matrix that takes a voxel's (i, j, k) on one grid to its (i, j, k) on another.

    It is None unless the two are one grid, with its axes perhaps in another order or direction.
    """
    move = np.rint(np.linalg.solve(to_affine, affine))
    axes = np.abs(move[:3, :3])
    if not np.array_equal(axes @ axes.T, np.eye(3)) or not np.array_equal(axes @ shape, to_shape):
        return None
    reversed_axes = move[:3, :3].sum(axis=1) < 0
    corner = np.where(reversed_axes, np.subtract(to_shape, 1), 0)
    fits = np.array_equal(move[:3, 3], corner) and np.allclose(to_affine @ move, affine, 0, AFFINE_TOLERANCE)
    return move.astype(int) if fits else None


def orientation_of(image: Any) -> Orientation:
    """Say whether a nibabel volume's affine can be trusted. Where a header gives none, nibabel guesses one."""
    from nibabel import AnalyzeImage, MGHImage, Nifti1Header
    from nibabel.openers import ImageOpener

    if image.affine is None:
        return "missing"
    if isinstance(header := image.header, Nifti1Header):
        if not (header["qform_code"] or header["sform_code"]):
            return "missing"
        return "conflicting" if _forms_conflict(header) else "known"
    if isinstance(image, AnalyzeImage) and (name := image.get_filename()):
        # Analyze does not record left and right, but SPM keeps the affine in a file beside it.
        return "known" if Path(name).with_suffix(".mat").is_file() else "missing"
    if isinstance(image, MGHImage) and (name := image.get_filename()):
        with ImageOpener(name) as file:  # nibabel overwrites the flag as it loads the header.
            return "known" if any(file.read(30)[28:]) else "missing"
    return "known"


def _forms_conflict(header: Any) -> bool:
    """The qform and sform may lead to two frames, such as the scanner's and a template, but not mirror each other."""
    if not (header["qform_code"] and header["sform_code"]):
        return False
    qform, sform = header.get_qform(), header.get_sform()
    agreement = (qform[:3, :3] * sform[:3, :3]).sum(axis=0)
    agreement /= np.linalg.norm(qform[:3, :3], axis=0) * np.linalg.norm(sform[:3, :3], axis=0)
    if agreement.min() < np.cos(np.pi / 4):
        return True
    if header["qform_code"] != header["sform_code"]:
        return False
    rigid = header.copy()
    rigid.set_qform(sform)  # A qform cannot hold a shear, so compare it with the nearest that it can hold.
    corners = np.array(list(product(*((0, size - 1) for size in (*header.get_data_shape(), 1, 1)[:3]), [1])))
    apart = np.linalg.norm(corners @ (qform - rigid.get_qform()).T, axis=1)
    return bool(apart.max() > np.linalg.norm(sform[:3, :3], axis=0).min() / 2)


def template(name: str) -> str:
    """Return ``MNI`` or ``Talairach`` for any of their variants, and other names as they are.

    >>> template("MNI152NLin2009cAsym"), template("TLRC"), template("fsaverage")
    ('MNI', 'Talairach', 'fsaverage')
    """
    if name.lower().startswith(("mni", "icbm", "ixi549")):
        return "MNI"
    return "Talairach" if name.lower().startswith(("tal", "tlrc", "tt_n27")) else name


def template_of(image: Any) -> str:
    """Return the template that a nibabel volume's header names, or an empty string."""
    from nibabel import Nifti1Header

    if isinstance(header := image.header, Nifti1Header):
        return TEMPLATE_CODES.get(int(header["sform_code"] or header["qform_code"]), "")
    # AFNI calls every template's view +tlrc, and names the template itself apart.
    name = template(str(getattr(header, "info", {}).get("TEMPLATE_SPACE", "")))
    return name if name in TEMPLATE_CODES.values() else ""
