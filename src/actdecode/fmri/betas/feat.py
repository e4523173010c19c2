"""Betas of first-level FSL FEAT analyses."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actdecode.data import Array, InputError, Space, listing
from actdecode.data.loading import reading
from actdecode.data.masks import same_grid
from actdecode.fmri.betas.catalogue import Catalogue
from actdecode.fmri.betas.labels import timing
from actdecode.fmri.betas.regrid import regrid
from actdecode.fmri.betas.search import files_under, one_each
from actdecode.fmri.betas.stored import Stored
from actdecode.fmri.formats import Image, grid_space, open_image
from actdecode.fmri.images import OWN_SPACES
from actdecode.store.settings import Location
from actdecode.store.tables import read_text

SETTING = re.compile(r'^[ \t]*set fmri\((\S+)\)[ \t]+"?(.*?)"?[ \t\r]*$', re.MULTILINE)
THREE_COLUMNS, INTERACTION, VOXELWISE, EMPTY = 3, 4, 9, 10
"""Shapes of an explanatory variable (EV)."""
BASES = (4, 5, 6, 7)
"""The convolutions that are sets of basis functions: gamma, sine, FIR and custom."""


class Condition(NamedTuple):
    """An EV's title, the number of its ``pe`` image, and its (events, 3) onsets, durations and heights."""

    name: str
    number: int
    events: Array


class Feat(Stored):
    """Betas of first-level FSL FEAT analyses: one response for each condition of each run."""

    feat: Location
    """A `.feat` folder, a folder of them, or a pattern with wildcards."""

    def catalogue(self) -> Catalogue:
        """Find the parameter estimate of each condition."""
        found = Catalogue()
        for owner in one_each("feat", self.feat, first_levels(self.feat), "first-level .feat folder"):
            folder = owner.path.parent
            for condition in _conditions(owner.path, found.notes):
                image = open_image([_image_file(folder / "stats" / f"pe{condition.number}")])
                if self.space.casefold() not in OWN_SPACES:
                    image = _in_standard_space(image, folder / "reg", found.notes)
                times = timing(condition.events[:, 0], condition.events[:, 1])
                labels = owner.labels("" if owner.scan else 1) | times
                found.add(image, [0], stimulus=condition.name, **labels)
        if not found.samples:
            raise InputError(f"[responses] feat: no analysis at or under {self.feat} has a condition.")
        found.notes = list(dict.fromkeys(found.notes))
        return found


def first_levels(root: Path) -> list[Path]:
    """Return the ``design.fsf`` of each first-level analysis at or under a path."""
    designs = [path for path in files_under(root, ["design.fsf"]) if path.with_name("stats").is_dir()]
    return [path for path in designs if _settings(path).get("level") == "1"]


def _settings(path: Path) -> dict[str, str]:
    return dict(SETTING.findall(read_text(path)))


def _conditions(path: Path, notes: list[str]) -> list[Condition]:
    """Return the EVs that are conditions, in time order. FEAT gives a derivative the number after its EV's."""
    design, conditions, others, number = _settings(path), [], [], 1
    with reading(path, "a FEAT design"):
        for ev in range(1, int(design["evs_orig"]) + 1):
            name = design.get(f"evtitle{ev}") or f"EV{ev}"
            shape, convolution = int(design[f"shape{ev}"]), int(design.get(f"convolve{ev}", 0))
            if convolution in BASES:
                raise InputError(
                    f"{path} fits {name!r} with basis functions, where no one beta is its response. Fit one "
                    "HRF, or list contrast images in a 'table'."
                )
            events = _events(path.parent, ev) if shape == THREE_COLUMNS else np.empty((0, 3))
            is_modulator = (events[:, 2] < 0).any()
            if convolution and shape not in (INTERACTION, VOXELWISE, EMPTY) and not is_modulator:
                conditions.append(Condition(name, number, events[events[:, 2] > 0]))
            else:
                others.append(name)
            number += 1 + int(design.get(f"deriv_yn{ev}", 0))
        if int(design.get("evs_real", number - 1)) != number - 1:
            raise ValueError(f"its EVs make {number - 1} regressors, but it says {design['evs_real']}")
    if others:
        notes.append(f"The EVs {listing(others)} are empty, confounds or modulators, and were left out.")
    if all(len(condition.events) for condition in conditions):
        conditions.sort(key=lambda condition: condition.events[:, 0].mean())
    return conditions


def _events(folder: Path, ev: int) -> Array:
    """Read FEAT's own copy of an EV's timing. The path in its design is wrong as soon as files are moved."""
    path = folder / "custom_timing_files" / f"ev{ev}.txt"
    with reading(path, "three columns of timing"):
        return np.array(read_text(path).split() if path.is_file() else [], float).reshape(-1, 3)


def _image_file(stem: Path) -> Path:
    options = [stem.with_suffix(suffix) for suffix in (".nii.gz", ".nii", ".img")]
    if (path := next(filter(Path.is_file, options), None)) is None:
        raise InputError(f"{options[0]} is missing. Let FEAT finish, or copy the whole .feat folder.")
    return path


def _in_standard_space(image: Image, folder: Path, notes: list[str]) -> Image:
    """Apply FEAT's linear registration, if there is one. FEAT leaves each run's betas where the head then was."""
    if not (matrix := folder / "example_func2standard.mat").is_file():
        return image
    standard = open_image([_image_file(folder / "standard")])
    assert standard.space.affine is not None
    with reading(matrix, "a FLIRT matrix"):
        move = np.linalg.solve(_flirt_axes(standard.space), np.loadtxt(matrix) @ _flirt_axes(image.space))
    registered = grid_space(image.space.shape, standard.space.affine @ move, standard.space.name)
    image = replace(image, paths=(*image.paths, matrix, *standard.paths), space=registered)
    if same_grid(registered, standard.space):
        return image
    notes.append(
        "FEAT's betas were put in its standard space by its linear registration. No warp was applied."
    )
    return regrid(image, standard.space)


def _flirt_axes(space: Space) -> Array:
    """Return the (4, 4) map from voxels to FLIRT's coordinates: mm from a corner, with x reversed if stored as RAS."""
    assert space.affine is not None
    axes = np.diag([*np.linalg.norm(space.affine[:3, :3], axis=0), 1])
    if np.linalg.det(space.affine) > 0:
        axes[0] = -axes[0, 0], 0, 0, (space.shape[0] - 1) * axes[0, 0]
    return axes
