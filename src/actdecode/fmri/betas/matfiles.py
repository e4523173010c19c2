"""MATLAB files: their variables, and which of them are betas and labels."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from actdecode.data import InputError
from actdecode.data.loading import reading
from actdecode.store.memory import require_memory
from actdecode.store.settings import Settings

HALVES = ("odd", "even")
VECTORS = {"names": "cond|label|target|stim|class|categ", "runs": "run|part|chunk|sess", "onsets": "onset"}
"""What the names of numeric vectors usually hold, for each setting that can name one."""
Variables = Mapping[str, Any]


class Matrix(Settings):
    """One variable of betas in each MATLAB file."""

    betas: str
    """The variable, with dots for fields, as in `Betas.Odd`: voxels x conditions, its transpose, or
    X x Y x Z x conditions. It may be a cell array of those."""
    names: str = ""
    """The variable that names or numbers the conditions. Without it, `conditions` names them."""
    run: str = ""
    """The run or half that these betas come from."""
    runs: str = ""
    """In place of `run`: the variable that gives the run of each response."""
    onsets: str = ""
    """The variable that gives each response's onset, in seconds from the start of its run."""
    cells: Literal["subject", "run"] | None = None
    """What each cell is, if `betas` is a cell array. Needed unless the cells differ in their voxels."""

    @property
    def variables(self) -> list[str]:
        """The variables that it names."""
        return list(filter(None, (self.betas, self.names, self.runs, self.onsets)))


def read_mat(path: Path, names: Sequence[str] | None = None, skip: Sequence[str] = ()) -> dict[str, Any]:
    """Read some or all variables of a MATLAB file of any version.

    Parameters
    ----------
    skip
        Fields that a v7.3 file need not be searched for.
    """
    import pymatreader

    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    with reading(path, "a MATLAB file"), warnings.catch_warnings(action="ignore"):
        if names is None:
            require_memory(
                3 * path.stat().st_size, f"Reading {path}", "Save the betas in a file of their own."
            )
        return pymatreader.read_mat(path, names, skip)


def read_variables(path: Path) -> dict[str, Any]:
    """Return a MATLAB file's values by their full names, such as ``Betas.Odd``."""

    def flatten(prefix: str, fields: Variables) -> Iterator[tuple[str, Any]]:
        for name, value in sorted(fields.items()):
            if isinstance(value, dict):
                yield from flatten(f"{prefix}{name}.", value)
            elif not name.startswith("__"):
                yield prefix + name, value

    return dict(flatten("", read_mat(path)))


def split_cells(variables: Variables, betas: str) -> list[Variables]:
    """Return the variables as each cell of `betas` sees them: a cell array like it gives its own cell."""
    if not is_cell_array(variables[betas]):
        return [variables]
    count = len(variables[betas])
    alike = [name for name, value in variables.items() if is_cell_array(value) and len(value) == count]
    return [{**variables, **{name: variables[name][n] for name in alike}} for n in range(count)]


def discover(variables: Variables) -> list[Matrix]:
    """Pair each matrix with the labels that fit it. Odd and even halves win over their average."""
    found = (_paired(name, split_cells(variables, name)[0]) for name in variables)
    matrices = [matrix for matrix in found if matrix]
    return [matrix for matrix in matrices if matrix.run] or matrices


def _paired(betas: str, variables: Variables) -> Matrix | None:
    """Return a matrix with the one list of names that fits it, or that lies nearest to it among several."""
    if not is_numeric(variables[betas]) or variables[betas].ndim < 2:
        return None
    vectors = [name for name, value in variables.items() if _is_vector(value)]
    fitting = [
        name for name in vectors if condition_axis(variables[betas].shape, len(variables[name])) is not None
    ]
    numeric = {
        setting: [name for name in fitting if re.search(words, name.rpartition(".")[2], re.IGNORECASE)]
        for setting, words in VECTORS.items()
    }
    text = [name for name in fitting if isinstance(variables[name][0], str)]
    codes = [name for name in numeric["names"] if name not in numeric["onsets"]]
    options = _nearest(betas, text or codes)
    if len({tuple(names_in(variables[name])) for name in options}) != 1:
        return None
    count = len(variables[options[0]])
    chosen = {}
    for setting in ("runs", "onsets"):
        near = _nearest(betas, [name for name in numeric[setting] if len(variables[name]) == count])
        if len(near) == 1:
            chosen[setting] = near[0]
    run = next((word for word in betas.lower().split(".") if word in HALVES), "")
    return Matrix.model_validate({"betas": betas, "names": options[0], "run": run} | chosen)


def _nearest(betas: str, names: list[str]) -> list[str]:
    """Prefer the variables with the same field as `betas`, and then those in the same struct."""
    struct, _, field = betas.rpartition(".")
    same_field = [name for name in names if name.rpartition(".")[2] == field]
    return same_field or [name for name in names if name.rpartition(".")[0] == struct] or names


def overlap(variables: Variables, matrices: Sequence[Matrix]) -> bool:
    """Say whether two discovered matrices cover the same conditions, as betas and their t values do."""
    claims = [
        (matrix.run, name)
        for matrix in matrices
        for name in set(names_in(split_cells(variables, matrix.betas)[0][matrix.names]))
    ]
    return len(set(claims)) < len(claims)


def condition_axis(shape: tuple[int, ...], count: int) -> int | None:
    """Return the one axis of a matrix or a stack of volumes that can hold `count` responses, if there is one."""
    if len(shape) == 2:
        return shape.index(count) if shape.count(count) == 1 else None
    return len(shape) - 1 if len(shape) > 2 and shape[-1] == count else None


def is_numeric(value: object) -> bool:
    """Say whether a variable is an array of real numbers."""
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def is_cell_array(value: object) -> bool:
    """Say whether a variable is a cell array of arrays or of lists, or a field of an array of structs."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(cell, list) or np.ndim(cell) for cell in value)
    )


def names_in(value: Any) -> list[str]:
    """Return a cell array of text, a char matrix or a vector of numbers as names, and anything else as none."""
    if not _is_vector(value):
        return []
    return [item.strip() if isinstance(item, str) else f"{item:.15g}" for item in value]


def _is_vector(value: Any) -> bool:
    if not (isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim == 1)) or not len(value):
        return False
    return is_numeric(value) or all(isinstance(item, str | int | float) for item in value)
