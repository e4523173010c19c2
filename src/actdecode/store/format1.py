"""Reading what format 1 of decoders, features and results held. Later formats go through `data.codec`."""

import json

import numpy as np
import pandas as pd

from actdecode.data import Arrays, Features, Readout, Space
from actdecode.data.arrays import unnest


def table(arrays: Arrays) -> pd.DataFrame:
    """Return a table from its columns."""
    return pd.DataFrame({name: arrays[name] for name in arrays[".columns"].tolist()})


def space(arrays: Arrays) -> Space | None:
    """Return a space, or None if there are no arrays."""
    if not arrays:
        return None
    header = json.loads(str(arrays["header"]))
    structure = np.array(header["structures"], str)[arrays["structure"]]
    affine = None if header["affine"] is None else np.array(header["affine"])
    shape = tuple(header["shape"])
    return Space(header["kind"], arrays["index"], structure, shape, affine, header["meshes"], header["name"])


def readout(arrays: Arrays) -> Readout | None:
    """Return a readout, or None if there are no arrays."""
    if not arrays:
        return None
    layer, classes = json.loads(str(arrays["header"]))
    return Readout(layer, tuple(classes), arrays["weight"], arrays["bias"])


def features(arrays: Arrays) -> Features:
    """Return features, with their readout."""
    stimuli, names, backbone = json.loads(str(arrays["header"]))
    layers = {name: arrays[f"layers/{name}"] for name in names}
    return Features(tuple(stimuli), layers, readout(unnest("readout", arrays)), backbone)
