"""Reading the stimulus table as people type it."""

from pathlib import Path

import pandas as pd

from actdecode.data import InputError, listing
from actdecode.data.names import plain_name, plain_words
from actdecode.fmri.betas.labels import require_names
from actdecode.store.settings import resolve
from actdecode.store.tables import BLANKS, MISSING, blanked, numbers, read_table

COLUMNS = ["stimulus", "action", "file", "set", "role", "kinetics", "start", "end"]
SCORED = ("", "scored", "score", "test")


def read_stimuli(path: Path, label: str) -> tuple[pd.DataFrame, list[str]]:
    """Return one row for each stimulus, and notes on the names and the rows that were merged.

    `label` is the column to decode. Unless that is ``action``, the table need not name the actions.
    """
    required = ["stimulus", "action"] if label == "action" else ["stimulus"]
    rows = read_table(path, required, COLUMNS)
    others = [name for name in rows if name not in COLUMNS]
    rows = rows[COLUMNS + others]
    for name in ("action", *others):  # here, words such as "null" can be names
        rows[name] = blanked(rows[name], MISSING)
    for name in ("file", "set", "role", "kinetics"):
        rows[name] = blanked(rows[name], BLANKS)
    require_names(path, rows, *required)

    typed = rows["stimulus"].copy()
    labels = [name for name in dict.fromkeys(["action", plain_words(label)]) if name in rows]
    notes = [note for name in labels if (note := _merge_spellings(rows, name))]
    for name in ("stimulus", "set"):
        rows[name] = rows[name].groupby(rows[name].map(plain_name)).transform("first")
    rows["role"] = _roles(path, rows["role"])
    rows = rows.assign(start=numbers(path, rows, "start"), end=numbers(path, rows, "end"))

    notes += _differing_rows(path, rows, [name for name in others if name not in labels])
    rows = rows.drop_duplicates(list(dict.fromkeys(COLUMNS + labels)))
    for line, name in rows["stimulus"][rows["stimulus"].duplicated()].items():
        raise InputError(
            f"{path}, line {line}: {typed[line]!r} is listed twice, differently: see {name!r} on line "
            f"{rows['stimulus'].eq(name).idxmax()}. Keep one row for it, or give two stimuli names that "
            "differ in more than letter case and leading zeros."
        )
    return rows.assign(file=_files(path, rows["file"])), notes


def _merge_spellings(rows: pd.DataFrame, column: str) -> str:
    """Give labels that differ only in case, spacing or leading zeros their first spelling, and list the changes."""
    typed = rows[column]
    usual = typed.groupby(typed.map(lambda name: plain_name(plain_words(name)))).transform("first")
    changes = [
        f"{old!r} as {new!r}" for old, new in dict(zip(typed, usual, strict=True)).items() if old != new
    ]
    rows[column] = usual
    return f"Some values of {column!r} are spelt in two ways. Read {', '.join(changes)}." if changes else ""


def _differing_rows(path: Path, rows: pd.DataFrame, columns: list[str]) -> list[str]:
    """Return a note if a stimulus has several rows that differ in some `columns`, since only the first is kept."""
    differs = rows.groupby("stimulus")[columns].nunique() > 1
    if not differs.to_numpy().any():
        return []
    stimuli, names = differs.index[differs.any(axis=1)], differs.columns[differs.any()]
    return [
        f"{path.name} lists {listing(stimuli)} on several rows, which differ in {listing(names)}. "
        "Only each stimulus's first row is used."
    ]


def _roles(path: Path, cells: pd.Series) -> pd.Series:
    roles = cells.str.casefold().mask(lambda role: role.isin(SCORED), "")
    for line, role in roles[~roles.isin(["", "calibration"])].items():
        raise InputError(
            f"{path}, line {line}: the role is {role!r}. Write 'calibration', or leave it empty."
        )
    return roles


def _files(path: Path, cells: pd.Series) -> pd.Series:
    files = cells.map(lambda name: name and str(resolve(path.parent, name)))
    for line, file in files.items():
        if file and not (Path(file).is_file() or Path(file).is_symlink()):
            raise InputError(
                f"{path}, line {line}: there is no file {file}. Paths are relative to the table."
            )
    return files
