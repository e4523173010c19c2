"""The columns of an events table that travel with its samples."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from actdecode.data import Array
from actdecode.data.names import plain_words, split_actions
from actdecode.fmri.findings import Finding

UNNAMED = ("", "n/a", "na", "nan", "#n/a")
RESERVED = (
    *("subject", "session", "task", "run", "source"),
    *("stimulus", "action", "role", "onset", "duration", "volumes"),
)
"""Labels that have a meaning of their own."""


def tidy(cell: str) -> str:
    """Return a cell as a label. A column of whole numbers with one blank is often saved as 1.0, 2.0 and so on.

    >>> tidy("2.0"), tidy("n/a")
    ('2', '')
    """
    return "" if cell.casefold() in UNNAMED else re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)


def other_columns(table: pd.DataFrame, used: Collection[str]) -> pd.DataFrame:
    """Return the columns that are not `used`, as labels. One with a reserved name gets ``event_`` before it."""
    labels = {
        f"event_{name}" if name in RESERVED else name: [tidy(cell) for cell in table[name].tolist()]
        for name in table.columns
        if name not in used
    }
    return pd.DataFrame(labels, table.index)


def respell(tables: Sequence[pd.DataFrame], column: str) -> list[Finding]:
    """Give the names in a column that are only typed differently their most common spelling, in place."""
    tables = [table for table in tables if column in table]
    counts = Counter(
        name for table in tables for cell in table[column].tolist() for name in split_actions(cell)
    )
    usual: dict[str, str] = {}
    spelling = {name: usual.setdefault(plain_words(name), name) for name, _ in counts.most_common()}
    changes = [f"{name} = {spelt}" for name, spelt in spelling.items() if name != spelt]
    for table in tables if changes else ():
        table[column] = [";".join(map(spelling.__getitem__, split_actions(cell))) for cell in table[column]]
    return [("Actions that are only typed differently are joined: {}.", change) for change in changes]


def agreed(labels: pd.DataFrame, groups: Array) -> pd.DataFrame:
    """Return a row for each group of rows, with the text that they agree on, and blanks where they differ.

    Parameters
    ----------
    labels
        Text columns.
    groups : (rows,) int
        Numbered from 0, with no gaps.
    """
    cells = labels.to_numpy(object)
    shared = cells[np.unique(groups, return_index=True)[1]]
    rows, columns = np.nonzero(cells != shared[groups])
    shared[groups[rows], columns] = ""
    return pd.DataFrame(shared, columns=labels.columns, dtype=str)
