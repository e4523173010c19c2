"""Responses that a table lists, one row each."""

from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import InputError, suggest
from actdecode.fmri.betas.labels import read_labels, require_names
from actdecode.fmri.betas.stored import LABELS, Catalogue, Stored
from actdecode.fmri.formats import SIDE, Image, open_image
from actdecode.store.settings import Existing, resolve
from actdecode.store.tables import BLANKS, read_table, whole_numbers


class Table(Stored):
    """Responses in NIfTI, CIFTI, GIFTI or `.npy` files, listed in a table."""

    table: Existing
    """A table with the columns `subject`, `stimulus` and `file`, and perhaps `index` (the volume or row,
    from 0), `run` and `action`. In place of `stimulus` and `index`, `labels` may name a file that lists
    the stimulus of every volume."""

    def catalogue(self) -> Catalogue:
        """Open the headers and label their rows."""
        path = self.table
        table = read_table(path, ["subject", "file"], ["stimulus", "index", "run", "action", "labels"])
        require_names(path, table, "subject", "file")
        if len(single := table[table["labels"] == ""]):
            if (single["stimulus"] == "").all():
                raise InputError(f"{path} names no stimuli. Give it a column 'stimulus', and fill it in.")
            require_names(path, single, "stimulus")
        table = table.assign(index=whole_numbers(path, table, "index"), line=table.index)
        for column in ("run", "action"):
            table[column] = table[column].mask(table[column].str.casefold().isin(BLANKS), "")
        firsts = table.drop_duplicates("file")
        files = {name: self._locate(name, line) for line, name in firsts["file"].items()}
        table["file"] = table["file"].map(files)

        found = Catalogue()
        for _, rows in table.groupby(table["file"].map(_without_side), sort=False):
            image = open_image([Path(file) for file in rows["file"].unique()])
            sides = [self._responses(image, side) for _, side in rows.groupby("file", sort=False)]
            self._require_alike(sides)
            columns = {name: sides[0][name].to_numpy() for name in (*LABELS, "line")}
            found.add(image, sides[0]["index"].to_numpy(), **columns)
        return found

    def _locate(self, name: str, line: object) -> str:
        file = resolve(self.table.parent, name)
        if not file.is_file():
            others = [other.name for other in file.parent.iterdir()] if file.parent.is_dir() else []
            hint = suggest(file.name, others) if others else "Paths are relative to the table."
            raise InputError(f"{self.table}, line {line}: there is no file {file}. {hint}")
        return str(file.parent.resolve() / file.name)

    def _responses(self, image: Image, rows: pd.DataFrame) -> pd.DataFrame:
        """Return one row for each response that the table takes from one file."""
        if (listed := rows["labels"] != "").any():
            expanded = [self._expand(image, row) for _, row in rows[listed].iterrows()]
            rows = pd.concat([rows[~listed], *expanded])
        if image.rows == 1:
            rows = rows.assign(index=rows["index"].clip(lower=0))
        index, lines = rows["index"].to_numpy(), rows["line"].to_numpy()
        if len(bad := np.flatnonzero((index < 0) | (index >= image.rows))):
            cause = "is empty" if index[bad[0]] < 0 else f"is {index[bad[0]]}"
            raise InputError(
                f"{self.table}, line {lines[bad[0]]}: 'index' {cause}, but {image} has {image.rows:,} "
                f"volumes or rows. Give a number from 0 to {image.rows - 1}."
            )
        if len(again := np.flatnonzero(rows["index"].duplicated())):
            twice = lines[index == index[again[0]]]
            raise InputError(
                f"{self.table}, lines {twice[0]} and {twice[1]} name the same response: index "
                f"{index[again[0]]} of {image}. It could be both trained and tested on. Remove or correct one."
            )
        return rows

    def _expand(self, image: Image, row: pd.Series) -> pd.DataFrame:
        path = Path(self._locate(row["labels"], row["line"]))
        labels = read_labels(path)
        if len(labels) != image.rows:
            raise InputError(
                f"{path} has {len(labels):,} names, but {image} has {image.rows:,} volumes or rows "
                f"({self.table}, line {row['line']}). Give one name for each."
            )
        own = {name: labels[name].replace("", row[name]) for name in labels}
        return pd.DataFrame(dict(row) | own | {"index": np.arange(image.rows)})

    def _require_alike(self, sides: list[pd.DataFrame]) -> None:
        if len(sides) > 1 and len(odd := pd.concat(sides).drop_duplicates([*LABELS, "index"], keep=False)):
            raise InputError(
                f"{self.table}, line {odd['line'].iloc[0]} has no twin for the other hemisphere. List both "
                "files of each response, with the same labels and index."
            )


def _without_side(file: str) -> str:
    """The two hemispheres of a GIFTI response have one name, but for the word that tells them apart."""
    path = Path(file)
    return str(path.with_name(SIDE.sub("*", path.name))) if path.suffix.lower() == ".gii" else file
