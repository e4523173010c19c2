"""Opening a decoder's file, of today's format or an earlier one."""

import json
from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError

from actdecode.data import Arrays, InputError
from actdecode.data.arrays import unnest
from actdecode.data.codec import decode
from actdecode.decode.decoder import Decoder
from actdecode.decode.files import read_arrays
from actdecode.decode.fitted import Fitted
from actdecode.decode.models.regression import Layers, Neighbours, Regression
from actdecode.decode.models.templates.discriminant import Discriminant
from actdecode.decode.person import Person
from actdecode.decode.preprocessing.alignment import Alignment
from actdecode.decode.preprocessing.pca import Components
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.decode.targets import FeatureTarget
from actdecode.store import format1


def load_decoder(path: str | Path) -> Fitted:
    """Read a decoder that `Fitted.save` or ``actdecode fit`` wrote. No code in the file can run."""
    try:
        arrays, version = read_arrays(Path(path))
        fitted = _from_format_1(arrays) if version == 1 else decode(arrays)
    except ValidationError as error:
        raise InputError(f"{path}: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from error
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged, or is not an actdecode decoder: {error}") from error
    if not isinstance(fitted, Fitted):
        raise InputError(f"{path} is not an actdecode decoder. Make one with 'actdecode fit'.")
    return fitted


def _from_format_1(arrays: Arrays) -> Fitted:
    decoder, model = Decoder.model_validate_json(str(arrays["recipe"])), unnest("model", arrays)
    space, own, used = (format1.space(unnest(name, arrays)) for name in ("space", "own", "used"))
    if used is None:
        raise KeyError("used")
    alignment, readout, pca = unnest("alignment", arrays), unnest("readout", arrays), unnest("pca", model)
    person = Person(
        own or (space and used),
        Scaler(**unnest("scaler", arrays)),
        Alignment(**alignment) if alignment else None,
        arrays["sharpness"],
    )
    return Fitted(
        decoder,
        _discriminant(model) if "gram" in model else _regression(model, decoder),
        tuple(arrays["actions"].tolist()),
        format1.readout(readout),
        space,
        used,
        arrays["videos"],
        arrays["video_actions"],
        arrays["templates"],
        person,
        Components(**pca) if pca else None,
        str(arrays["backbone"]),
    )


def _discriminant(model: Arrays) -> Discriminant:
    return Discriminant(
        model["weights"],
        model["gram"],
        model["noise"],
        model["video"],
        model["action"],
        dict(sorted(unnest("layers", model).items())),
        model["sharpness"],
    )


def _regression(model: Arrays, decoder: Decoder) -> Regression:
    weights, layers = unnest("weights", model), tuple(model["layers"].tolist())
    regressor: Layers | Neighbours
    if "inputs" in weights:
        regressor = Neighbours(weights["inputs"], weights["targets"], decoder.model.table()["neighbours"])
    else:
        names = [name for name in sorted(weights) if name.startswith("weight")]
        biases = tuple(weights[name.replace("weight", "bias")] for name in names)
        regressor = Layers(tuple(weights[name] for name in names), biases)
    target = (
        FeatureTarget(layers, model.get("basis"), model["centre"], model["prototypes"]) if layers else None
    )
    return Regression(regressor, model["actions"], target, model["sharpness"])
