"""Turning typed values into named arrays and back, for caches and files.

The arrays hold numbers and text alone. One more entry describes in JSON how they fit together. Decoding builds only
the classes that are marked `storable`, so no file can run code.
"""

import dataclasses
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel

from actdecode.data.arrays import Array, Arrays

OUTLINE = ".outline"
CLASSES: dict[str, type] = {}

Class = TypeVar("Class", bound=type)


def storable(cls: Class) -> Class:
    """Allow a dataclass or a table of settings in caches and files. Its name and fields become part of their format."""
    CLASSES[cls.__name__] = cls
    return cls


def encode(value: object, convert: Callable[[Any], object] | None = None) -> Arrays:
    """Return the arrays in a value, each named by the path that leads to it, and their outline.

    `convert` gives what to store in place of an object that is not `storable`.

    >>> sorted(encode({"layers": {"fc": np.ones(3)}, "name": "x3d"}))
    ['.outline', 'layers/fc']
    """
    encoder = _Encoder(convert)
    outline = encoder.outline(value, "")
    return encoder.arrays | {OUTLINE: np.array(json.dumps(outline))}


def decode(arrays: Arrays) -> Any:
    """Undo `encode`. An object that stood in two places is one object again."""
    return _Decoder(arrays).build(json.loads(str(arrays[OUTLINE])))


class _Encoder:
    def __init__(self, convert: Callable[[Any], object] | None) -> None:
        self.convert = convert
        self.arrays: Arrays = {}
        self.paths: dict[int, tuple[str, object]] = {}  # the object is held, so that its id stays its own

    def outline(self, value: Any, path: str) -> Any:
        match value:
            case np.generic():
                return value.item()
            case str() | int() | float() | None:
                return value
            case np.ndarray() if not value.dtype.hasobject:
                self.arrays[path or "array"] = value
                return {"array": path or "array"}
            case list() | tuple():
                items = [self.outline(item, f"{path}/{n}".lstrip("/")) for n, item in enumerate(value)]
                return items if isinstance(value, list) else {"tuple": items}
            case pd.DataFrame():
                return {"table": self._items({name: _column(value[name]) for name in value}, path)}
            case Mapping():
                return {"dict": self._items(value, path)}
        return self._object(value, path)

    def _object(self, value: Any, path: str) -> Any:
        name = type(value).__name__
        if CLASSES.get(name) is not type(value):
            if self.convert:
                return self.outline(self.convert(value), path)
            raise TypeError(f"A {name} cannot be stored.")
        if isinstance(value, BaseModel):
            return {"settings": name, "json": value.model_dump_json()}
        if id(value) in self.paths:
            return {"same": self.paths[id(value)][0]}
        self.paths[id(value)] = path, value
        names = [field.name for field in dataclasses.fields(CLASSES[name]) if field.init]
        fields = {field: getattr(value, field) for field in names}
        return {"class": name, "path": path, "fields": self._items(fields, path)}

    def _items(self, mapping: Mapping[Any, Any], path: str) -> list[Any]:
        """Keys may be users' text, so only the plain ones go into a path. The others are counted."""
        items = []
        for number, (key, item) in enumerate(mapping.items()):
            step = key if isinstance(key, str) and re.fullmatch(r"\w[\w .-]*", key) else f"#{number}"
            items.append([self.outline(key, ""), self.outline(item, f"{path}/{step}".lstrip("/"))])
        return items


class _Decoder:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.objects: dict[str, object] = {}

    def build(self, outline: Any) -> Any:
        match outline:
            case list():
                return [self.build(item) for item in outline]
            case {"array": path}:
                return self.arrays[path]
            case {"tuple": items}:
                return tuple(self.build(items))
            case {"table": items}:
                return pd.DataFrame(dict(self.build(items)))
            case {"dict": items}:
                return dict(self.build(items))
            case {"settings": name, "json": text}:
                return CLASSES[name].model_validate_json(text)  # type: ignore[attr-defined]
            case {"same": path}:
                return self.objects[path]
            case {"class": name, "path": path, "fields": items}:
                self.objects[path] = CLASSES[name](**dict(self.build(items)))
                return self.objects[path]
        return outline


def _column(column: pd.Series) -> Array:
    return column.to_numpy() if pd.api.types.is_numeric_dtype(column) else np.array(column.tolist(), str)
