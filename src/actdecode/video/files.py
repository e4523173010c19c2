"""Features on disk: our own format, and what other programs computed."""

import pickle
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from actdecode.data import Array, Arrays, Features, InputError, listing, suggest
from actdecode.data.codec import encode
from actdecode.store import format1
from actdecode.store.archive import read_archive, write_archive
from actdecode.store.tables import numbers, read_table, require_filled
from actdecode.video.clips import Clip
from actdecode.video.names import Directory

VERSION = 2
SUFFIXES = (".h5", ".hdf5", ".npz", ".csv", ".tsv", ".xlsx")


def write_features(path: Path, features: Features) -> None:
    """Write the layers, the readout and the stimuli's names as one HDF5 file."""
    write_archive(path, "features", VERSION, encode(features) | {"stimuli": np.array(features.stimuli, str)})


def read_features(path: Path) -> Features:
    """Read a file from `write_features`, an ``.npz`` or a table.

    An ``.npz`` holds the names in ``stimuli`` and one (stimuli, ...) array per layer, from early to late. A
    table has a ``stimulus`` column and one column per unit, which together make the layer ``features``.
    """
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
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
        layers[name] = layer.reshape(len(stimuli), -1).astype(np.float32)
        if (bad := ~np.isfinite(layers[name]).all(axis=1)).any():
            raise InputError(f"{path}: {name!r} has missing values for {listing(names[bad])}. Fill them in.")
    return Features(stimuli, layers, backbone=f"precomputed ({path.name})")


def select(path: Path, features: Features, clips: Sequence[Clip], layers: Sequence[str]) -> Features:
    """Keep the rows from `path` that are named after some clips or their files, and some layers, or all."""
    directory, owners, rows = Directory(features.stimuli), dict[int, Clip](), []
    for clip in clips:
        whole = clip.path.is_file() and clip.start is None and clip.end is None
        found = directory.find(clip.name) or (directory.find(str(clip.path)) if whole else [])
        if len(found) != 1:
            raise InputError(
                f"{path} has {'several rows of' if found else 'no'} features for the stimulus {clip.name!r}. "
                f"{suggest(clip.name, features.stimuli)} Name each row after its stimulus or its file."
            )
        rows.append(features.stimuli[found[0]])
        if (owner := owners.setdefault(found[0], clip)) != clip and not (whole and owner.path == clip.path):
            raise InputError(
                f"{path} has only the row {rows[-1]!r} for both {owner.name!r} and {clip.name!r}. Give each one."
            )
    kept = {name: features.layers[name] for name in layers or features.layers}
    readout = features.readout if features.readout and features.readout.layer in kept else None
    return replace(
        replace(features, layers=kept, readout=readout).take(rows), stimuli=tuple(clip.name for clip in clips)
    )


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
