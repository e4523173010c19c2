"""Labels of responses: files of names, and the columns that travel with each sample."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError
from actdecode.data.names import plain_name, plain_words
from actdecode.data.responses import TIMES
from actdecode.store.tables import (
    BLANKS,
    MISSING,
    SEPARATORS,
    blanked,
    numbers,
    read_lines,
    read_table,
    require_filled,
)

RUINED = r"^#(?:NAME\?|REF!|VALUE!|N/A|DIV/0!|NUM!|#+)$|^\d(?:[.,]\d+)?E\+\d\d$"
DESIGN = ("run", "session", "task", "set", "role")
"""The text columns that say how a response was measured or is used, and not what it is a response to."""
PLACES = ("subject", "file", "index", "labels")
"""The columns that only the table of responses can give."""
SCORED = ("scored", "score", "test")


def read_labels(path: Path, *counts: int) -> pd.DataFrame:
    """Read one name a line, or a table with a row for each name.

    Parameters
    ----------
    counts
        How many names there may be. That tells a header from a name, where the header has no ``stimulus``.

    Returns
    -------
    Every column, as `tidy_labels` leaves it. The index is line numbers.
    """
    lines = read_lines(path)
    if (required := _header(lines, counts)) is not None:
        table = read_table(path, required)
    else:
        names = [line.strip('"') for line in lines]
        table = pd.DataFrame({"stimulus": names}, range(1, len(names) + 1), dtype=str)
    if table.empty:
        raise InputError(f"{path} holds no names. Write one on each line.")
    return tidy_labels(path, table.drop(columns=list(PLACES), errors="ignore"))


def _header(lines: list[str], counts: tuple[int, ...]) -> list[str] | None:
    """Return the columns that mark the header among some lines, or None if they are plain names."""
    rows = [
        [cell.strip(' "').casefold() for cell in re.split(f"[{SEPARATORS}]", line)] for line in lines if line
    ]
    if any("stimulus" in cells for cells in rows):
        return ["stimulus"]
    if not rows or len(rows) in counts:
        return None
    if rows[0] == ["action"] or any("action" in cells and len(cells) > 1 for cells in rows):
        return ["action"]
    return [] if min(map(len, rows)) > 1 and len(rows) - 1 in counts else None


def tidy_labels(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Check the labels in a table from `read_table`.

    Returns
    -------
    The table, with ``onset`` and ``duration`` as seconds, other blanks empty, and the columns ``stimulus``,
    ``action`` and ``run`` even if it had none. With no stimuli, each action is taken to be one.
    """
    # In responses, 'source' is the file that a sample came from.
    table = table.rename(columns={"source": "table_source"})
    table = table.assign(**{name: "" for name in ("stimulus", "action", "run") if name not in table})
    table = table.assign(**{name: numbers(path, table, name) for name in TIMES if name in table})
    for name in table.columns.difference(["stimulus", *PLACES, *TIMES]):
        has_names = name not in DESIGN and blanked(table[name]).any()
        table[name] = blanked(table[name], MISSING if has_names else BLANKS)
    if "role" in table:
        table["role"] = blanked(table["role"], SCORED).str.casefold()
        for line, role in table["role"][~table["role"].isin(["", "calibration"])].items():
            raise InputError(
                f"{path}, line {line}: the role is {role!r}. Write 'calibration', or leave it empty."
            )
    named = table[table["labels"] == ""] if "labels" in table else table
    if column := next((name for name in ("stimulus", "action") if named[name].any()), None):
        require_names(path, named, column)
        table["stimulus"] = table[column]
    return table


def further_columns(labels: pd.DataFrame) -> list[str]:
    """Return the columns of a table of labels that have no fixed meaning."""
    fixed = ("stimulus", "action", "source", *DESIGN, *TIMES, *PLACES)
    return [name for name in labels.columns if name not in fixed]


def is_ignored(labels: pd.DataFrame, ignore: Collection[str]) -> Array:
    """Return (rows,) booleans: whether a row's ``stimulus`` or ``action`` is in `ignore`, however it is spelt."""

    def plain(name: str) -> str:
        return plain_name(plain_words(name))

    ignored = set(map(plain, ignore))
    names = labels[["stimulus", "action"]]
    spellings = [name for name in set(names.to_numpy().ravel()) if plain(name) in ignored]
    return names.isin(spellings).any(axis=1).to_numpy()


def timing(onsets: Array, durations: Array) -> dict[str, float]:
    """Return the ``onset`` and ``duration`` of a beta, from its events'. One that pools several has no one time."""
    if len(onsets) != 1:
        return {}
    return {"onset": float(onsets[0]), "duration": float(durations[0]) if len(durations) else np.nan}


def require_names(path: Path, table: pd.DataFrame, *columns: str) -> None:
    """Refuse names that are empty, or that a spreadsheet has ruined beyond repair."""
    require_filled(path, table, *columns)
    for column in table.columns.intersection([*columns, "action", "run", "set", "session"]):
        if len(ruined := table[column][table[column].str.contains(RUINED)]):
            raise InputError(
                f"{path}, line {ruined.index[0]}: {column!r} is {ruined.iloc[0]!r}, which is what a "
                "spreadsheet leaves of a name that it took for a number or a formula. Format the column as "
                "text, and enter the name again."
            )
