"""Taking an image in any form that nilearn does: a nibabel image, a path or a masker."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from actdecode.data.errors import InputError

Niimg = Any
"""A nibabel image, or the path of one. A mask may also be a nilearn `NiftiMasker`."""
PROCESSING = ("smoothing_fwhm", "standardize", "detrend", "low_pass", "high_pass", "high_variance_confounds")
"""The parameters of a masker that change values."""


@contextmanager
def reading(file: object, expected: str = "an image") -> Iterator[None]:
    """Name the file when a library fails on it. Parsers raise nearly any type of error on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{file} cannot be read as {expected}: {str(error) or type(error).__name__}. "
            "If it is damaged or incomplete, copy or export it again."
        ) from error


def is_path(thing: object) -> bool:
    """Say whether something is a path, as text or as a `Path`."""
    return isinstance(thing, str | os.PathLike)


def is_image(thing: object) -> bool:
    """Say whether something is a nibabel image or a path."""
    return is_path(thing) or hasattr(thing, "file_map")


def is_masker(thing: object) -> bool:
    """Say whether something is one of nilearn's maskers."""
    return hasattr(thing, "mask_img") and hasattr(thing, "transform")


def load(image: Niimg) -> Any:
    """Return a nibabel volume or CIFTI image, whose values may still be on disk."""
    import nibabel as nib

    if is_path(image):
        if not (path := Path(image).expanduser()).is_file():
            raise InputError(f"{path}: there is no such file.")
        with reading(path):
            image = nib.load(path)
    if not (is_image(image) and hasattr(image, "dataobj")):
        raise InputError(
            f"A {type(image).__name__} is not a volume or a CIFTI image. Give a nibabel image or its path; "
            "actdecode.fmri.read_image reads other files."
        )
    return image


def load_mask(mask: Niimg) -> Any:
    """As `load`, but a masker gives its mask."""
    if not is_masker(mask):
        return load(mask)
    if any(hasattr(mask, name) for name in ("labels_img", "maps_img", "seeds")):
        raise InputError(
            f"The columns of a {type(mask).__name__} are regions, not voxels. Give what its transform returns, "
            "with no space."
        )
    if getattr(mask, "mask_img_", None) is None and mask.mask_img is None:
        raise InputError("The masker has no mask yet. Fit it first.")
    return load(getattr(mask, "mask_img_", None) or mask.mask_img)


def require_plain(mask: object) -> None:
    """Refuse to take images through a masker that would do more than mask them."""
    if is_masker(mask) and (steps := [name for name in PROCESSING if getattr(mask, name, None)]):
        raise InputError(
            f"The masker has {steps[0]} set, but only its mask is used. Give masker.transform(images) in place "
            "of the images."
        )


def called(image: Any, otherwise: str) -> str:
    """Return what to call a nibabel image in a message."""
    return image.get_filename() or otherwise
