"""Lists of names: one for each row of an image, or for each column of a design."""

import re
from pathlib import Path

import pandas as pd

from actdecode.data import InputError
from actdecode.store.tables import SEPARATORS, read_lines, read_table, require_filled

RUINED = r"^#(?:NAME\?|REF!|VALUE!|N/A|DIV/0!|NUM!|#+)$|^\d(?:[.,]\d+)?E\+\d\d$"


def read_labels(path: Path) -> pd.DataFrame:
    """Read one name a line, or a table with ``stimulus`` and perhaps ``action`` and ``run``."""
    lines = read_lines(path)
    if any(
        re.search(rf'(^|[{SEPARATORS}])[ "]*stimulus[ "]*($|[{SEPARATORS}])', line, re.I) for line in lines
    ):
        table = read_table(path, ["stimulus"], ["action", "run"])
    else:
        names = [line.strip('"') for line in lines]
        table = pd.DataFrame(
            {"stimulus": names, "action": "", "run": ""}, range(1, len(names) + 1), dtype=str
        )
    if table.empty:
        raise InputError(f"{path} holds no names. Write one on each line.")
    require_names(path, table, "stimulus")
    return table[["stimulus", "action", "run"]]


def require_names(path: Path, table: pd.DataFrame, *columns: str) -> None:
    """Refuse names that are empty, or that a spreadsheet has ruined beyond repair."""
    require_filled(path, table, *columns)
    for column in table.columns.intersection([*columns, "action", "run", "set"]):
        if len(ruined := table[column][table[column].str.contains(RUINED)]):
            raise InputError(
                f"{path}, line {ruined.index[0]}: {column!r} is {ruined.iloc[0]!r}, which is what a "
                "spreadsheet leaves of a name that it took for a number or a formula. Format the column as "
                "text, and enter the name again."
            )
