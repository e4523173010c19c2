"""The stimulus table, and its join to the responses."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data import InputError, Responses, listing, suggest
from actdecode.data.names import plain_name, plain_words
from actdecode.data.responses import SCAN, TIMES
from actdecode.evaluation.labels import GIVEN_STIMULUS
from actdecode.fmri.betas.labels import require_names
from actdecode.store.settings import resolve
from actdecode.store.tables import BLANKS, MISSING, blanked, numbers, read_table
from actdecode.study.films import film_cuts
from actdecode.video import Clip, Directory
from actdecode.video.clips import contents

COLUMNS = ["stimulus", "action", "file", "set", "role", "kinetics", "start", "end"]
TOUCHING = 0.05
"""Clips that overlap by fewer seconds than this only touch."""
SCORED = ("", "scored", "score", "test")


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
        """Read a table. Labels that differ only in case, spacing or leading zeros are one label.

        `label` is the column to decode. Unless that is ``action``, the table need not name the actions.
        """
        required = COLUMNS[: 2 if label == "action" else 1]
        rows = read_table(path, required, COLUMNS)
        others = [name for name in rows if name not in COLUMNS]
        rows = rows[COLUMNS + others].assign(**{name: blanked(rows[name], MISSING) for name in others})
        for name in ("action", "file", "set", "role", "kinetics"):
            rows[name] = blanked(rows[name], MISSING if name == "action" else BLANKS)
        require_names(path, rows, *required)
        typed, notes = rows["stimulus"].copy(), []
        spellings = {"stimulus": plain_name, "set": plain_name, "action": _plain_action}
        for name, plain in (spellings | {plain_words(label): _plain_action}).items():
            if name in rows:
                usual = rows[name].groupby(rows[name].map(plain)).transform("first")
                if name not in ("stimulus", "set") and (merged := usual != rows[name]).any():
                    pairs = dict.fromkeys(
                        f"{a!r} as {b!r}" for a, b in zip(rows[name][merged], usual[merged], strict=True)
                    )
                    notes.append(f"Some values of {name!r} are spelt in two ways. Read {', '.join(pairs)}.")
                rows[name] = usual
        rows["role"] = rows["role"].str.casefold().mask(lambda role: role.isin(SCORED), "")
        for line, role in rows["role"][~rows["role"].isin(["", "calibration"])].items():
            raise InputError(
                f"{path}, line {line}: the role is {role!r}. Write 'calibration', or leave it empty."
            )
        rows = rows.assign(**{name: numbers(path, rows, name) for name in ("start", "end")}).drop_duplicates(
            COLUMNS + [name for name in others if name == plain_words(label)]
        )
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
        samples = responses.samples
        labels = samples.groupby(GIVEN_STIMULUS if GIVEN_STIMULUS in samples else "stimulus")[
            "action"
        ].first()
        if not (kept := self.rows["stimulus"].isin(labels.index)).any():  # the labels are the only stimuli
            return self.of(responses)
        rows = self.rows[kept].reset_index(drop=True)
        action = rows["stimulus"].map(labels)
        return replace(
            self,
            rows=rows.assign(action=action, kinetics=rows["kinetics"].where(action == rows["action"], "")),
        )

    def twins(self) -> list[tuple[str, str]]:
        """Return the pairs of stimuli whose files are identical, and whose spans of them overlap."""
        clips = [clip for clip in self.clips() if clip.path.is_file()]
        films: dict[str, list[Clip]] = {}
        for content, clip in zip(contents(clips), clips, strict=True):
            films.setdefault(content, []).append(clip)
        pairs = []
        for cuts in films.values():
            cuts.sort(key=lambda clip: clip.span)
            starts = [clip.span[0] for clip in cuts]
            for number, clip in enumerate(cuts):
                last = bisect_left(starts, clip.span[1] - TOUCHING)
                pairs += [(clip.name, later.name) for later in cuts[number + 1 : last]]
        return pairs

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


def _plain_action(name: str) -> str:
    return plain_name(plain_words(name))
