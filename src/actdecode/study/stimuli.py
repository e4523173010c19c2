"""The stimulus table, and its join to the responses."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data import InputError, Responses, listing, suggest
from actdecode.data.names import plain_name, plain_words
from actdecode.fmri.betas.labels import require_names
from actdecode.store.settings import resolve
from actdecode.store.tables import BLANKS, MISSING, blanked, numbers, read_table
from actdecode.video import Clip, Directory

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
        for name in ("action", "file", "set", "role", "kinetics"):
            rows[name] = blanked(rows[name], MISSING if name == "action" else BLANKS)
        require_names(path, rows, "stimulus", "action")
        typed = rows["stimulus"].copy()
        for name, plain in (("stimulus", plain_name), ("action", _plain_action), ("set", plain_name)):
            rows[name] = rows[name].groupby(rows[name].map(plain)).transform("first")
        rows["role"] = rows["role"].str.casefold().mask(lambda role: role.isin(SCORED), "")
        for line, role in rows["role"][~rows["role"].isin(["", "calibration"])].items():
            raise InputError(
                f"{path}, line {line}: the role is {role!r}. Write 'calibration', or leave it empty."
            )
        rows = rows.assign(**{name: numbers(path, rows, name) for name in ("start", "end")}).drop_duplicates()
        for line, name in rows["stimulus"][rows["stimulus"].duplicated()].items():
            raise InputError(
                f"{path}, line {line}: {typed[line]!r} is listed twice, differently: see {name!r} on line "
                f"{rows['stimulus'].eq(name).idxmax()}. Keep one row for it, or give two stimuli names that "
                "differ in more than letter case and leading zeros."
            )
        rows["file"] = rows["file"].map(lambda name: name and str(resolve(path.parent, name)))
        for line, file in rows["file"].items():
            if file and not (Path(file).is_file() or Path(file).is_symlink()):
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
        """Label responses from the rows of their stimuli. Notes tell of all that was not a plain match."""
        found = self._find(responses)
        rows = self.rows.iloc[responses.samples["stimulus"].map(found)].reset_index(drop=True)
        names, notes = self.rows["stimulus"].to_numpy(), []
        if renamed := [
            (old, names[n]) for old, n in found.items() if plain_name(old) != plain_name(names[n])
        ]:
            old, new = renamed[0]
            notes.append(
                f"{len(renamed)} stimuli were joined by their files' names, such as {old!r} to {new!r}."
            )
        if len(unused := np.delete(names, list(found.values()))):
            notes.append(f"No subject has a response to {listing(unused)}.")
        if len(odd := rows["action"][blanked(rows["action"]) == ""]):
            notes.append(
                f"{listing(odd.unique())} is decoded as an action. If it means that there is none, leave its "
                "stimuli out with 'ignore' under [responses]."
            )
        samples = responses.samples.assign(**rows[["stimulus", "action", "set", "role"]])
        return replace(responses, samples=samples, notes=(*responses.notes, *notes))

    def used_by(self, responses: Responses, files: dict[str, Path]) -> Self:
        """Keep the stimuli that have responses, and fill in the files that the responses' source knows of."""
        known = {row: str(files.get(name, "")) for name, row in self._find(responses).items()}
        rows = self.rows.reset_index(drop=True).loc[sorted(known)]
        rows["file"] = rows["file"].mask(rows["file"] == "", pd.Series(known))
        return replace(self, rows=rows.reset_index(drop=True))

    def _find(self, responses: Responses) -> dict[str, int]:
        """Return the row of each of the responses' stimuli: by its name or, failing that, by its file's."""
        names = self.rows["stimulus"].to_numpy()
        directory, owners = Directory(names, self.rows["file"]), dict[int, str]()
        firsts = responses.samples.drop_duplicates("stimulus")[["stimulus", "subject", "source"]]
        for name, subject, source in firsts.to_numpy():
            rows, seen = directory.find(name), f"the stimulus {name!r}, which {subject!r} saw ({source})"
            if not rows:
                raise InputError(
                    f"{self.path} has no row for {seen}. {suggest(name, names)} Add the row, or correct the name."
                )
            if len(rows) > 1:
                raise InputError(
                    f"{self.path}: {seen}, could be any of {listing(names[rows])}. Use one name in both places."
                )
            if (owner := owners.setdefault(rows[0], name)) != name:
                raise InputError(
                    f"{self.path}: the row {names[rows[0]]!r} fits both {owner!r} and {seen}. If they are two "
                    "videos, give each a row under that name; if they are one, give it one name in the responses."
                )
        return {name: row for row, name in owners.items()}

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


def _plain_action(name: str) -> str:
    return plain_name(plain_words(name))
