"""A first draft of the table of runs, for time series that lie beside their events but not as BIDS."""

import re
from contextlib import suppress
from pathlib import Path

import pandas as pd

from actdecode.data import InputError
from actdecode.fmri.betas.draft import IMAGES, is_mask, subjects_and_names
from actdecode.fmri.betas.search import SUBJECT, files_under, whose
from actdecode.fmri.formats import open_image
from actdecode.fmri.images import read_mask
from actdecode.fmri.timeseries.files import find_matrix, is_matlab
from actdecode.store.tables import TABLES, read_table

EVENTS = [f"*events{suffix}" for suffix in TABLES]
SHORT_SUBJECT = re.compile(r"(?<![a-z0-9])s\d+(?![a-z0-9])", re.IGNORECASE)


def draft_runs(root: Path) -> pd.DataFrame | None:
    """Return ``subject``, ``run``, ``file``, ``events`` and perhaps ``task`` for each series under a path, if any."""
    tables = files_under(root, EVENTS)
    candidates = [
        f for f in files_under(root, [*IMAGES, "*.mat"]) if not is_mask(f) and "beta" not in f.name.lower()
    ]
    pairs = {
        file: events
        for file in candidates
        if (events := _events_of(file, tables)) and _is_series(file, events)
    }
    if not (files := list(pairs)):
        return None
    subjects = subjects_and_names(files, one_volume_each=False)[0]
    short = [SHORT_SUBJECT.findall(file.name) for file in files]
    if all(short) and not any(SUBJECT.search(file.name) for file in files):
        subjects = [names[0] for names in short]
    runs = [found.run() for found in whose(files)]
    table = pd.DataFrame({"subject": subjects, "run": runs, "file": files, "events": pairs.values()})
    folders = [file.parent.name for file in files]
    if table.duplicated(["subject", "run"]).any() and len(set(folders)) > 1:
        table["task"] = folders
    return table


def _events_of(file: Path, tables: list[Path]) -> Path | None:
    """Return the events file beside a series with the longest name that is all within the series' own."""
    fitting = [
        table
        for table in tables
        if table.parent == file.parent and _words(table) <= _words(file) | {"events"}
    ]
    return max(fitting, key=lambda table: len(table.name), default=None)


def _words(path: Path) -> set[str]:
    return set(path.name.lower().partition(".")[0].split("_"))


def _is_series(file: Path, events: Path) -> bool:
    """A file with no more volumes than there are events holds betas."""
    with suppress(InputError):
        count = len(read_table(events, ["onset"]))
        if not is_matlab(file):
            return open_image([file]).rows > count
        _, shape = find_matrix(file, None)  # Either side of the matrix may be time.
        return max(shape) > count and count not in shape
    return False


def mask_of_matrix(root: Path, file: Path) -> Path | None:
    """Return the one image under a path that has a voxel for each row or column of a MATLAB series."""
    shape, masks = find_matrix(file, None)[1], []
    for image in files_under(root, IMAGES):
        with suppress(InputError):
            if len(read_mask(image)) in shape:
                masks.append(image)
    return masks[0] if len(masks) == 1 else None
