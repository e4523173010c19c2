"""Matrices of betas in MATLAB files, one file per subject."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from actdecode.data import Array, InputError, Space, listing, suggest
from actdecode.fmri.betas.labels import read_labels
from actdecode.fmri.betas.regrid import place
from actdecode.fmri.betas.search import files_under, one_each
from actdecode.fmri.betas.stored import Catalogue, Stored, for_subject
from actdecode.fmri.formats import Image, grid_space, reading
from actdecode.store.memory import require_memory
from actdecode.store.settings import Location, Settings

HALVES = ("odd", "even")
Variables = Mapping[str, Any]


class Matrix(Settings):
    """One variable of betas in each MATLAB file."""

    betas: str
    """The variable, with dots for fields, as in `Betas.Odd`: voxels x conditions, its transpose, or
    X x Y x Z x conditions."""
    names: str = ""
    """The variable that names the conditions. Without it, `conditions` names them."""
    run: str = ""
    """The run or half that these betas come from."""


class Matlab(Stored):
    """Matrices of betas in MATLAB files, one file per subject."""

    matlab: Location
    """A `.mat` file, a folder of them, or a pattern with wildcards."""
    matrices: tuple[Matrix, ...] = ()
    """The variables to read. By default, those that the file has condition names for."""
    conditions: Location | None = None
    """A file with one name a line, for matrices that are saved without names. `{subject}` is filled in."""
    grid: Literal["brainvoyager"] | None = None
    """`brainvoyager` if the rows are the 58 x 40 x 46 voxels of BrainVoyager's default Talairach box."""

    def catalogue(self) -> Catalogue:
        """Read the names and shapes of the matrices."""
        found, layouts = Catalogue(), {}
        for path in files_under(self.matlab, ["*.mat"]):
            variables = read_variables(path)
            matrices = self.matrices or discover(variables)
            if not self.matrices and overlap(variables, matrices):
                raise InputError(
                    f"{path} has several matrices for the same conditions: "
                    f"{listing(matrix.betas for matrix in matrices)}. Say which to read, as in "
                    f'matrices = [{{betas = "{matrices[0].betas}", names = "{matrices[0].names}"}}].'
                )
            # A folder may also hold masks and coordinates, but a subject is never passed over in silence.
            if any(matrix.betas in variables for matrix in matrices):
                layouts[path] = [(matrix, self._shape(path, variables, matrix)) for matrix in matrices]
            else:
                found.notes.append(f"{path} was passed over: it has only {listing(variables)}.")
        wanted = (
            "file with the 'matrices'" if self.matrices else "matrix with condition names (set 'matrices')"
        )
        owners = one_each("matlab", self.matlab, list(layouts), wanted)
        for owner in owners:
            mask = self.open_mask(self.mask_files(owner.subject))
            for matrix, (shape, names) in layouts[owner.path]:
                labels = {"stimulus": names} if names else self._listed(owner.subject, matrix)
                image = self._image(owner.path, matrix, shape, len(labels["stimulus"]), mask)
                runs = [owner.run(run or matrix.run) for run in labels.pop("run", [""] * image.rows)]
                found.add(image, range(image.rows), subject=owner.subject, run=runs, **labels)
        masks = {str(file) for owner in owners for file in self.mask_files(owner.subject)}
        found.notes = [note for note in found.notes if not note.startswith(tuple(masks))]
        return found

    def open_mask(self, files: tuple[Path, ...]) -> Space | None:
        """A mask may also be a MATLAB file that holds one array, with a value for each voxel."""
        if not files or files[0].suffix.lower() != ".mat":
            return super().open_mask(files)
        arrays = [value for value in read_variables(files[0]).values() if _is_numeric(value) and value.ndim]
        if len(arrays) != 1 or not np.isin(arrays[0], (0, 1)).all() or not arrays[0].any():
            raise InputError(
                f"{files[0]} must hold one array of zeros and ones, with a value for each voxel."
            )
        space = self._space(files[0], arrays[0].shape, None)[arrays[0].ravel("F") != 0]
        return space[np.argsort(space.index)]

    def _shape(self, path: Path, variables: Variables, matrix: Matrix) -> tuple[tuple[int, ...], list[str]]:
        for name in filter(None, (matrix.betas, matrix.names)):
            if name not in variables:
                raise InputError(f"{path} has no variable {name!r}. {suggest(name, variables)}")
        if not _is_numeric(betas := variables[matrix.betas]) or betas.ndim < 2:
            raise InputError(f"{path}: {matrix.betas!r} is not a matrix of numbers.")
        names = _names(variables[matrix.names]) if matrix.names else []
        if matrix.names and not names:
            raise InputError(f"{path}: {matrix.names!r} is not a list of names. Save it with cellstr().")
        return betas.shape, names

    def _listed(self, subject: str, matrix: Matrix) -> dict[str, list[str]]:
        if self.conditions is None:
            raise InputError(
                f"[responses]: {matrix.betas!r} has no names. Give it 'names', or set 'conditions'."
            )
        labels = read_labels(for_subject(self.conditions, subject))
        return {name: labels[name].tolist() for name in labels}

    def _image(
        self, path: Path, matrix: Matrix, shape: tuple[int, ...], count: int, mask: Space | None
    ) -> Image:
        if (axis := _condition_axis(shape, count)) is None:
            raise InputError(
                f"{path}: {matrix.betas!r} is {' x '.join(map(str, shape))}, but there are {count} names. "
                "Exactly one side of the matrix must have that length."
            )
        space = self._space(path, shape[1:] if axis == 0 else shape[:-1], mask)
        return Image.of([path], count, space, partial(_load, path, matrix.betas, axis))

    def _space(self, path: Path, shape: tuple[int, ...], mask: Space | None) -> Space:
        return place(path, shape, "F", default_box() if self.grid else mask, listed="F")


def default_box() -> Space:
    """Return the centres of the 3 mm voxels of BrainVoyager's default Talairach box, on its own axes."""
    affine = np.array([[0, 0, -3, 68], [-3, 0, 0, 70], [0, -3, 0, 75], [0, 0, 0, 1]], float)
    return grid_space((58, 40, 46), affine, "Talairach")


def read_mat(path: Path, names: Sequence[str] | None = None, skip: Sequence[str] = ()) -> dict[str, Any]:
    """Read a MATLAB file of any version. `skip` names fields that a v7.3 file need not be searched for."""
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


def discover(variables: Variables) -> list[Matrix]:
    """Pair each matrix with the list of names that fits it. Odd and even halves win over their average."""
    lists = {name: names for name, value in variables.items() if (names := _names(value))}
    matrices = []
    for name, value in variables.items():
        fits = [
            n for n in lists if _is_numeric(value) and _condition_axis(value.shape, len(lists[n])) is not None
        ]
        parent, _, leaf = name.rpartition(".")
        kin = [n for n in fits if n.rpartition(".")[2] == leaf] or [
            n for n in fits if n.rpartition(".")[0] == parent
        ]
        if len(options := kin or fits) and all(lists[n] == lists[options[0]] for n in options):
            run = next((word for word in name.lower().split(".") if word in HALVES), "")
            matrices.append(Matrix(betas=name, names=options[0], run=run))
    return [matrix for matrix in matrices if matrix.run] or matrices


def overlap(variables: Variables, matrices: Sequence[Matrix]) -> bool:
    """Say whether two discovered matrices cover the same conditions, as betas and their t values do."""
    claims = [(matrix.run, name) for matrix in matrices for name in set(_names(variables[matrix.names]))]
    return len(set(claims)) < len(claims)


def _condition_axis(shape: tuple[int, ...], count: int) -> int | None:
    if len(shape) == 2:
        return shape.index(count) if shape.count(count) == 1 else None
    return len(shape) - 1 if len(shape) > 2 and shape[-1] == count else None


def _load(path: Path, name: str, axis: int) -> Array:
    betas = np.moveaxis(read_variables(path)[name], axis, -1)
    return betas.reshape(-1, betas.shape[-1], order="F").T


def _is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def _names(value: Any) -> list[str]:
    """Return a cell array of text or a char matrix as names, and anything else as no names."""
    is_list = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim == 1)
    if is_list and all(isinstance(name, str) for name in value):
        return [name.strip() for name in value]
    return []
