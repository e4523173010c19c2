"""The confounds of a run, as fMRIPrep writes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import filter as matching
from pathlib import Path

import numpy as np

from actdecode.data import Array, InputError, suggest
from actdecode.fmri.bids.events import fold
from actdecode.store.tables import numbers, read_table

MOTION = tuple(f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz")
DEFAULT = (*MOTION, "non_steady_state_outlier*")


@dataclass(frozen=True, eq=False)
class Confounds:
    """(volumes, columns) values, and whether they bring a high-pass filter of their own."""

    values: Array
    filtered: bool = False


def read_confounds(path: Path, volumes: int, patterns: Sequence[str] | None) -> Confounds:
    """Read the columns that match some patterns, by default head motion and non-steady-state volumes."""
    patterns = DEFAULT if patterns is None else [fold(pattern) for pattern in patterns]
    table = read_table(path, [])
    columns = table.columns.tolist()
    names = []
    for pattern in patterns:
        # Only some runs have outliers.
        if not (found := matching(columns, pattern)) and "outlier" not in pattern:
            raise InputError(
                f"{path} has no column {pattern!r}. Name the columns to use as 'confounds' under "
                f"[responses], or write confounds = [] for none. {suggest(pattern, columns)}"
            )
        names += found
    # CompCor was computed on data from which these cosines had been removed, so it is valid only with them.
    if matching(names, "*comp_cor*"):
        names += matching(columns, "cosine*")
    if len(table) != volumes:
        raise InputError(
            f"{path} has {len(table)} rows, but its run has {volumes} volumes. If volumes were cut from the "
            "run, cut the same rows."
        )
    names = list(dict.fromkeys(names))
    values = np.array([numbers(path, table, name) for name in names]).reshape(len(names), volumes).T
    values[0] = np.where(np.isnan(values[0]), values[1], values[0])
    for row, column in np.argwhere(np.isnan(values[1:]))[:1]:
        raise InputError(
            f"{path}, line {table.index[row + 1]} (row {row + 2}): {names[column]!r} has no value. Only the "
            "first row may be n/a. Fill it in, or leave the column out of 'confounds'."
        )
    return Confounds(values, bool(matching(names, "cosine*")))
