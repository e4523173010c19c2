"""Matrices of betas in MATLAB files, one file per subject."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from actdecode.data import Array, InputError, Space, listing, suggest
from actdecode.fmri.betas.catalogue import Catalogue
from actdecode.fmri.betas.labels import read_labels
from actdecode.fmri.betas.matfiles import (
    Matrix,
    Variables,
    condition_axis,
    discover,
    is_cell_array,
    is_numeric,
    names_in,
    overlap,
    read_variables,
    split_cells,
)
from actdecode.fmri.betas.regrid import place
from actdecode.fmri.betas.search import Found, files_under, one_each
from actdecode.fmri.betas.stored import Stored, for_subject
from actdecode.fmri.formats import Image, grid_space
from actdecode.store.settings import Location


class Block(NamedTuple):
    """One matrix of a file, or one cell of it: its shape, and the labels that the file has for its responses."""

    matrix: Matrix
    cell: int | None
    shape: tuple[int, ...]
    labels: dict[str, Any]


class Matlab(Stored):
    """Matrices of betas in MATLAB files: one file per subject, or one cell per subject."""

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
                layouts[path] = [list(_blocks(path, variables, matrix)) for matrix in matrices]
            else:
                found.notes.append(f"{path} was passed over: it has only {listing(variables)}.")
        wanted = (
            "file with the 'matrices'" if self.matrices else "matrix with condition names (set 'matrices')"
        )
        owners = one_each("matlab", self.matlab, list(layouts), wanted)
        read = lru_cache(1)(read_variables)  # The cells of one file are read in turn.
        for owner in owners:
            for blocks in layouts[owner.path]:
                self._add(found, owner, blocks, len(owners) == 1, read)
        subjects = {sample["subject"] for sample in found.samples}
        masks = {str(file) for subject in subjects for file in self.mask_files(subject)}
        found.notes = [note for note in found.notes if not note.startswith(tuple(masks))]
        return found

    def open_mask(self, files: tuple[Path, ...]) -> Space | None:
        """A mask may also be a MATLAB file that holds one array, with a value for each voxel."""
        if not files or files[0].suffix.lower() != ".mat":
            return super().open_mask(files)
        arrays = [value for value in read_variables(files[0]).values() if is_numeric(value) and value.ndim]
        if len(arrays) != 1 or not np.isin(arrays[0], (0, 1)).all() or not arrays[0].any():
            raise InputError(
                f"{files[0]} must hold one array of zeros and ones, with a value for each voxel."
            )
        space = self._space(files[0], arrays[0].shape, None)[arrays[0].ravel("F") != 0]
        return space[np.argsort(space.index)]

    def _add(
        self,
        found: Catalogue,
        owner: Found,
        blocks: list[Block],
        alone: bool,
        read: Callable[[Path], Variables],
    ) -> None:
        """Add one matrix of a file, which is `alone` if there are no other files."""
        matrix, voxels = blocks[0].matrix, set()
        for block in blocks:
            whose = _cell_owner(owner, block, alone)
            labels = self._labels(block, whose.subject)
            count = len(labels["stimulus"])
            if (axis := condition_axis(block.shape, count)) is None:
                raise InputError(
                    f"{owner.path}: {matrix.betas!r} is {' x '.join(map(str, block.shape))}, but there are "
                    f"{count} names. Exactly one side of the matrix must have that length."
                )
            shape = block.shape[1:] if axis == 0 else block.shape[:-1]
            space = self._space(owner.path, shape, self.open_mask(self.mask_files(whose.subject)))
            image = Image.of([owner.path], count, space, partial(_load, read, owner.path, block, axis))
            labels["run"] = [whose.run(run or matrix.run) for run in labels.get("run", [""] * count)]
            found.add(image, range(count), **whose.labels() | labels)
            voxels.add(shape)
        if len(blocks) > 1 and len(voxels) == 1 and matrix.cells is None:
            raise InputError(
                f"{owner.path}: {matrix.betas!r} has {len(blocks)} cells, which could be subjects or runs. Say "
                f'which: matrices = [{{betas = "{matrix.betas}", names = "{matrix.names}", cells = "subject"}}].'
            )

    def _labels(self, block: Block, subject: str) -> dict[str, Any]:
        labels = dict(block.labels)
        if "stimulus" not in labels:
            if self.conditions is None:
                raise InputError(
                    f"[responses]: {block.matrix.betas!r} has no names. Give it 'names', or set 'conditions'."
                )
            listed = read_labels(for_subject(self.conditions, subject), block.shape[0], block.shape[-1])
            labels = {name: listed[name].tolist() for name in listed.columns} | labels
        if len({len(values) for values in labels.values()}) > 1:
            raise InputError(f"[responses]: the labels of {block.matrix.betas!r} differ in their lengths.")
        return labels

    def _space(self, path: Path, shape: tuple[int, ...], mask: Space | None) -> Space:
        return place(path, shape, "F", default_box() if self.grid else mask, listed="F")


def default_box() -> Space:
    """Return the centres of the 3 mm voxels of BrainVoyager's default Talairach box, on its own axes."""
    affine = np.array([[0, 0, -3, 68], [-3, 0, 0, 70], [0, -3, 0, 75], [0, 0, 0, 1]], float)
    return grid_space((58, 40, 46), affine, "Talairach")


def _blocks(path: Path, variables: Variables, matrix: Matrix) -> Iterator[Block]:
    for name in matrix.variables:
        if name not in variables:
            raise InputError(f"{path} has no variable {name!r}. {suggest(name, variables)}")
    in_cells = is_cell_array(variables[matrix.betas])
    for number, cell in enumerate(split_cells(variables, matrix.betas)):
        if not is_numeric(betas := cell[matrix.betas]) or betas.ndim < 2:
            raise InputError(f"{path}: {matrix.betas!r} is not a matrix of numbers.")
        named = {"stimulus": matrix.names, "run": matrix.runs, "onset": matrix.onsets}
        labels: dict[str, Any] = {label: names_in(cell[name]) for label, name in named.items() if name}
        for label, values in labels.items():
            if not values or (label != "onset" and "nan" in values):
                raise InputError(
                    f"{path}: {named[label]!r} is not a full list of names or numbers. Save text with cellstr()."
                )
        yield Block(matrix, number if in_cells else None, betas.shape, labels)


def _cell_owner(owner: Found, block: Block, alone: bool) -> Found:
    """Return the subject and run that a cell stands for, counted from 1 as in MATLAB."""
    if block.cell is None:
        return owner
    if block.matrix.cells == "run":
        return owner._replace(scan=owner.run(block.cell + 1))
    return owner._replace(subject=f"{'sub' if alone else owner.subject}-{block.cell + 1}")


def _load(read: Callable[[Path], Variables], path: Path, block: Block, axis: int) -> Array:
    """Return (responses, voxels) values, with the voxels in MATLAB's column-major order."""
    stored = read(path)[block.matrix.betas]
    betas = np.moveaxis(stored if block.cell is None else stored[block.cell], axis, -1)
    return betas.reshape(-1, betas.shape[-1], order="F").T
