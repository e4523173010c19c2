"""Tables as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, listing
from actdecode.store.atomic import replacing, require_suffix
from actdecode.store.spreadsheets import Rows, is_workbook, read_sheets, write_sheet

TABLES = (".csv", ".tsv", ".txt", ".xlsx")
"""The suffixes of tables that can be read."""
MAX_BYTES = 256 << 20
HEADER_WITHIN = 30
SEPARATORS = "\t,;|"
MISSING = ("", "n/a", "nan", "#n/a")
BLANKS = (*MISSING, "na", "null")
"""What programs write for no value. The last two can also be names."""
GROUPED = r"-?[1-9]\d{0,2}[.,]\d{3}"
FORMULA = r"^(?='*[=+\-@\t\r])"

Header = tuple[str, int, list[str]]
"""A line that may be the header: its separator or its sheet, its number, and its cells."""


def read_text(path: Path) -> str:
    """Return the text of a file that a person typed or a spreadsheet saved."""
    if not path.is_file():
        raise InputError(
            f"{path} is a folder. Name a file." if path.is_dir() else f"{path}: there is no such file."
        )
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MB, the limit for a table or settings.")
    readings = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # Left to itself, the library may rank valid UTF-8 below its garbled reading as cp1252.
    text = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if text is None:
        raise InputError(f"{path} is not text. Save it as UTF-8; from a spreadsheet, choose 'CSV UTF-8'.")
    return unicodedata.normalize("NFC", str(text))


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """Read a delimited table or an ``.xlsx`` workbook as stripped text.

    The header is the first line that names every required column, under whichever separator does so. Lines
    above it, empty rows and repeats of the header are passed over.

    Parameters
    ----------
    required, optional
        Columns, in lower case. Optional ones that are absent come back empty.

    Returns
    -------
    Every column, with its name in lower case and with underscores for spaces. The index is line numbers.
    """
    rows, start = _sheet_rows(path, required) if is_workbook(path) else _text_rows(path, required)
    header = [_column(cell) for cell in rows[start]]
    if repeated := sorted(name for name, count in Counter(header).items() if name and count > 1):
        raise InputError(f"{path}, line {start}: the header repeats {listing(repeated)}. Keep one of each.")
    body = {
        line: (row + [""] * len(header))[: len(header)]
        for line, row in rows.items()
        if line > start and any(row) and row != rows[start]
    }
    table = pd.DataFrame(list(body.values()), list(body), header, dtype=str)
    table = table.loc[:, table.columns != ""]
    return table.assign(**{name: "" for name in optional if name not in table})


def read_lines(path: Path) -> list[str]:
    """Return the stripped lines of a text file, or the rows of a workbook with tabs between their cells."""
    if not is_workbook(path):
        return [line.strip() for line in read_text(path).rstrip().splitlines()]
    sheets = read_sheets(path).values()
    return ["\t".join(map(_cell, row)).strip() for rows in sheets for row in rows.values()]


def _text_rows(path: Path, required: Sequence[str]) -> tuple[Rows, int]:
    """Return the rows of a delimited file, and the line of its header."""
    text = read_text(path)
    separator, start = _find_header(path, _text_headers(text), required)
    if separator == " ":
        text = "\n".join(line.strip().replace("\t", " ") for line in text.splitlines())
    reader = csv.reader(
        io.StringIO(text + "\n\n", newline=""), delimiter=separator, skipinitialspace=separator != "\t"
    )
    try:
        rows = {reader.line_num: [_cell(cell) for cell in row] for row in reader}  # noqa: B035
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Is a quote left open?") from error
    if rows[reader.line_num]:  # An open quote has swallowed every row after it, and the added empty line.
        line = max([0, *rows][:-1]) + 1
        raise InputError(f"{path}, line {line}: a quote is never closed. Close it, or remove it.")
    start = min(line for line in rows if line >= start)  # a row is known by its last line
    width = len(rows[start])
    for line, row in rows.items():
        if line > start and separator == " " and len(row) not in (0, width):
            raise InputError(
                f"{path}, line {line} has {len(row)} cells, but the header has {width}. Its columns are "
                "separated by spaces, so it is unclear which cell is which. Separate them by tabs."
            )
        if line > start and any(row[width:]):
            raise InputError(
                f"{path}, line {line} has more cells than the header. Quote text that holds {separator!r}."
            )
    return rows, start


def _text_headers(text: str) -> Iterator[Header]:
    """Yield each way to read one of the first lines as a header. Spaces separate only if nothing else does."""
    lines = list(enumerate(islice(io.StringIO(text, newline=""), HEADER_WITHIN), start=1))
    for number, line in lines:
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            yield separator, number, line.split(separator)
    for number, line in lines:
        if not set(SEPARATORS) & set(line.strip()):
            yield " ", number, line.split()
    for separator in SEPARATORS:  # a quoted heading may be wrapped onto several lines
        reader = csv.reader((line for _, line in lines), delimiter=separator)
        with suppress(csv.Error):
            for cells in reader:
                yield separator, reader.line_num, cells


def _sheet_rows(path: Path, required: Sequence[str]) -> tuple[Rows, int]:
    """Return the rows of the one sheet that has the required columns, and the line of its header."""
    sheets = read_sheets(path)
    headers = [
        (sheet, line, cells)
        for sheet, rows in sheets.items()
        for line, cells in islice(rows.items(), HEADER_WITHIN)
    ]
    sheet, start = _find_header(path, headers, required)
    fitting = dict.fromkeys(name for name, _, cells in headers if set(required) <= set(map(_column, cells)))
    if len(fitting) > 1:
        raise InputError(
            f"{path} has several sheets that could be the table: {listing(fitting)}. Join them into one, or "
            "hide the others."
        )
    return {line: [_cell(cell) for cell in row] for line, row in sheets[sheet].items()}, start


def _cell(cell: str) -> str:
    """Undo the two ways of keeping text from a spreadsheet's formulas: ``="007"`` and `write_table`'s."""
    cell = unicodedata.normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " ").strip().strip("\0")
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell[1:] if cell.startswith("'") and re.match(FORMULA, cell) else cell


def _column(cell: str) -> str:
    return re.sub(r"\s+", "_", cell.strip().casefold())


def _find_header(path: Path, headers: Iterable[Header], required: Sequence[str]) -> tuple[str, int]:
    """Return the separator or sheet, and the line number, of the first header with the required columns."""
    nearest: list[str] = []
    for way, number, cells in headers:
        names = [_column(cell.strip().strip('"')) for cell in cells]
        if any(names) and set(required) <= set(names):
            return way, number
        nearest = max(nearest, names, key=lambda cells: (len(set(required) & set(cells)), len(cells)))
    if not any(nearest):
        raise InputError(f"{path} is empty. It needs a header with the columns {listing(required)}.")
    missing = [name for name in required if name not in nearest]
    raise InputError(
        f"{path} has no column {listing(missing)}. The nearest thing to a header has {listing(nearest, 10)}."
    )


def require_filled(path: Path, table: pd.DataFrame, *columns: str) -> None:
    """Refuse a table from `read_table` that has no rows, or an empty cell in one of the columns."""
    if table.empty:
        raise InputError(f"{path} has a header but no rows.")
    for column in columns:
        if len(empty := table.index[table[column] == ""]):
            raise InputError(f"{path}, line {empty[0]}: {column!r} is empty. Fill it in, or remove the row.")


def blanked(cells: pd.Series, blanks: Sequence[str] = BLANKS) -> pd.Series:
    """Return a column from `read_table` with every way of writing no value made empty."""
    return cells.mask(cells.str.casefold().isin(blanks), "")


def numbers(path: Path, table: pd.DataFrame, column: str) -> Array:
    """Return a column from `read_table` as floats, with NaN for blanks. A comma is a decimal mark."""
    _require_one_decimal_mark(path, table, column)
    cells = table[column].str.normalize("NFKC").str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    blank = cells.str.casefold().isin(BLANKS)
    values = pd.to_numeric(cells.mask(blank), errors="coerce").to_numpy(float)
    if len(bad := table.index[~blank.to_numpy() & ~np.isfinite(values)]):
        raise InputError(f"{path}, line {bad[0]}: {column!r} is {table[column][bad[0]]!r}, not a number.")
    return values


def _require_one_decimal_mark(path: Path, table: pd.DataFrame, column: str) -> None:
    """Refuse ``1,204`` or ``1.204`` where the rest of the table suggests that it may be over a thousand."""
    cells = table[column]
    if not (comma := cells.str.contains(",")).any():
        return
    grouped, point = cells.str.fullmatch(GROUPED), cells.str.contains(".", regex=False)
    decimal = any(
        (other.str.fullmatch(r"-?\d+,\d+") & ~other.str.fullmatch(GROUPED)).any()
        for _, other in table.items()
    )
    if decimal:
        unclear = grouped & point & ~(point & ~grouped).any()
    else:
        unclear = grouped & comma & (~comma & cells.str.contains(r"\d")).any()
    if len(lines := table.index[unclear]):
        raise InputError(
            f"{path}, line {lines[0]}: {column!r} is {cells[lines[0]]!r}, where the mark may separate either "
            "thousands or decimals. Save the table with decimal points and no thousands separators."
        )


def whole_numbers(path: Path, table: pd.DataFrame, column: str) -> Array:
    """Return a column from `read_table` as integers from 0, with -1 for blanks. ``1,000`` is ambiguous."""
    cells = table[column]
    blank = cells.str.casefold().isin(BLANKS)
    digits = cells.str.extract(r"^\+?(\d{1,15})(?:[.,]0{1,2})?$")[0]
    if len(bad := table.index[digits.isna() & ~blank]):
        raise InputError(
            f"{path}, line {bad[0]}: {column!r} is {cells[bad[0]]!r}. "
            "Write a whole number from 0, in digits only."
        )
    return digits.fillna("-1").to_numpy().astype(int)


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a table in the format that its name says, one of `WRITERS`. With no suffix, it is a TSV."""
    require_suffix(path, list(WRITERS), "a table")
    with replacing(path) as draft:
        WRITERS[path.suffix.lower() or ".tsv"](draft, table)


def _write_delimited(path: Path, table: pd.DataFrame, separator: str) -> None:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    text = table.select_dtypes(exclude=["number", "bool"]).columns
    safe = table.assign(
        **{name: table[name].astype(str).str.replace(FORMULA, "'", regex=True) for name in text}
    )
    safe.columns = pd.Index([re.sub(FORMULA, "'", str(name)) for name in safe.columns])
    safe.to_csv(path, sep=separator, index=False, float_format="%.6g", lineterminator="\n")


WRITERS: dict[str, Callable[[Path, pd.DataFrame], object]] = {
    ".tsv": partial(_write_delimited, separator="\t"),
    ".txt": partial(_write_delimited, separator="\t"),
    ".csv": partial(_write_delimited, separator=","),
    ".xlsx": write_sheet,
    ".json": lambda path, table: table.to_json(path, orient="records", indent=1),
}
