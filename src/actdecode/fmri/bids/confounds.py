"""The confounds of a run, as fMRIPrep writes them."""

from dataclasses import dataclass
from fnmatch import filter as matching
from functools import lru_cache
from pathlib import Path

import numpy as np

from actdecode.data import Array, InputError, suggest
from actdecode.data.names import plain_words
from actdecode.store.digest import digest
from actdecode.store.tables import numbers, read_table

MOTION = tuple(f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz")
DEFAULT = (*MOTION, "non_steady_state_outlier*")


@dataclass(frozen=True, eq=False)
class Confounds:
    """(volumes, columns) values, whether they hold a high-pass filter, and absent default columns."""

    values: Array
    filtered: bool
    absent: list[str]


def read_confounds(path: Path, volumes: int, patterns: tuple[str, ...] | None) -> Confounds:
    """Read the columns that match some patterns, by default head motion and non-steady-state volumes."""
    return _read(path, digest(path), volumes, patterns)


@lru_cache(4096)
def _read(path: Path, content: str, volumes: int, patterns: tuple[str, ...] | None) -> Confounds:
    """A study is planned and then read, and these tables have hundreds of columns: parse each once."""
    table = read_table(path, [])
    columns = table.columns.tolist()
    found = {pattern: matching(columns, plain_words(pattern)) for pattern in patterns or DEFAULT}
    # Only some runs have outliers.
    absent = [pattern for pattern in found if not found[pattern] and "outlier" not in pattern]
    if absent and patterns:
        raise InputError(
            f"{path} has no column {absent[0]!r}, which 'confounds' asks for. {suggest(absent[0], columns)}"
        )
    names = [name for matches in found.values() for name in matches]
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
    return Confounds(values, bool(matching(names, "cosine*")), absent)
