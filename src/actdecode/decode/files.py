"""Decoders on disk: one safetensors file, with the text in its JSON header."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy

from actdecode.data import Arrays, InputError
from actdecode.store.atomic import replacing

FORMAT, VERSION = "actdecode-decoder", 2


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Write an encoded decoder whole."""
    text = {name: array.tolist() for name, array in arrays.items() if array.dtype.kind == "U"}
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items() if name not in text}
    header = {FORMAT: json.dumps({"version": VERSION, "text": text})}  # several keys would come in any order
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(tensors, header))


def read_arrays(path: Path) -> tuple[Arrays, int]:
    """Return the arrays of a decoder's file, and the version of its format."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    with safetensors.safe_open(path, "numpy") as file:
        if not (header := json.loads((file.metadata() or {}).get(FORMAT, "{}"))):
            raise InputError(f"{path} is not an actdecode decoder. Make one with 'actdecode fit'.")
        if header["version"] > VERSION:
            raise InputError(f"{path} was written by a later release of actdecode. Upgrade to open it.")
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    return arrays | {name: np.array(text, str) for name, text in header["text"].items()}, header["version"]
