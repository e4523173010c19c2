"""The stimulus table, and its join to the responses."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data import InputError, Responses, listing, suggest
from actdecode.data.names import plain_name
from actdecode.data.responses import SCAN, TIMES
from actdecode.evaluation.labels import GIVEN_STIMULUS
from actdecode.store.tables import blanked
from actdecode.study.films import film_cuts
from actdecode.study.stimulus_file import COLUMNS, read_stimuli
from actdecode.video import Clip, Directory


@dataclass(frozen=True, eq=False)
class StimulusTable:
    """What is known of each stimulus.

    Attributes
    ----------
    rows
        The text `COLUMNS` and any others, with absolute files, and with ``start`` and ``end`` as seconds or NaN.
    path
        The file that they came from. None if the responses named the actions.
    """

    rows: pd.DataFrame
    path: Path | None
    notes: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: Path, label: str = "action") -> Self:
        """Read a table, in which `label` is the column to decode."""
        rows, notes = read_stimuli(path, label)
        return cls(rows, path, tuple(notes))

    @classmethod
    def of(cls, responses: Responses, label: str = "action") -> Self:
        """Take the columns of the responses that have one value for each stimulus."""
        samples = responses.samples.drop(
            columns=["subject", "source", "file", "start", "end"], errors="ignore"
        )
        constant = samples.groupby("stimulus").nunique(dropna=False).max() == 1
        if label == "action":
            # In a time series, what is left unlabelled is no slip.
            blank = samples["action"] == ""
            blank &= blank.all() or "volumes" not in samples
            several = samples.groupby("stimulus")["action"].transform("nunique") > 1
            if len(unnamed := samples["stimulus"][blank | several]):
                raise InputError(
                    f"The responses do not say which one action {listing(unnamed.unique())} show. Add a table with "
                    'the columns stimulus and action, and name it in the study: [stimuli] table = "stimuli.csv". '
                    "To decode another column, name it in stimuli.action_column."
                )
        rows = samples[["stimulus", *constant.index[constant]]].drop_duplicates("stimulus")
        rows = rows.assign(**{name: "" for name in COLUMNS if name not in rows})
        return cls(rows.assign(start=np.nan, end=np.nan), None)

    def join(self, responses: Responses) -> Responses:
        """Label responses from the rows of their stimuli. Notes tell of all that was not a plain match."""
        if self.path is None:
            return replace(responses, notes=(*responses.notes, *_odd_actions(responses.samples["action"])))
        found = self._find(responses)
        rows = self.rows.iloc[responses.samples["stimulus"].map(found)].reset_index(drop=True)
        names, notes = self.rows["stimulus"].to_numpy(), list(self.notes)
        if renamed := [
            (old, names[n]) for old, n in found.items() if plain_name(old) != plain_name(names[n])
        ]:
            old, new = renamed[0]
            notes.append(
                f"{len(renamed)} stimuli were joined by their files' names, such as {old!r} to {new!r}."
            )
        if len(unused := np.delete(names, list(found.values()))):
            notes.append(f"No subject has a response to {listing(unused)}.")
        samples = responses.samples.assign(**_joined(rows, responses.samples))
        return replace(
            responses, samples=samples, notes=(*responses.notes, *notes, *_odd_actions(rows["action"]))
        )

    def used_by(self, responses: Responses, files: dict[str, Path]) -> Self:
        """Keep the stimuli that have responses, and fill in the files that the responses' source knows of."""
        found = self._find(responses)
        known = {row: str(files.get(name, "")) for name, row in found.items()}
        rows = self.rows.reset_index(drop=True).loc[sorted(known)]
        rows["file"] = rows["file"].mask(rows["file"] == "", pd.Series(known))
        cuts = film_cuts(responses.samples).rename(index=found)
        cuts = cuts[rows["file"][cuts.index] == ""]
        rows.loc[cuts.index, ["file", "start", "end"]] = cuts
        return replace(self, rows=rows.reset_index(drop=True))

    def labelled_as(self, responses: Responses) -> Self:
        """Keep the stimuli of responses from `choose_label`, with the label to decode as their action."""
        known_as = GIVEN_STIMULUS if GIVEN_STIMULUS in responses.samples else "stimulus"
        labels = responses.samples.groupby(known_as)["action"].first()
        if not (kept := self.rows["stimulus"].isin(labels.index)).any():  # the labels are the only stimuli
            return self.of(responses)
        rows = self.rows[kept].reset_index(drop=True)
        action = rows["stimulus"].map(labels)
        kinetics = rows["kinetics"].where(action == rows["action"], "")
        return replace(self, rows=rows.assign(action=action, kinetics=kinetics))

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


def _joined(rows: pd.DataFrame, samples: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the columns that the stimuli's rows add to their samples. Names that are taken get a prefix."""
    columns = {"stimulus": rows["stimulus"]}
    columns |= {name: rows[name].mask(rows[name] == "", samples[name]) for name in ("action", "set", "role")}
    for name in rows.columns.difference([*columns, "file"], sort=False):
        cells = rows[name].astype(str).mask(rows[name].isna(), "")
        if (cells != "").any():
            taken = name in (*SCAN, *TIMES) or (name in samples and not samples[name].equals(cells))
            columns[f"stimulus_{name}" if taken else name] = cells
    return columns


def _odd_actions(actions: pd.Series) -> list[str]:
    odd = actions[(blanked(actions) == "") & (actions != "")].unique()
    advice = "If it means that there is none, leave its stimuli out with 'ignore' under [responses]."
    return [f"{listing(odd)} is decoded as an action. {advice}"] if len(odd) else []
