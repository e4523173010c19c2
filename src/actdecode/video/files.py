"""Features on disk: our own format, and what other programs computed."""

import pickle
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from actdecode.data import Array, Arrays, Features, InputError, listing
from actdecode.data.codec import encode
from actdecode.data.features import z_score
from actdecode.store import format1
from actdecode.store.archive import read_archive, write_archive
from actdecode.store.fetched import present
from actdecode.store.runner import Runner
from actdecode.store.tables import numbers, read_table, require_filled
from actdecode.video.clips import Clip
from actdecode.video.names import match_rows
from actdecode.video.settings import BackboneSettings

VERSION = 2
SUFFIXES = (".h5", ".hdf5", ".npz", ".csv", ".tsv", ".xlsx")


def write_features(path: str | Path, features: Features) -> None:
    """Write the layers, the readout and the stimuli's names as one HDF5 file.

    Parameters
    ----------
    path
        The file to write, which a study can name as its backbone.
    features
        Stored exactly as they are.
    """
    write_archive(
        Path(path), "features", VERSION, encode(features) | {"stimuli": np.array(features.stimuli, str)}
    )


def read_features(path: str | Path, standardise: bool = True) -> Features:
    """Read a file from `write_features`, an ``.npz`` or a table.

    An ``.npz`` holds the names in ``stimuli`` and one (stimuli, ...) array per layer, from early to late. A
    table has a ``stimulus`` column and one column per unit, which together make the layer ``features``.

    Parameters
    ----------
    path
        The file.
    standardise
        Z-score each column of a table or an ``.npz`` over the file's rows, so that its unit does not matter.
        A file from `write_features` is never changed, since its readout fits its values.

    Returns
    -------
    Features
        With (stimuli, units) float32 layers.
    """
    path = present(Path(path))
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx") and not h5py.is_hdf5(path):
        names, layers = _read_columns(path)
    elif path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
        names, layers = _read_arrays(path)
    else:
        return read_archive(path, "features", VERSION, format1.features)
    stimuli = tuple(names.astype(str).tolist())
    if repeated := [name for name, count in Counter(stimuli).items() if count > 1]:
        raise InputError(f"{path} has several rows for {listing(repeated)}. Keep one for each stimulus.")
    if not layers or not stimuli:
        raise InputError(f"{path} holds no features. Add them beside the stimuli's names.")
    for name, layer in layers.items():
        if layer.dtype.kind not in "biuf" or layer.shape[:1] != (len(stimuli),):
            raise InputError(
                f"{path}: {name!r} must hold one row of numbers for each of the {len(stimuli)} stimuli, "
                f"but is {layer.dtype} of shape {layer.shape}. Transpose it, or leave it out."
            )
        layers[name] = layer.reshape(len(stimuli), -1).astype(float)
        if (bad := ~np.isfinite(layers[name]).all(axis=1)).any():
            raise InputError(f"{path}: {name!r} has missing values for {listing(names[bad])}. Fill them in.")
        layers[name] = z_score(layers[name], layers[name]) if standardise else layers[name].astype(np.float32)
    source = f"precomputed ({path.name}){', z-scored' * standardise}"
    return Features(stimuli, layers, None, source, tuple(layers) if standardise else ())


def check(settings: BackboneSettings, clips: Sequence[Clip]) -> None:
    """Refuse a file that cannot be read, or that lacks a stimulus or a layer."""
    extract(settings, clips, Runner())


def extract(settings: BackboneSettings, clips: Sequence[Clip], runner: Runner) -> Features:
    """Keep the file's rows that are named after the clips or their files, and the layers that are asked for."""
    features = read_features(path := Path(settings.backbone))
    rows = match_rows(path, features.stimuli, clips, "features")
    names = settings.choose_layers(list(features.layers)) or features.layers
    layers = {name: features.layers[name][rows] for name in names}
    readout = features.readout if features.readout and features.readout.layer in layers else None
    return Features(tuple(clip.name for clip in clips), layers, readout, features.backbone, features.z_scored)


outline = extract


def _read_columns(path: Path) -> tuple[Array, Arrays]:
    table = read_table(path, ["stimulus"])
    require_filled(path, table, "stimulus")
    cells = table.drop(columns="stimulus")
    try:  # thousands of columns are common, and `numbers` takes one at a time
        units = cells.to_numpy(object).astype(float)
    except ValueError:
        units = np.column_stack([numbers(path, cells, column) for column in cells])
    return table["stimulus"].to_numpy(), {"features": units} if units.size else {}


def _read_arrays(path: Path) -> tuple[Array, Arrays]:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except (ValueError, OSError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects ({error}). "
            "Save names as numpy.array(names, dtype=str)."
        ) from error
    names = arrays.pop("stimuli", arrays.pop("stimulus", None))
    if names is None:
        raise InputError(f"{path} has {listing(arrays)} but no 'stimuli'. Add an array that names each row.")
    return names.ravel(), arrays
