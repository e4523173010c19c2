"""The texts that describe each stimulus: its own, or those in a table or a JSON file."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from actdecode.data import InputError, listing, suggest
from actdecode.data.names import plain_name, plain_words
from actdecode.store.fetched import present
from actdecode.store.tables import blanked, read_table, read_text
from actdecode.video.clips import Clip
from actdecode.video.names import match_rows
from actdecode.video.settings import BackboneSettings


def descriptions(settings: BackboneSettings, clips: Sequence[Clip]) -> list[tuple[str, ...]]:
    """Return each clip's texts, sorted and with plain spacing. A clip with none is refused."""
    texts: Sequence[Sequence[str]] = [clip.texts for clip in clips]
    if settings.table:
        found = read_descriptions(settings.table, str(settings.text), settings.key)
        names = list(found)
        texts = [found[names[row]] for row in match_rows(settings.table, names, clips, "description")]
    if bare := [clip.name for clip, own in zip(clips, texts, strict=True) if not own]:
        raise InputError(
            f"{settings.table or 'The study'} has no {settings.text!r} for the stimuli {listing(bare)}. "
            "Describe each, or leave them out."
        )
    return [tuple(sorted(" ".join(text.split()) for text in own)) for own in texts]


def read_descriptions(path: Path, column: str, key: str) -> dict[str, list[str]]:
    """Return the texts of each stimulus, without the blank ones.

    A table names the stimulus in the column `key`, on any number of rows. A JSON file has an object for each
    stimulus, in which `column` holds a text or a list of them.
    """
    present(path)
    pairs = _from_json(path, column) if path.suffix.lower() == ".json" else _from_table(path, column, key)
    spellings: dict[str, str] = {}
    found: dict[str, list[str]] = {}
    for name, text in pairs:
        texts = found.setdefault(spellings.setdefault(plain_name(name), name), [])
        if text.strip():
            texts.append(text)
    return found


def _from_table(path: Path, column: str, key: str) -> Iterator[tuple[str, str]]:
    column, key = plain_words(column), plain_words(key)
    table = read_table(path, [column])
    if key not in table:
        raise InputError(
            f"{path} has no column {key!r}. Set features.key to the one that names the stimuli. "
            f"{suggest(key, table.columns)}"
        )
    texts = blanked(table[column])
    if len(lines := table.index[(table[key] == "") & (texts != "")]):
        raise InputError(
            f"{path}, line {lines[0]}: {key!r} is empty. Name the stimulus that the row describes."
        )
    return zip(table[key], texts, strict=True)


def _from_json(path: Path, column: str) -> Iterator[tuple[str, str]]:
    try:
        entries = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if not (isinstance(entries, dict) and all(isinstance(entry, dict) for entry in entries.values())):
        raise InputError(
            f'{path} must hold an object for each stimulus: {{"NAME": {{"{column}": ["..."]}}}}.'
        )
    if column not in (known := {field for entry in entries.values() for field in entry}):
        raise InputError(f"{path} has no {column!r}. {suggest(column, sorted(known))}")
    for name, entry in entries.items():
        texts = entry.get(column) or ""
        for text in texts if isinstance(texts, list) else [texts]:
            if not isinstance(text, str):
                raise InputError(f"{path}: the {column!r} of {name!r} must be a text, or a list of texts.")
            yield name, text
