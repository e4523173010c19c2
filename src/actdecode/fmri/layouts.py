"""Recognising what a file or folder holds, to write the `[responses]` table for it."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from actdecode.data import InputError
from actdecode.fmri import bids
from actdecode.fmri.betas import brainvoyager, feat, glmsingle, matfiles, matlab
from actdecode.fmri.betas.draft import IMAGES, draft_table, guess_columns, is_mask, loose_images
from actdecode.fmri.betas.search import SUBJECT, files_under, whose
from actdecode.fmri.betas.stored import for_subject
from actdecode.fmri.betas.table import Table
from actdecode.fmri.betas.trials import read_design
from actdecode.fmri.formats import header_tr, open_image
from actdecode.fmri.images import masked, read_mask
from actdecode.fmri.loose_runs import draft_runs, mask_of_matrix
from actdecode.fmri.timeseries.files import is_matlab
from actdecode.fmri.unrecognised import why_not
from actdecode.store.tables import TABLES, read_table

NAME_THE_SPACE = 'For Brodmann areas, name the template if the files do not: space = "MNI" or "Talairach".'
GIVE_THE_TR = "Under [responses], give the seconds between volumes, as in tr = 2."
CHECK_THE_LAG = (
    "If the series were already shifted by the haemodynamic delay, write lag = 0 under [responses]."
)
LIST_THE_IGNORED = "List conditions that are not stimuli, such as fixation, under 'ignore'."


@dataclass(frozen=True)
class Recognised:
    """What was found, and all that a study of it needs.

    Attributes
    ----------
    summary
        What the data are, in a few words.
    settings
        The `[responses]` table as plain TOML values, with paths relative to the study's folder.
    drafts
        Tables that `settings` names and that do not exist yet, by file name, for `write_table`.
    notes
        What the user should check or fill in, one sentence each.
    """

    summary: str
    settings: dict[str, Any]
    drafts: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def recognise(path: str | Path, folder: str | Path | None = None) -> Recognised:
    """Say how to read a file or folder.

    Parameters
    ----------
    path
        A table, another tool's output, a BIDS folder, or a folder of images.
    folder
        Where the study will be. By default, beside the data.
    """
    path = Path(path).absolute()
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    folder = Path(folder or (path if path.is_dir() else path.parent)).resolve()

    def relative(value: object) -> object:
        return relative_path(value, folder) if isinstance(value, Path) else value

    for look in (_table, _bids, _glmsingle, _spm, _feat, _brainvoyager, _matlab, _series, _images):
        if found := look(path.parent.resolve() / path.name if path.is_file() else path.resolve()):
            settings = {key: relative(value) for key, value in found.settings.items()}
            return replace(
                found, settings=settings, drafts={n: t.map(relative) for n, t in found.drafts.items()}
            )
    raise InputError(why_not(path))


def relative_path(path: Path, folder: Path) -> str:
    """Return a path as a study in `folder` names it. One on another Windows drive can only be absolute."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return path.absolute().as_posix()


def _table(path: Path) -> Recognised | None:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    texts = (file for file in files if file.suffix.lower() in TABLES)
    if not (table := next((file for file in texts if _works(read_table, file, ["subject", "file"])), None)):
        return None
    rows = read_table(table, ["subject", "file"])
    if "events" in rows:
        return Recognised(
            "time series", {"timeseries": table}, notes=(GIVE_THE_TR, CHECK_THE_LAG, NAME_THE_SPACE)
        )
    mask = _mask(table.parent, lambda mask: Table(table=table, mask=(mask,)).plan())
    columns = guess_columns(rows)
    settings = {"table": table} | {f"{name}_column": column for name, column in columns.items()} | mask
    notes = [
        f"The column {column!r} was taken to name each {name}. Check that it does."
        for name, column in columns.items()
    ]
    return Recognised("a table of responses", settings, notes=(*notes, NAME_THE_SPACE))


def _bids(path: Path) -> Recognised | None:
    settings = bids.recognise(path) if path.is_dir() else None
    return Recognised("BOLD runs in BIDS", settings) if settings else None


def _glmsingle(path: Path) -> Recognised | None:
    if not (models := glmsingle.best_models(path)):
        return None
    subject = whose(models)[0].subject
    mask = _mask(path, lambda mask: glmsingle.open_model(models[0], read_mask(for_subject(mask, subject))))
    place = (
        NAME_THE_SPACE if mask else "GLMsingle saves no affine. For regions and maps, give a NIfTI 'mask'."
    )
    events = 'events = "bids/{subject}/func/*_events.tsv"'
    designs = [design for model in models if (design := read_design(model)) is not None]
    if len(designs) == len(models):
        key, count = "conditions", 1 + max(design["condition"].max() for design in designs)
        numbered = [f"condition-{n + 1}" for n in range(count)]
        names = pd.DataFrame({"stimulus": numbered, "action": numbered})
        todo = (
            "GLMsingle saves no names. In conditions.tsv, give the stimulus and action of each design column"
        )
    else:
        key, count = "trials", glmsingle.open_model(models[0], None).rows
        names = pd.DataFrame({"trial": range(1, count + 1), "stimulus": "", "action": "", "run": ""})
        todo = "There is no DESIGNINFO. In trials.tsv, give the stimulus, action and run of every trial in time order"
    settings = {"glmsingle": path, key: f"{key}.tsv"} | mask
    notes = f"{todo}; or replace {key!r} with {events}.", place
    return Recognised("GLMsingle's single-trial betas", settings, {f"{key}.tsv": names}, notes)


def _spm(path: Path) -> Recognised | None:
    if not files_under(path, ["spm.mat"]):
        return None
    return Recognised("first-level SPM models", {"spm": path}, notes=(LIST_THE_IGNORED, NAME_THE_SPACE))


def _feat(path: Path) -> Recognised | None:
    if not feat.first_levels(path):
        return None
    return Recognised("first-level FEAT analyses", {"feat": path}, notes=(LIST_THE_IGNORED, NAME_THE_SPACE))


def _brainvoyager(path: Path) -> Recognised | None:
    if not files_under(path, brainvoyager.NAMES):
        return None
    return Recognised("BrainVoyager GLMs", {"brainvoyager": path}, notes=(NAME_THE_SPACE,))


def _matlab(path: Path) -> Recognised | None:
    files = files_under(path, ["*.mat"])
    for file in files:
        # FSL's transforms share the suffix, and are not MATLAB files.
        with suppress(InputError):
            if matrices := matfiles.discover(variables := matfiles.read_variables(file)):
                break
    else:
        return None
    notes = ["Check that 'matrices' names the betas, and no other statistic of them."]
    if matfiles.overlap(variables, matrices):
        notes.append(f"Only the first of these is read: {', '.join(matrix.betas for matrix in matrices)}.")
        matrices = matrices[:1]
    if len(cells := matfiles.split_cells(variables, matrices[0].betas)) > 1:
        subjects = {found.subject for found in whose(files)}
        each = "subject" if len(subjects) == 1 else "run"
        matrices = [matrices[0].model_copy(update={"cells": each}), *matrices[1:]]
        notes.append(f"Each cell of {matrices[0].betas} was taken to be a {each}. If not, change 'cells'.")
    settings: dict[str, Any] = {"matrices": [m.model_dump(exclude_defaults=True) for m in matrices]}
    if len(matlab.default_box()) in np.shape(cells[0][matrices[0].betas]):
        settings["grid"] = "brainvoyager"
        notes.append(
            "The number of voxels is that of BrainVoyager's default Talairach box. Check that it is."
        )
    settings |= _mask(path, lambda mask: matlab.Matlab(matlab=file, mask=(mask,), **settings).plan())
    return Recognised("MATLAB matrices", {"matlab": path} | settings, notes=tuple(notes))


def _series(path: Path) -> Recognised | None:
    if (runs := draft_runs(path)) is None:
        return None
    first = runs["file"].iloc[0]
    settings: dict[str, Any] = {"timeseries": "runs.tsv"}
    timing = GIVE_THE_TR
    if (tr := header_tr(first)) not in (0, 1):  # Converters write 1 when they do not know.
        settings["tr"] = tr
        timing = f"The headers give tr = {tr:g} seconds. Check it."
    if is_matlab(first) and (mask := mask_of_matrix(path, first)):
        settings["mask"] = mask
    notes = (
        "runs.tsv was drafted from the files' names. Check every column.",
        timing,
        CHECK_THE_LAG,
        NAME_THE_SPACE,
    )
    return Recognised("time series", settings, {"runs.tsv": runs}, notes)


def _images(path: Path) -> Recognised | None:
    if not (files := loose_images(path)):
        return None
    table, notes = draft_table(files)
    if len(table) < 2:
        return None
    first, subject = table["file"].iloc[0], table["subject"].iloc[0]
    mask = _mask(path, lambda mask: masked(open_image([first]), read_mask(for_subject(mask, subject))))
    settings = {"table": "responses.tsv"} | mask
    return Recognised("images of responses", settings, {"responses.tsv": table}, (*notes, NAME_THE_SPACE))


def _mask(root: Path, attempt: Callable[[Path], object]) -> dict[str, Path]:
    """Return the `mask` setting if there is one mask, or one per subject, that fits the data."""
    files = [file for file in files_under(root, [*IMAGES, "*.mat"]) if is_mask(file)]
    if len(files) > 1:
        files = list({root / SUBJECT.sub("{subject}", str(file.relative_to(root))) for file in files})
    return {"mask": files[0]} if len(files) == 1 and _works(attempt, files[0]) else {}


def _works(attempt: Callable[..., object], *arguments: object) -> bool:
    with suppress(InputError):
        attempt(*arguments)
        return True
    return False
