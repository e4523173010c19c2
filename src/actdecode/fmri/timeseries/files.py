"""Opening a time series that is not an image: a MATLAB matrix, or a table of numbers."""

import io
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Space, listing, suggest
from actdecode.fmri.betas.matlab import read_variables
from actdecode.fmri.betas.regrid import place
from actdecode.fmri.formats import Image, bare_space, open_image, reading
from actdecode.store.tables import BLANKS, TABLES, read_lines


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
    if variable not in shapes if variable else not any(min(shape) > 1 for shape in shapes.values()):
        values = read_variables(path)  # fields of structures are not listed without it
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
    lines = [line for line in read_lines(path) if line and not line.startswith("#")]
    with reading(path, "a table of numbers"):
        separator = next((mark for mark in "\t;," if mark in lines[-1]), r"\s+")
        text = "\n".join(lines) if separator == "," else "\n".join(lines).replace(",", ".")
        read = partial(pd.read_csv, sep=separator, na_values=BLANKS)
        first = read(io.StringIO(text), header=None, nrows=1).iloc[0]
        cells = pd.to_numeric(first, errors="coerce")
        counts_columns = (
            len(cells.dropna()) > 1 and (cells.dropna().diff().dropna() == 1).all() and cells.min() <= 1
        )
        has_header = (cells.isna() & first.notna()).any() or counts_columns
        table = read(io.StringIO(text), header=0 if has_header else None)
        return table.iloc[:, int(has_header and pd.isna(first.iloc[0])) :].to_numpy(np.float32)
