"""Betas of first-level SPM models."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from actdecode.data import Array, InputError, listing
from actdecode.data.loading import reading
from actdecode.fmri.betas.catalogue import Catalogue
from actdecode.fmri.betas.labels import timing
from actdecode.fmri.betas.matfiles import read_mat
from actdecode.fmri.betas.search import files_under, one_each
from actdecode.fmri.betas.stored import Stored
from actdecode.fmri.formats import open_image
from actdecode.store.settings import Location

COLUMN = re.compile(r"Sn\((\d+)\) (.+)\*bf\(1\)")
MODULATOR = re.compile(r"x.*\^\d+$")
UNUSED = ("xY", "xVi", "xVol", "xCon", "Vbeta", "VM", "VResMS", "xKXs", "pKX", "nKX", "Bcov", "K", "W", "V")


class Condition(NamedTuple):
    """A condition in one session: its column of the design, from 1, and its events in seconds."""

    column: int
    session: int
    name: str
    onsets: Array
    durations: Array


class Spm(Stored):
    """Betas of first-level SPM models: one response for each condition of each session."""

    spm: Location
    """A folder with `SPM.mat` and its betas, a folder of those, or a pattern with wildcards."""

    def catalogue(self) -> Catalogue:
        """Find the beta image of each condition."""
        found, models = Catalogue(), {}
        for path in files_under(self.spm, ["spm.mat"]):
            if conditions := _conditions(path, found.notes):
                models[path] = conditions
        for owner in one_each("spm", self.spm, list(models), "first-level SPM.mat"):
            for condition in models[owner.path]:
                image = open_image([_beta(owner.path, condition.column)])
                labels = owner.labels(condition.session) | timing(condition.onsets, condition.durations)
                found.add(image, [0], stimulus=condition.name, **labels)
        return found


def _conditions(path: Path, notes: list[str]) -> list[Condition]:
    """Return each condition's main regressor, in time order."""
    with reading(path, "an SPM model"):
        model = read_mat(path, ["SPM"], UNUSED)["SPM"]
        declared = set(_text(_field(_field(model.get("Sess"), "U"), "name")))
        if not declared:
            notes.append(f"{path} was passed over: it is not a first-level model with conditions.")
            return []
        names = list(_text(model["xX"]["name"]))
        is_used = np.any(np.reshape(model["xX"]["X"], (-1, len(names))), axis=0)
        basis = str(model.get("xBF", {}).get("name", "hrf"))
        events = _events(model)
    if not basis.startswith("hrf") and any(name.endswith("*bf(2)") for name in names):
        raise InputError(
            f"{path} uses the basis {basis!r}, where no one beta is a condition's response. Fit the "
            "canonical HRF, or list contrast images in a 'table'."
        )
    conditions, unused = [], []
    for column, (name, used) in enumerate(zip(names, is_used, strict=True), start=1):
        if (match := COLUMN.fullmatch(name)) and match[2] in declared and not MODULATOR.search(match[2]):
            if used:
                session, title = int(match[1]), match[2]
                times = events.get((session, title), (np.empty(0), np.empty(0)))
                conditions.append(Condition(column, session, title, *times))
            else:
                unused.append(name)
    if unused:
        notes.append(f"{path} has no events for {listing(unused)}, which count as missing.")
    if all(len(condition.onsets) for condition in conditions):
        conditions.sort(key=lambda condition: (condition.session, condition.onsets.mean()))
    return conditions


def _events(model: dict[str, Any]) -> dict[tuple[int, str], tuple[Array, Array]]:
    """Return the onsets and durations of each session's conditions in seconds. SPM may count them in scans."""
    basis = model.get("xBF", {})
    in_scans = basis.get("UNITS") == "scans"
    seconds = float(basis.get("dt", np.nan)) * float(basis.get("T", np.nan)) if in_scans else 1.0
    events = {}
    for session, entry in enumerate(_elements(model["Sess"], "U"), start=1):
        for condition in _elements(entry.get("U"), "ons"):
            onsets, durations = (seconds * np.ravel(condition.get(key, [])) for key in ("ons", "dur"))
            events[session, next(_text(condition.get("name")), "")] = onsets, durations
    return events


def _elements(structs: Any, field: str) -> list[dict[str, Any]]:
    """Return a struct array as a dict for each element. It is read as one dict, where `field` is then a list."""
    if not isinstance(structs, dict):
        return list(structs) if _is_list(structs) else []
    if not isinstance(structs.get(field), list):
        return [structs]
    lists = {name: values for name, values in structs.items() if isinstance(values, list)}
    return [{name: values[n] for name, values in lists.items()} for n in range(len(structs[field]))]


def _field(structs: Any, name: str) -> list[Any]:
    """Struct arrays are read as dicts or as lists of them, depending on their size and the file's version."""
    if isinstance(structs, dict):
        return [structs.get(name)]
    return [value for item in structs for value in _field(item, name)] if _is_list(structs) else []


def _text(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif _is_list(value):
        for item in value:
            yield from _text(item)


def _is_list(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _beta(model: Path, column: int) -> Path:
    """Look beside the model: the folder that it records is wrong as soon as the files are moved."""
    options = [model.with_name(f"beta_{column:04}{suffix}") for suffix in (".nii", ".nii.gz", ".img")]
    for path in options:
        if path.is_file():
            return path
    raise InputError(f"{options[0]} is missing. Estimate the model in SPM, or copy its betas beside {model}.")
