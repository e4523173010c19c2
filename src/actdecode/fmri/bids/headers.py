"""A scan's grid and the times of its volumes, read without its data."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from actdecode.data import Array, InputError, Space
from actdecode.fmri.bids.scans import Scan
from actdecode.fmri.formats import open_image, reading

LONGEST_TR = 30.0
FEWEST_VOLUMES = 10
SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}

Metadata = Mapping[str, tuple[Any, Path]]


def read_header(scan: Scan) -> tuple[int, Space]:
    """Return the number of volumes, and the grid or mesh as a space with no voxels."""
    image = open_image(scan.paths)
    volumes, space = image.rows, image.space[np.arange(0)]
    if volumes < FEWEST_VOLUMES:
        raise InputError(
            f"{scan.file.path} has only {volumes} volumes. If the run was aborted, move it out of the folder."
        )
    return volumes, replace(space, name="")


def frame_times(scan: Scan, volumes: int, metadata: Metadata) -> tuple[Array, list[str]]:
    """Return the time of each volume in seconds, and notes on any doubt about it."""
    stated, notes = _header_tr(scan), []
    if "RepetitionTime" in metadata:
        tr, source = _seconds(metadata, "RepetitionTime"), metadata["RepetitionTime"][1]
        # Converters write 1 when they do not know.
        if stated not in (0, 1) and abs(stated - tr) > 0.01 * tr:
            notes.append(
                f"Sidecars give a repetition time of {tr:g} s where image headers give {stated:g} s. The "
                "sidecars are followed."
            )
    elif stated and "VolumeTiming" not in metadata:
        tr, source = stated, scan.file.path
        notes.append(f"No sidecar gives RepetitionTime, so the {tr:g} s of the image headers is used.")
    else:
        raise InputError(
            f"{scan.file.path} has no RepetitionTime. Give it, in seconds, in the run's _bold.json. Volumes "
            "must be evenly spaced."
        )
    if not 0.01 < tr < LONGEST_TR:
        raise InputError(
            f"{source}: the repetition time is {tr:g}. Give RepetitionTime in seconds, not milliseconds, in "
            "the run's _bold.json."
        )
    start = _seconds(metadata, "StartTime") if "StartTime" in metadata else 0.0
    return start + tr * np.arange(volumes), notes


def _seconds(metadata: Metadata, key: str) -> float:
    value, path = metadata[key]
    try:
        if np.isfinite(seconds := float(value)):
            return seconds
    except (TypeError, ValueError):
        pass
    raise InputError(f"{path}: {key} is {value!r}. Write a number of seconds.")


def _header_tr(scan: Scan) -> float:
    """Return the repetition time in a NIfTI header, or zero unless it is there with its unit."""
    import nibabel as nib

    if scan.kind != "nifti":
        return 0.0
    with reading(scan.file.path):
        header: Any = nib.load(scan.file.path).header
        return round(float(header.get_zooms()[3]) * SECONDS.get(header.get_xyzt_units()[1], 0.0), 6)
