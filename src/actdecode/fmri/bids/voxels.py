"""The voxels of each run: which the settings ask for, which to expect, and their series."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from actdecode.data import Array, InputError, Space
from actdecode.data.masks import resample_mask, same_grid
from actdecode.fmri.bids.acquisitions import Acquisition, grid_difference
from actdecode.fmri.bids.masks import grey_matter
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.fmri.formats import Image, open_image
from actdecode.fmri.head import head
from actdecode.fmri.images import masked, read_mask
from actdecode.fmri.timeseries.averaging import present_volumes
from actdecode.store.cache import Cache
from actdecode.store.digest import digest
from actdecode.store.memory import require_memory

VERSION = 1
COPIES = 3
"""A run is in memory up to this many times over while it is worked on."""


def user_masks(runs: Sequence[Acquisition], settings: BidsSettings) -> list[Space | None]:
    """Return the mask file's voxels for each run, or None if the settings name no file."""
    if not isinstance(settings.mask, Path):
        return [None] * len(runs)
    mask = read_mask(settings.mask)
    for run in {run.subject: run for run in runs}.values():
        _check_mask(mask, run, settings)
    return [replace(mask, name="")] * len(runs)


def all_masks(runs: Sequence[Acquisition], settings: BidsSettings, cache: Cache) -> list[Space | None]:
    """Return the mask that the settings ask for in each run, besides its brain mask: a file, or grey matter."""
    if runs[0].grey is None:
        return user_masks(runs, settings)
    made: dict[tuple[Path, ...], Space] = {}
    masks: list[Space | None] = []
    for run in runs:
        maps = tuple(dict.fromkeys(peer.grey for peer in runs if peer.grey and peer.grid.matches(run.grid)))
        if maps not in made:
            key = digest("grey matter", VERSION, maps, run.grid)
            made[maps] = cache.through(key, partial(grey_matter, maps, run.grid))
        masks.append(made[maps])
    return masks


def expected_spaces(runs: Sequence[Acquisition], masks: Sequence[Space | None]) -> dict[str, Space]:
    """Return each subject's voxels as far as one run shows them. Reading all runs can only drop some."""
    shared = all(run.grid.matches(runs[0].grid) for run in runs)
    spaces: dict[str, Space] = {}
    for run, mask in zip(runs, masks, strict=True):
        if run.subject not in spaces:
            spaces[run.subject] = spaces[runs[0].subject] if shared and spaces else _expected(run, mask)
    return spaces


def peak_memory(runs: Sequence[Acquisition], mask: Space | None) -> int:
    """Return about how many bytes the work on one run takes. `mask` is the first run's."""
    voxels = len(_columns(runs[0], open_image(runs[0].bold), mask))
    return COPIES * 4 * voxels * max(len(run.times) for run in runs)


def load(
    run: Acquisition, mask: Space | None, smoothing: float, gaps: bool = False
) -> tuple[Array, Space, tuple[int, int]]:
    """Read a run's usable voxels, and smooth them.

    Parameters
    ----------
    mask
        The voxels to keep, besides the run's brain mask.
    smoothing
        The full width at half maximum, in mm.
    gaps
        Whether whole volumes may be missing without making their voxels unusable.

    Returns
    -------
    series : (voxels, volumes) float32
    space
    dropped
        How many voxels were not finite, and how many were constant.
    """
    from actdecode.fmri.glm.smooth import smooth

    series, space, dropped = _usable(run, mask, gaps)
    if smoothing and space.kind == "nifti":
        smooth(series, space, smoothing)
    # The mask is applied after smoothing, so that a voxel's value does not depend on which mask it is in.
    if mask is not None:
        inside = _inside(run, mask, space)
        series, space = series[inside], space[inside]
    return series, space, dropped


def _expected(run: Acquisition, mask: Space | None) -> Space:
    image = open_image(run.bold)
    space = replace(image.space[_columns(run, image, mask)], name=run.grid.name)
    return space if mask is None else space[_inside(run, mask, space)]


def _inside(run: Acquisition, mask: Space, space: Space) -> Array:
    inside = resample_mask(mask, space)
    if not inside.any():
        raise InputError(
            f"No usable voxel of {run.bold[0]} lies in the mask. Check that they belong together."
        )
    return inside


def _columns(run: Acquisition, image: Image, mask: Space | None) -> Array:
    """Return the columns in fMRIPrep's brain mask. Without one, those of the head and of the user's mask."""
    if run.brain is not None:
        return masked(image, read_mask(run.brain))[0]
    if image.space.kind != "nifti":
        return np.arange(len(image.space))
    if mask is None:
        return head(image)
    return np.union1d(head(image), np.flatnonzero(resample_mask(mask, image.space)))


def _usable(run: Acquisition, mask: Space | None, gaps: bool) -> tuple[Array, Space, tuple[int, int]]:
    """Return (voxels, volumes) series, their space, and how many voxels were not finite and were constant."""
    image = open_image(run.bold)
    columns = _columns(run, image, mask)
    require_memory(
        COPIES * 4 * image.rows * len(columns), f"Fitting {image}", "Resample the runs to larger voxels."
    )
    values = image.read(columns=columns)
    present = present_volumes(values)[:, None] if gaps else True
    low, high = values.min(0, where=present, initial=np.inf), values.max(0, where=present, initial=-np.inf)
    finite = np.isfinite(low) & np.isfinite(high)
    usable = finite & (low < high)
    if not usable.any():
        raise InputError(
            f"{image} has no voxel that is finite in every volume and varies over time. Check the file and "
            "its mask."
        )
    space = replace(image.space[columns[usable]], name=run.grid.name)
    return values.T[usable], space, (int((~finite).sum()), int((finite & ~usable).sum()))


def _check_mask(mask: Space, run: Acquisition, settings: BidsSettings) -> None:
    if mask.kind == "nifti" == run.grid.kind:
        if same_grid(mask, run.grid):
            return
        if not settings.resample:
            raise InputError(
                f"{settings.mask} is not on the grid of {run.bold[0].name}: {grid_difference(mask, run.grid)}. "
                "If both are in one space, write resample = true under [responses]."
            )
    try:
        resample_mask(mask, run.grid)
    except InputError as error:
        raise InputError(f"{settings.mask}: {error}") from error
