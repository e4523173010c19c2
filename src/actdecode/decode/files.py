"""Decoders on disk: one safetensors file, with the text in its JSON header."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from actdecode.data import Arrays, InputError, Readout, Space
from actdecode.data.arrays import nest, unnest
from actdecode.decode.align import Alignment
from actdecode.decode.bank import Bank
from actdecode.decode.decoder import Decoder
from actdecode.decode.fitted import Fitted, Person
from actdecode.decode.regression import Regression
from actdecode.decode.scale import Scaler
from actdecode.decode.templates import Templates
from actdecode.store.atomic import replacing

FORMAT, VERSION = "actdecode-decoder", 1


def to_arrays(fitted: Fitted) -> Arrays:
    """Return all of a fitted decoder as plain arrays."""
    person = fitted.person
    own_space = person.space is not None and person.space is not fitted.used
    parts = {
        "model": fitted.model.to_arrays(),
        "readout": fitted.readout.to_arrays() if fitted.readout else {},
        "space": fitted.space.to_arrays() if fitted.space else {},
        "used": fitted.used.to_arrays(),
        "own": person.space.to_arrays() if person.space and own_space else {},
        "scaler": vars(person.scaler),
        "alignment": vars(person.alignment) if person.alignment else {},
    }
    arrays = {
        name: np.asarray(getattr(fitted, name))
        for name in ("actions", "videos", "video_actions", "templates", "backbone")
    }
    arrays |= {"recipe": np.array(fitted.decoder.model_dump_json()), "sharpness": person.sharpness}
    return arrays | {
        name: array for prefix, part in parts.items() for name, array in nest(prefix, part).items()
    }


def from_arrays(arrays: Arrays) -> Fitted:
    """Undo `to_arrays`."""
    decoder, model = Decoder.model_validate_json(str(arrays["recipe"])), unnest("model", arrays)
    space, own = (
        Space.from_arrays(part) if (part := unnest(name, arrays)) else None for name in ("space", "own")
    )
    used, alignment, readout = (
        Space.from_arrays(unnest("used", arrays)),
        unnest("alignment", arrays),
        unnest("readout", arrays),
    )
    person = Person(
        own or (space and used),
        Scaler(**unnest("scaler", arrays)),
        Alignment(**alignment) if alignment else None,
        arrays["sharpness"],
    )
    return Fitted(
        decoder,
        Bank.from_arrays(model)
        if isinstance(decoder.model, Templates)
        else Regression.from_arrays(decoder.model, model),
        tuple(arrays["actions"].tolist()),
        Readout.from_arrays(readout) if readout else None,
        space,
        used,
        arrays["videos"],
        arrays["video_actions"],
        arrays["templates"],
        person,
        str(arrays["backbone"]),
    )


def save_decoder(path: Path, fitted: Fitted) -> None:
    """Write a fitted decoder whole."""
    arrays = to_arrays(fitted)
    text = {name: array.tolist() for name, array in arrays.items() if array.dtype.kind == "U"}
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items() if name not in text}
    header = {FORMAT: json.dumps({"version": VERSION, "text": text})}  # several keys would come in any order
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(tensors, header))


def load_decoder(path: str | Path) -> Fitted:
    """Read a decoder that `Fitted.save` or ``actdecode fit`` wrote. No code in the file can run."""
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if not (header := json.loads((file.metadata() or {}).get(FORMAT, "{}"))):
                raise InputError(f"{path} is not an actdecode decoder. Make one with 'actdecode fit'.")
            if header["version"] > VERSION:
                raise InputError(f"{path} was written by a later release of actdecode. Upgrade to open it.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return from_arrays(arrays | {name: np.array(text, str) for name, text in header["text"].items()})
    except (safetensors.SafetensorError, KeyError, TypeError, json.JSONDecodeError, ValidationError) as error:
        raise InputError(f"{path} is damaged, or is not an actdecode decoder: {error}") from error
