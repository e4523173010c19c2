"""Fingerprints of content, which key every cache."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xxhash
from pydantic import BaseModel

from actdecode.data import InputError
from actdecode.data.codec import encode

CHUNK = 1 << 22


def digest(*parts: object) -> str:
    """Fingerprint settings, dataclasses, tables, arrays and plain values. A `Path` stands for its file's content.

    A path to a folder stands for nothing: pass the files that are read from it.
    """
    state = xxhash.xxh3_128()
    _feed(state, parts)
    return state.hexdigest()


def _feed(state: xxhash.xxh3_128, part: object) -> None:
    match part:
        case Path() if part.is_dir():
            state.update(b"folder")
        case Path():
            if not part.is_file():
                raise InputError(f"{part}: there is no such file.")
            with part.open("rb") as file:
                while chunk := file.read(CHUNK):
                    state.update(chunk)
        case np.ndarray():
            if part.dtype.kind == "U":  # the room that an array leaves for longer text is not content
                part = part.astype(f"U{np.strings.str_len(part).max(initial=1)}")
            _feed(state, (part.dtype.str, part.shape))
            state.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        case BaseModel():
            _feed(state, (type(part).__name__, dict(part)))
        case pd.DataFrame():
            _feed(state, encode(part))
        case Mapping():
            _feed(state, list(part.items()))
        case list() | tuple():
            state.update(b"[")
            for item in part:
                _feed(state, item)
        case str() | bytes() | int() | float() | None:
            state.update(repr(part).encode())
        case np.generic():
            return _feed(state, part.item())
        case _ if dataclasses.is_dataclass(part):
            fields = {
                field.name: getattr(part, field.name) for field in dataclasses.fields(part) if field.init
            }
            _feed(state, (type(part).__name__, fields))
        case _:
            raise TypeError(f"Cannot fingerprint a {type(part).__name__}.")
    state.update(b";")


def seeded(*identity: object) -> np.random.Generator:
    """Return a generator that depends on a task's identity alone, never on when or where the task runs."""
    return np.random.default_rng(int(digest(*identity), 16))
