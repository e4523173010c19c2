"""Excel workbooks, as rows of text."""

import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from actdecode.data import InputError

MAX_UNPACKED = 256 << 20
MAX_CELLS = 20_000_000

Rows = dict[int, list[str]]
"""The cells of each row, by its number from 1."""


def is_workbook(path: Path) -> bool:
    """Say whether a file is a zip archive, as workbooks are. Its name may say otherwise."""
    return zipfile.is_zipfile(path)


def read_sheets(path: Path) -> dict[str, Rows]:
    """Return the filled rows of each visible sheet that has any. A formula gives its saved result."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED:
                raise InputError(f"{path} unpacks to over {MAX_UNPACKED >> 20} MB, the limit for a table.")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            results = openpyxl.load_workbook(file, read_only=True, data_only=True)
            typed = openpyxl.load_workbook(file, read_only=True)
            visible = [sheet for sheet in results.worksheets if sheet.sheet_state == "visible"]
            sheets = {sheet.title: dict(_rows(path, sheet, typed[sheet.title])) for sheet in visible}
    except InputError:
        raise
    except Exception as error:  # a damaged workbook surfaces as any of a dozen errors
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it as .xlsx or CSV."
        ) from error
    return {name: rows for name, rows in sheets.items() if rows}


def _rows(path: Path, results: Any, typed: Any) -> Iterator[tuple[int, list[str]]]:
    for sheet in (results, typed):
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table short.
    count = 0
    for number, (row, entries) in enumerate(zip(results.rows, typed.rows, strict=True), start=1):
        if (count := count + len(row) + 1) > MAX_CELLS:
            raise InputError(f"{path} has more than {MAX_CELLS:,} cells, the limit for a sheet.")
        for cell, entry in zip(row, entries, strict=True):
            if entry.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise InputError(
                    f"{path}, cell {entry.coordinate}: its formula was never calculated. Open the workbook in "
                    "a spreadsheet program, and save it."
                )
        if any(cells := [_text(cell.value) for cell in row]):
            yield number, cells


def _text(value: object) -> str:
    """Return a cell as a spreadsheet shows it, which is to 15 digits."""
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else str(value)


def write_sheet(path: Path, table: pd.DataFrame) -> None:
    """Write a workbook of one sheet. Text stays text, even if it starts like a formula."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        text.data_type = "s"
        return text

    for row in [table.columns, *table.itertuples(index=False)]:
        sheet.append([cell(value) for value in row])
    workbook.save(path)
