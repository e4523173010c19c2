"""Opening a time series that is not an image: a MATLAB matrix, or a table of numbers."""

import io
import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Space, listing, suggest
from actdecode.data.loading import reading
from actdecode.fmri.betas.matfiles import read_variables
from actdecode.fmri.betas.regrid import place
from actdecode.fmri.formats import Image, bare_space, open_image
from actdecode.store.spreadsheets import Rows, is_workbook, read_sheets
from actdecode.store.tables import BLANKS, TABLES, read_text


def is_matlab(path: Path) -> bool:
    """Say whether a file is named as MATLAB's are."""
    return path.suffix.lower() == ".mat"


def open_series(paths: Sequence[Path], transposed: bool) -> Image:
    """Open an image, an array or a table as volumes x voxels. The last two may be `transposed` on disk."""
    path = paths[0]
    if path.suffix.lower() in (*TABLES, ".1d"):
        rows, columns = _read_numbers(path).shape
        image = Image.of(paths, rows, bare_space(columns), partial(_read_numbers, path))
    else:
        image = open_image(paths)
    if transposed and image.space.kind == "array":
        return Image.of(paths, len(image.space), bare_space(image.rows), partial(_transposed, image))
    return image


def find_matrix(path: Path, variable: str | None) -> tuple[str, tuple[int, ...]]:
    """Return the name and the shape of the series in a MATLAB file: `variable`, or its only matrix."""
    shapes = _shapes(path)
    is_listed = variable in shapes if variable else any(min(shape) > 1 for shape in shapes.values())
    if not is_listed:  # It may be a field of a struct, which shows only when the file is read.
        values = read_variables(path)
        shapes = {name: value.shape for name, value in values.items() if getattr(value, "ndim", 0) > 1}
    if variable:
        if variable not in shapes:
            raise InputError(f"{path} has no matrix {variable!r}. {suggest(variable, shapes)}")
        return variable, shapes[variable]
    matrices = [name for name, shape in shapes.items() if min(shape) > 1]
    if len(matrices) != 1:
        found = f"the matrices {listing(matrices)}" if matrices else "no matrix"
        raise InputError(f"{path} has {found}. Name the time series as 'variable' under [responses].")
    return matrices[0], shapes[matrices[0]]


def open_matlab(path: Path, name: str, shape: tuple[int, ...], transposed: bool, mask: Space | None) -> Image:
    """Open a MATLAB matrix as volumes x voxels. Its voxels are those of the mask, in MATLAB's column-major order."""
    axis = len(shape) - 1 if transposed or len(shape) > 2 else 0
    space = place(path, shape[:axis] + shape[axis + 1 :], "F", mask, listed="F")
    return Image.of([path], shape[axis], space, partial(_read_matrix, path, name, axis))


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Return the shapes of a MATLAB file's numeric variables, without their values."""
    import h5py
    from scipy.io import whosmat

    with reading(path, "a MATLAB file"):
        if not h5py.is_hdf5(path):
            others = ("struct", "cell", "char", "logical", "object")
            return {name: shape for name, shape, kind in whosmat(path) if kind not in others}
        with h5py.File(path) as file:
            arrays = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
            return {name: item.shape[::-1] for name, item in arrays.items() if item.dtype.kind in "iuf"}


def _read_matrix(path: Path, name: str, axis: int) -> Array:
    matrix = np.moveaxis(read_variables(path)[name], axis, -1)
    return matrix.reshape(math.prod(matrix.shape[:-1]), -1, order="F").T


def _transposed(image: Image) -> Array:
    return image.read().T


def _read_numbers(path: Path) -> Array:
    """Read a table of numbers. It may have a header, and then a first column of row names under a blank."""
    lines = _lines(path)
    with reading(path, "a table of numbers"):
        separator = next((mark for mark in "\t;," if mark in lines[-1]), r"\s+")
        if separator != ",":
            lines = [line.replace(",", ".") for line in lines]
        read = partial(pd.read_csv, sep=separator, na_values=BLANKS, skipinitialspace=True)
        first = read(io.StringIO(lines[0]), header=None).iloc[0]
        has_header = _is_header(first)
        has_row_names = has_header and pd.isna(first.iloc[0])
        if has_header and all(line.endswith(separator) for line in lines[1:]):
            # pandas would take the surplus cell to mean that the first column holds row names.
            lines = [line.removesuffix(separator) for line in lines]
        table = read(io.StringIO("\n".join(lines)), header=0 if has_header else None)
        return table.iloc[:, int(has_row_names) :].to_numpy(np.float32)


def _lines(path: Path) -> list[str]:
    """Return a table's lines without comments. Blank cells stay, since each stands for a voxel or a volume."""
    if is_workbook(path):
        lines = [line for rows in read_sheets(path).values() for line in _sheet_lines(rows)]
    else:
        lines = [line.strip(" ") for line in read_text(path).splitlines()]
    lines = [line for line in lines if line and not line.lstrip().startswith("#")]
    while lines and lines[-1].isspace():
        lines.pop()
    # Some programs put a tab before or after every line.
    while lines and all(line.startswith("\t") for line in lines):
        lines = [line[1:] for line in lines]
    while lines and all(line.endswith("\t") for line in lines):
        lines = [line[:-1] for line in lines]
    return lines


def _sheet_lines(rows: Rows) -> Iterator[str]:
    """Yield a sheet's rows, from its first filled one to its last, with tabs between equally many cells."""
    width = max(map(len, rows.values()))
    for number in range(min(rows), max(rows) + 1):
        cells = rows.get(number, [])
        yield "\t".join(cells + [""] * (width - len(cells)))


def _is_header(cells: pd.Series) -> bool:
    """Say whether a first row names the columns: it holds text, or it counts up from 0 or 1."""
    values = pd.to_numeric(cells, errors="coerce").dropna()
    has_text = len(values) < cells.count()
    counts_up = len(values) > 1 and (np.diff(values) == 1).all() and values.min() <= 1
    return bool(has_text or counts_up)
