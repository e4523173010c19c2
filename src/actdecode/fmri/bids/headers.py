"""A scan's grid and the times of its volumes, read without its data."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from actdecode.data import Array, InputError, Space
from actdecode.fmri.bids.layout import Layout, read_json
from actdecode.fmri.bids.scans import Scan
from actdecode.fmri.formats import header_tr, open_image
from actdecode.store.tables import read_text

LONGEST_TR = 30.0
FEWEST_VOLUMES = 10
WRITES_START_TIME = (20, 2, 4)
"""The first fMRIPrep to say in its sidecars what time it shifted the slices to."""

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


def frame_times(layout: Layout, scan: Scan, volumes: int) -> tuple[Array, list[str]]:
    """Return the time of each volume in seconds, and notes on any doubt about it."""
    metadata, notes = layout.metadata(scan.file), []
    stated = header_tr(scan.file.path) if scan.kind == "nifti" else 0.0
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
    if "StartTime" not in metadata and scan.preprocessed and _slices_were_shifted(layout, metadata):
        start = _middle_slice(metadata, tr)
        notes.append(
            "No sidecar gives StartTime, as with fMRIPrep before 20.2.4, which shifted every slice to the time "
            f"of the middle one. Volumes are taken to start at {start:.3g} s. If that is wrong, give StartTime "
            "in the runs' _bold.json."
        )
    return start + tr * np.arange(volumes), notes


def _slices_were_shifted(layout: Layout, metadata: Metadata) -> bool:
    """Say whether a preprocessed run's slice timing was corrected, by the best evidence that there is."""
    if "SliceTimingCorrected" in metadata:
        return metadata["SliceTimingCorrected"][0] is True
    derivatives = layout.roots[-1]
    name, version = _pipeline(derivatives / "dataset_description.json")
    if name and ("fmriprep" not in name.casefold() or version >= WRITES_START_TIME):
        return False
    if (methods := derivatives / "logs" / "CITATION.md").is_file():
        return "3dTshift" in read_text(methods)
    # fMRIPrep corrects whenever it is given slice times. Without the raw data, that is likely but unknown.
    return "SliceTiming" in metadata or (bool(name) and len(layout.roots) == 1)


def _pipeline(description: Path) -> tuple[str, tuple[int, ...]]:
    """Return the name and the version of the program that made a derivative, or empty ones."""
    about = read_json(description) if description.is_file() else {}
    program = about.get("GeneratedBy") or about.get("PipelineDescription")
    program = program[0] if program and isinstance(program, list) else program
    if not isinstance(program, dict):
        return "", ()
    version = re.findall(r"\d+", str(program.get("Version", "")))[:3]
    return str(program.get("Name", "")), tuple(map(int, version))


def _middle_slice(metadata: Metadata, tr: float) -> float:
    """Return the seconds from the start of a volume until halfway between its first and its last slice."""
    if "SliceTiming" not in metadata:
        return tr / 2
    times, path = metadata["SliceTiming"]
    numeric = isinstance(times, list) and times and all(isinstance(time, int | float) for time in times)
    if not numeric or not 0 <= min(times) <= max(times) <= tr:
        raise InputError(f"{path}: SliceTiming must list seconds from 0 to the repetition time, {tr:g} s.")
    return (min(times) + max(times)) / 2


def _seconds(metadata: Metadata, key: str) -> float:
    value, path = metadata[key]
    try:
        if np.isfinite(seconds := float(value)):
            return seconds
    except (TypeError, ValueError):
        pass
    raise InputError(f"{path}: {key} is {value!r}. Write a number of seconds.")
