"""Betas of first-level SPM models."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from actdecode.data import InputError, listing
from actdecode.fmri.betas.matlab import read_mat
from actdecode.fmri.betas.search import files_under, one_each
from actdecode.fmri.betas.stored import Catalogue, Stored
from actdecode.fmri.formats import open_image, reading
from actdecode.store.settings import Location

COLUMN = re.compile(r"Sn\((\d+)\) (.+)\*bf\(1\)")
MODULATOR = re.compile(r"x.*\^\d+$")
UNUSED = ("xY", "xVi", "xVol", "xCon", "Vbeta", "VM", "VResMS", "xKXs", "pKX", "nKX", "Bcov", "K", "W", "V")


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
            for column, session, name in models[owner.path]:
                image = open_image([_beta(owner.path, column)])
                found.add(image, [0], subject=owner.subject, stimulus=name, run=owner.run(session))
        return found


def _conditions(path: Path, notes: list[str]) -> list[tuple[int, str, str]]:
    """Return the column, from 1, the session and the name of each condition's main regressor."""
    with reading(path, "an SPM model"):
        model = read_mat(path, ["SPM"], UNUSED)["SPM"]
        declared = set(_text(_field(_field(model.get("Sess"), "U"), "name")))
        if not declared:
            notes.append(f"{path} was passed over: it is not a first-level model with conditions.")
            return []
        names = list(_text(model["xX"]["name"]))
        is_used = np.any(np.reshape(model["xX"]["X"], (-1, len(names))), axis=0)
        basis = str(model.get("xBF", {}).get("name", "hrf"))
    if not basis.startswith("hrf") and any(name.endswith("*bf(2)") for name in names):
        raise InputError(
            f"{path} uses the basis {basis!r}, where no one beta is a condition's response. Fit the "
            "canonical HRF, or list contrast images in a 'table'."
        )
    conditions, unused = [], []
    for column, (name, used) in enumerate(zip(names, is_used, strict=True), start=1):
        if (match := COLUMN.fullmatch(name)) and match[2] in declared and not MODULATOR.search(match[2]):
            if used:
                conditions.append((column, match[1], match[2]))
            else:
                unused.append(name)
    if unused:
        notes.append(f"{path} has no events for {listing(unused)}, which count as missing.")
    return conditions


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
