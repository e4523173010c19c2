"""Responses that a table lists, one row each."""

from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, suggest
from actdecode.fmri.betas.catalogue import IMAGE, LABELS, ROW, Catalogue
from actdecode.fmri.betas.labels import further_columns, read_labels, require_names, tidy_labels
from actdecode.fmri.betas.stored import Stored
from actdecode.fmri.formats import Image, open_image, pair_hemispheres
from actdecode.store.settings import Existing, resolve
from actdecode.store.tables import MISSING, blanked, read_table, require_filled, whole_numbers

COLUMNS = ["subject", "stimulus", "index", "run", "action", "labels"]
LINE = "Line"


class Table(Stored):
    """Responses in NIfTI, CIFTI, GIFTI, AFNI, MGZ or `.npy` files, listed in a table."""

    table: Existing
    """A table with the columns `subject`, `file` and a label such as `stimulus` or `action`, and perhaps `index`
    (the volume or row, from 0), `run`, `onset` and any others. In place of labels and `index`, `labels` may name
    a file that labels every volume."""

    def catalogue(self) -> Catalogue:
        """Open the headers and label their rows."""
        table = self._rows()
        groups = pair_hemispheres(map(Path, table["file"].unique()))
        images = [open_image(files) for files in groups]
        owner = {str(file): number for number, files in enumerate(groups) for file in files}
        table[IMAGE] = table["file"].map(owner)

        listed = table["labels"] != ""
        expanded = [self._expand(images[row[IMAGE]], row) for _, row in table[listed].iterrows()]
        table = pd.concat([table[~listed], *expanded]).sort_values(LINE, kind="stable", ignore_index=True)
        table[ROW] = self._indices(table, images)
        self._check_runs(table)
        same = [IMAGE, ROW, *LABELS]
        sides = np.array([len(files) for files in groups])[table[IMAGE]]
        if len(odd := table[table.groupby(same)[LINE].transform("size") != sides]):
            raise InputError(
                f"{self.table}, line {odd[LINE].iloc[0]} has no twin for the other hemisphere. List both "
                "files of each response, with the same labels and index."
            )
        samples = table.drop_duplicates(same).drop(columns=["file", "index", "labels", LINE])
        return Catalogue(images, samples.to_dict("records"))

    def _labelled(self) -> pd.DataFrame:
        """Read the table, and check its labels."""
        path = self.table
        table = tidy_labels(path, read_table(path, ["subject", "file"], COLUMNS))
        require_names(path, table, "subject", "file")
        single = table[table["labels"] == ""]
        others = [*further_columns(table), *table.columns.intersection(["task"])]
        if len(single) and not single[["stimulus", *others]].any(axis=None):
            raise InputError(
                f"{path} names no stimuli. Give it a column 'stimulus' or 'action', and fill it in."
            )
        return table

    def _check_runs(self, table: pd.DataFrame) -> None:
        """A response with no run among those with one would be held out apart from its own run."""
        has_runs = (table["run"] != "").groupby(table["subject"]).transform("any")
        if has_runs.any():
            require_filled(self.table, table[has_runs].set_index(LINE), "run")

    def _rows(self) -> pd.DataFrame:
        """Return the table with whole-number indices and full paths."""
        path, table = self.table, self._labelled()
        files = {name: self._locate(name, line) for line, name in table["file"].drop_duplicates().items()}
        index = whole_numbers(path, table, "index")
        return table.assign(file=table["file"].map(files), index=index, **{LINE: table.index})

    def _locate(self, name: str, line: object) -> str:
        file = resolve(self.table.parent, name)
        if not file.is_file():
            others = [other.name for other in file.parent.iterdir()] if file.parent.is_dir() else []
            hint = suggest(file.name, others) if others else "Paths are relative to the table."
            raise InputError(f"{self.table}, line {line}: there is no file {file}. {hint}")
        return str(file.parent.resolve() / file.name)

    def _indices(self, table: pd.DataFrame, images: list[Image]) -> Array:
        """Return each response's row in its image. An image with one volume needs no index."""
        rows = np.array([image.rows for image in images])[table[IMAGE]]
        index = np.where(rows == 1, table["index"].clip(lower=0), table["index"])
        lines, owner = table[LINE].to_numpy(), table[IMAGE].to_numpy()
        for n in np.flatnonzero((index < 0) | (index >= rows)):
            raise InputError(
                f"{self.table}, line {lines[n]}: 'index' is {'empty' if index[n] < 0 else index[n]}, but "
                f"{images[owner[n]]} has {rows[n]:,} volumes or rows. Give a number from 0 to {rows[n] - 1}."
            )
        for n in np.flatnonzero(table.assign(index=index).duplicated(["file", "index"])):
            first = lines[(table["file"] == table["file"][n]) & (index == index[n])][0]
            raise InputError(
                f"{self.table}, lines {first} and {lines[n]} name the same response: index {index[n]} of "
                f"{images[owner[n]]}. It could be both trained and tested on. Remove one."
            )
        return index

    def _expand(self, image: Image, row: pd.Series) -> pd.DataFrame:
        path = Path(self._locate(row["labels"], row[LINE]))
        labels = read_labels(path, image.rows)
        if len(labels) != image.rows:
            raise InputError(
                f"{path} has {len(labels):,} names, but {image} has {image.rows:,} volumes or rows "
                f"({self.table}, line {row[LINE]}). Give one name for each."
            )
        blank = labels.isna() | (labels == "")
        own = {
            name: labels[name].mask(blank[name], row[name]) if name in row else labels[name]
            for name in labels
        }
        return pd.DataFrame(dict(row) | own | {"index": np.arange(image.rows)})


class Unlabelled(Table):
    """Responses to decode, which need only a `file`. One with no stimulus has its place as its run."""

    @property
    def drops_background(self) -> bool:
        """Never: the decoder chooses the voxels, and in a single response none changes."""
        return False

    def _check_runs(self, table: pd.DataFrame) -> None:
        """Nothing is held out, so any run will do."""

    def _labelled(self) -> pd.DataFrame:
        table = read_table(self.table, ["file"], COLUMNS)[["file", *COLUMNS]]
        require_filled(self.table, table, "file")
        if table["subject"].any():
            require_filled(self.table, table, "subject")
        first = {
            str(file): pair[0].name for pair in pair_hemispheres(map(Path, table["file"])) for file in pair
        }
        index = whole_numbers(self.table, table, "index").clip(0)
        places = [f"{first[str(Path(file))]}[{n}]" for file, n in zip(table["file"], index, strict=True)]
        stimulus, run = blanked(table["stimulus"], MISSING), blanked(table["run"])
        return table.assign(
            stimulus=stimulus, run=run.mask((stimulus == "") & (table["labels"] == ""), places)
        )
