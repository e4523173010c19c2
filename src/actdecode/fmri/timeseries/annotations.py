"""A table of events or annotations, as its authors wrote it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, suggest
from actdecode.data.names import plain_words
from actdecode.fmri.columns import other_columns, tidy
from actdecode.fmri.timeseries.settings import Columns, Sampling
from actdecode.store.tables import numbers, read_table

CLOCK = r"^(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)$"


def read_annotations(path: Path, columns: Columns, sampling: Sampling, tr: float) -> pd.DataFrame:
    """Return a row for each annotation, by its line.

    Parameters
    ----------
    columns, sampling
        Which columns hold what, and how a cell lists several labels.
    tr
        The seconds between volumes, for times that are counted in volumes.

    Returns
    -------
    ``onset`` and ``duration`` in seconds from the first volume of the file, or NaN; and as text, ``stimulus``,
    ``action``, ``run`` and the table's other columns. Several labels in a cell have semicolons between them.
    """
    start = plain_words(columns.onset_column)
    stop = plain_words(columns.end_column or columns.duration_column)
    table = _read(path, [start, stop])
    roles = {
        "stimulus": columns.stimulus_column,
        "action": columns.action_column or "trial_type",
        "run": "run",
    }
    roles = {role: plain_words(name) for role, name in roles.items()}
    for role, default in ("stimulus", "stimulus"), ("action", "trial_type"):
        if roles[role] not in (*table.columns, default):
            raise InputError(f"{path} has no column {roles[role]!r}. {suggest(roles[role], table.columns)}")
    if not columns.action_column and "trial_type" not in table:
        roles["action"] = "action"
    labels = {role: table[name].map(tidy) if name in table else "" for role, name in roles.items()}
    events = _times(path, table, start, stop, columns, tr).assign(**labels)
    # A column that plays a role under another name, as trial_type does, is also kept under its own.
    used = {start, stop, *(role for role, name in roles.items() if name == role)}
    events = events.join(other_columns(table, used))
    return split_cells(events, roles["action"], sampling)


def split_cells(events: pd.DataFrame, action_column: str, sampling: Sampling) -> pd.DataFrame:
    """Return events in whose lists of labels semicolons stand for the separator, in alphabetical order."""

    def listed(cell: str) -> str:
        names = {name.strip() for name in re.split(f"{re.escape(sampling.separator)}|;", cell)}
        return ";".join(sorted(names - {""}))

    wanted = {"action", action_column, *map(plain_words, sampling.separated_columns)}
    return events.assign(**{name: events[name].map(listed) for name in events if name in wanted})


def _read(path: Path, times: list[str]) -> pd.DataFrame:
    try:
        table = read_table(path, times)
    except InputError as error:
        if "has no column" not in str(error):
            raise
        raise InputError(
            f"{error} Name the columns of times under [responses]: 'onset_column', and 'duration_column' or "
            "'end_column'."
        ) from error
    if table.empty:
        raise InputError(f"{path} has a header but no events.")
    return table


def _times(
    path: Path, table: pd.DataFrame, start: str, stop: str, columns: Columns, tr: float
) -> pd.DataFrame:
    onset, duration = _numbers(path, table, start), _numbers(path, table, stop)
    if columns.end_column:
        duration = duration - onset + (columns.time_unit == "volumes")
    if len(lines := table.index[duration < 0]):
        raise InputError(f"{path}, line {lines[0]}: the event ends before it starts. Check {stop!r}.")
    if len(lines := table.index[np.isnan(duration) & ~np.isnan(onset)]) and (duration > 0).any():
        raise InputError(
            f"{path}, line {lines[0]}: {stop!r} is empty, though other events have one. Fill it in."
        )
    if columns.time_unit == "volumes":
        onset = onset - (columns.count_from or 0)
        if len(lines := table.index[onset < 0]):
            raise InputError(
                f"{path}, line {lines[0]}: {start!r} is before the first volume. Check 'count_from'."
            )
    seconds = {"seconds": 1, "milliseconds": 0.001, "volumes": tr}[columns.time_unit]
    return pd.DataFrame(
        {"onset": seconds * onset, "duration": seconds * np.nan_to_num(duration)}, table.index
    )


def _numbers(path: Path, table: pd.DataFrame, column: str) -> Array:
    """Return a column of numbers, in which ``h:mm:ss`` and ``mm:ss`` stand for their seconds."""
    parts = table[column].str.replace(",", ".").str.extract(CLOCK).astype(float)
    clocked = parts[2].notna()
    plain = numbers(path, table.assign(**{column: table[column].mask(clocked, "")}), column)
    return np.where(clocked, parts.fillna(0) @ [3600, 60, 1], plain)
