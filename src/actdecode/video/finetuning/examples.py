"""Labelled clips, from class folders or a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import InputError, suggest
from actdecode.data.names import plain_words
from actdecode.store.settings import resolve
from actdecode.store.tables import numbers, read_table, require_filled
from actdecode.video.clips import Clip, media_files

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validate", "validation"), "validation")


@dataclass(frozen=True)
class Example:
    """A clip, its class, and its part (``train`` or ``validation``) if the source gives one."""

    clip: Clip
    label: str
    split: str | None = None


def read_examples(source: Path, classes: Sequence[str]) -> list[Example]:
    """Return the clips at `source` that belong to some classes, or to any. Test clips are left out.

    Labels that differ only in letter case or underscores are one class.
    """
    if not source.exists():
        raise InputError(f"{source}: there is no such folder or table.")
    found = [e for e in (_from_folders if source.is_dir() else _from_table)(source) if e.split != "test"]
    present = {plain_words(example.label): example.label for example in found[::-1]}
    for name in classes:
        if plain_words(name) not in present:
            raise InputError(
                f"{source} has no clips of the class {name!r}. {suggest(name, present.values())}"
            )
    names = {plain_words(name): name for name in classes} or present
    if len(names) < 2:
        raise InputError(
            f"{source}: fine-tuning needs clips of at least two classes. Give a folder that holds one folder "
            "per class, or a table with the columns 'file' and 'label'."
        )
    return [
        Example(e.clip, names[plain_words(e.label)], e.split) for e in found if plain_words(e.label) in names
    ]


def _from_folders(folder: Path) -> list[Example]:
    """Read ``class/clip``, or ``train/class/clip`` beside ``val/class/clip``."""
    paths = media_files(folder)
    nested = [path for path in paths if len(path.parts) > 1]
    split = all(path.parts[0].lower() in SPLITS for path in nested)
    if loose := [path for path in paths if len(path.parts) < 2 + split]:
        raise InputError(f"{folder / loose[0]} is in no class's folder. Move it into one, or out of the way.")
    return [
        Example(
            Clip(path.as_posix(), folder / path),
            path.parts[split],
            SPLITS[path.parts[0].lower()] if split else None,
        )
        for path in paths
    ]


def _from_table(path: Path) -> list[Example]:
    """Read a table that names each clip by ``file``, or as Kinetics does by ``youtube_id`` and times."""
    table = read_table(path, ["label"], ["split"]).rename(columns={"time_start": "start", "time_end": "end"})
    table = table.loc[:, ~table.columns.duplicated()]
    if not {"file", "youtube_id"} & set(table):
        raise InputError(f"{path} has no column 'file' or 'youtube_id'. Add one that names each clip.")
    require_filled(path, table, "label", "file" if "file" in table else "youtube_id")
    splits = table["split"].str.lower()
    if len(bad := table.index[~splits.isin([*SPLITS, ""])]):
        raise InputError(f"{path}, line {bad[0]}: 'split' is {splits[bad[0]]!r}. Write train, val or test.")
    files = {} if "file" in table else {file.stem: path.parent / file for file in media_files(path.parent)}
    examples = []
    for line, start, end in zip(
        table.index, _times(path, table, "start"), _times(path, table, "end"), strict=True
    ):
        if "file" in table:
            file = resolve(path.parent, table["file"][line])
        else:
            video = table["youtube_id"][line]
            trimmed = video if start is None or end is None else f"{video}_{int(start):06d}_{int(end):06d}"
            if trimmed in files or video not in files:
                video, start, end = trimmed, None, None
            file = files.get(video, path.parent / f"{video}.mp4")
        clip = Clip(f"{path.name}, line {line}", file, start, end)
        examples.append(Example(clip, table["label"][line], SPLITS.get(splits[line])))
    return examples


def _times(path: Path, table: pd.DataFrame, column: str) -> list[float | None]:
    values = numbers(path, table, column) if column in table else np.full(len(table), np.nan)
    return [None if np.isnan(value) else float(value) for value in values]
