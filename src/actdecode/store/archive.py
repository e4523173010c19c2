"""Versioned HDF5 files for what users keep. They hold arrays and text, never code."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import h5py
import numpy as np

from actdecode.data import Arrays, InputError
from actdecode.data.codec import decode
from actdecode.store.atomic import replacing

T = TypeVar("T")


def write_archive(path: Path, kind: str, version: int, arrays: Arrays) -> None:
    """Write what `data.codec` encoded, marked as the format `kind` at a version. Slashes in names make groups."""
    # It is built in memory, since HDF5 does not recover from a write that fails, as on a full disk.
    with h5py.File(image := io.BytesIO(), "w", track_order=True) as file:
        file.attrs.update(format=f"actdecode-{kind}", version=version)
        for name, array in arrays.items():
            if array.dtype.kind == "U":
                file.create_dataset(name, data=array.astype(object), dtype=h5py.string_dtype())
            else:
                file.create_dataset(name, data=array)
    with replacing(path) as draft:
        draft.write_bytes(image.getbuffer())


def read_archive(path: Path, kind: str, version: int, format1: Callable[[Arrays], T]) -> T:
    """Return the value in a file from `write_archive`. One of another kind, or from a later release, is refused.

    `format1` builds the value from the arrays of that format.
    """
    arrays: Arrays = {}

    def collect(name: str, node: h5py.HLObject) -> None:
        if isinstance(node, h5py.Dataset):
            text = h5py.check_string_dtype(node.dtype)
            arrays[name] = np.array(node.asstr()[()], str) if text else np.asarray(node[()])

    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    try:
        with h5py.File(path, "r") as file:
            if file.attrs.get("format") != f"actdecode-{kind}":
                raise InputError(f"{path} is not an actdecode {kind} file.")
            if (written := file.attrs["version"]) > version:
                raise InputError(f"{path} was written by a later release of actdecode. Upgrade to open it.")
            file.visititems(collect)
        return format1(arrays) if written == 1 else decode(arrays)
    except (OSError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged, or is not an actdecode {kind} file: {error}") from error
