"""The stimulus table, and its join to the responses."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data import InputError, Responses, listing, suggest
from actdecode.store.settings import resolve
from actdecode.store.tables import BLANKS, numbers, plain_name, read_table, require_filled
from actdecode.video import Clip

COLUMNS = ["stimulus", "action", "file", "set", "role", "kinetics", "start", "end"]
SCORED = ("", "scored", "score", "test")


@dataclass(frozen=True, eq=False)
class StimulusTable:
    """What is known of each stimulus.

    Attributes
    ----------
    rows
        The text `COLUMNS`, with absolute files, and with ``start`` and ``end`` as seconds or NaN.
    path
        The file that they came from. None if the responses named the actions.
    """

    rows: pd.DataFrame
    path: Path | None

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a table. Labels that differ only in case, spacing or leading zeros are one label."""
        rows = read_table(path, COLUMNS[:2], COLUMNS[2:])[COLUMNS]
        require_filled(path, rows, "stimulus", "action")
        for name in ("file", "set", "role", "kinetics"):
            rows[name] = rows[name].mask(rows[name].str.casefold().isin(BLANKS), "")
        for name in ("stimulus", "action", "set"):
            rows[name] = rows[name].groupby(rows[name].map(plain_name)).transform("first")
        rows["role"] = rows["role"].str.casefold().mask(lambda role: role.isin(SCORED), "")
        for line, role in rows["role"][~rows["role"].isin(["", "calibration"])].items():
            raise InputError(
                f"{path}, line {line}: the role is {role!r}. Write 'calibration', or leave it empty."
            )
        rows = rows.assign(
            start=numbers(path, rows, "start"), end=numbers(path, rows, "end")
        ).drop_duplicates()
        for line, name in rows["stimulus"][rows["stimulus"].duplicated()].items():
            raise InputError(
                f"{path}, line {line}: {name!r} is listed twice, differently. Keep one row for it."
            )
        rows["file"] = rows["file"].map(lambda name: name and str(resolve(path.parent, name)))
        for line, file in rows["file"].items():
            if file and not Path(file).is_file():
                raise InputError(
                    f"{path}, line {line}: there is no file {file}. Paths are relative to the table."
                )
        return cls(rows, path)

    @classmethod
    def of(cls, responses: Responses) -> Self:
        """Take the actions that the responses came with."""
        rows = responses.samples.drop_duplicates(["stimulus", "action"]).reindex(
            columns=COLUMNS, fill_value=""
        )
        if len(unnamed := rows["stimulus"][(rows["action"] == "") | rows["stimulus"].duplicated()]):
            raise InputError(
                f"The responses do not say which one action {listing(unnamed.unique())} show. Add a table with "
                'the columns stimulus and action, and name it in the study: [stimuli] table = "stimuli.csv".'
            )
        return cls(rows.assign(start=np.nan, end=np.nan), None)

    def join(self, responses: Responses) -> Responses:
        """Label responses by their stimulus's name or, failing that, by its file's name with or without suffix."""
        samples, rows = responses.samples, self.rows.reset_index(drop=True)
        keys = [rows["stimulus"].map(plain_name)]
        keys += [
            rows[column].map(spelling) for spelling in (_file_name, _stem) for column in ("stimulus", "file")
        ]
        lookups = [{key: row for row, key in key.drop_duplicates(keep=False).items() if key} for key in keys]
        spellings = (plain_name, _file_name, _file_name, _stem, _stem)
        found: dict[str, int] = {}
        for name in samples["stimulus"].unique():
            matches = (lookup.get(spell(name)) for lookup, spell in zip(lookups, spellings, strict=True))
            row = next((row for row in matches if row is not None), None)
            if row is None or row in found.values():
                sample = samples[samples["stimulus"] == name].iloc[0]
                raise InputError(
                    f"{self.path} has no row for the stimulus {name!r}, which {sample['subject']!r} saw "
                    f"({sample['source']}). {suggest(name, rows['stimulus'])} Add the row, or correct the name."
                )
            found[name] = row
        labels = rows.loc[samples["stimulus"].map(found), ["stimulus", "action", "set", "role"]]
        return replace(responses, samples=samples.assign(**labels.reset_index(drop=True)))

    def used_by(self, responses: Responses, files: dict[str, Path]) -> Self:
        """Keep the stimuli that have responses, and fill in the files that the responses' source knows of."""
        rows, joined = self.rows.set_index("stimulus", drop=False), self.join(responses).samples["stimulus"]
        known = {
            new: str(files[old])
            for old, new in zip(responses.samples["stimulus"], joined, strict=True)
            if old in files
        }
        rows["file"] = rows["file"].mask(
            rows["file"] == "", rows["stimulus"].map(lambda name: known.get(name, ""))
        )
        return replace(self, rows=rows[rows.index.isin(joined)].reset_index(drop=True))

    @property
    def has_files(self) -> bool:
        """Whether any stimulus has a video or a picture."""
        return bool((self.rows["file"] != "").any())

    def clips(self) -> list[Clip]:
        """Return the stimuli as clips. One with no file has an empty path."""
        spans = self.rows[["start", "end"]].astype(object).where(self.rows[["start", "end"]].notna(), None)
        return [
            Clip(n, Path(f), *span)
            for n, f, span in zip(self.rows["stimulus"], self.rows["file"], spans.to_numpy(), strict=True)
        ]

    def classes(self) -> dict[str, str]:
        """Return the readout's class for each action that the table names one for."""
        named = self.rows[self.rows["kinetics"] != ""].groupby("action")["kinetics"]
        for action, names in named.unique().items():
            if len({plain_name(name) for name in names}) > 1:
                raise InputError(
                    f"{self.path}: the action {action!r} has the classes {listing(names)}. Give it one."
                )
        return dict(named.first())


def _file_name(name: str) -> str:
    return plain_name(PurePosixPath(name.replace("\\", "/")).name)


def _stem(name: str) -> str:
    """A suffix begins with a letter: what follows the dot in ``clip.2`` is part of the name."""
    path = PurePosixPath(name.replace("\\", "/"))
    return plain_name(path.stem if path.suffix[1:2].isalpha() else path.name)
