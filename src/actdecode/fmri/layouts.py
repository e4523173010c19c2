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
from actdecode.fmri.betas import brainvoyager, glmsingle, matlab
from actdecode.fmri.betas.draft import IMAGES, draft_table, is_mask, loose_images
from actdecode.fmri.betas.search import SUBJECT, files_under, whose
from actdecode.fmri.betas.stored import for_subject
from actdecode.fmri.betas.table import Table
from actdecode.fmri.formats import open_image
from actdecode.fmri.images import masked, read_mask
from actdecode.store.tables import TABLES, read_table

NAME_THE_SPACE = 'For Brodmann areas, name the template if the files do not: space = "MNI" or "Talairach".'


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


def recognise(path: Path, folder: Path | None = None) -> Recognised:
    """Say how to read a file or folder, for a study in `folder` (by default, beside the data)."""
    path = path.absolute()
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    folder = (folder or (path if path.is_dir() else path.parent)).resolve()

    def relative(value: object) -> object:
        return Path(os.path.relpath(value, folder)).as_posix() if isinstance(value, Path) else value

    for look in (_table, _bids, _glmsingle, _spm, _brainvoyager, _matlab, _images):
        if found := look(path.parent.resolve() / path.name if path.is_file() else path.resolve()):
            settings = {key: relative(value) for key, value in found.settings.items()}
            return replace(
                found, settings=settings, drafts={n: t.map(relative) for n, t in found.drafts.items()}
            )
    raise InputError(
        f"{path} holds no responses that actdecode knows. It looked for a table with the columns 'subject' "
        "and 'file'; a BIDS or fMRIPrep folder; GLMsingle's type B, C or D model; SPM.mat; a BrainVoyager "
        ".glm; a MATLAB matrix with condition names; and betas in NIfTI, CIFTI, GIFTI or .npy files. "
        "BOLD runs must be laid out as BIDS."
    )


def _table(path: Path) -> Recognised | None:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    texts = (file for file in files if file.suffix.lower() in TABLES)
    if not (table := next((file for file in texts if _works(read_table, file, ["subject", "file"])), None)):
        return None
    mask = _mask(table.parent, lambda mask: Table(table=table, mask=(mask,)).plan())
    return Recognised("a table of responses", {"table": table} | mask, notes=(NAME_THE_SPACE,))


def _bids(path: Path) -> Recognised | None:
    settings = bids.recognise(path) if path.is_dir() else None
    return Recognised("BOLD runs in BIDS", settings) if settings else None


def _glmsingle(path: Path) -> Recognised | None:
    if not (models := glmsingle.best_models(path)):
        return None
    subject = whose(models)[0].subject
    mask = _mask(path, lambda mask: glmsingle.open_model(models[0], read_mask(for_subject(mask, subject))))
    count = 1 + max(glmsingle.read_design(model)[0].max() for model in models)
    numbered = [f"condition-{n + 1}" for n in range(count)]
    names = pd.DataFrame({"stimulus": numbered, "action": numbered})
    notes = [
        "GLMsingle saves no names. In conditions.tsv, name the stimulus and the action of each column of the "
        "design; or replace 'conditions' with events = \"bids/{subject}/func/*_events.tsv\".",
        NAME_THE_SPACE if mask else "GLMsingle saves no affine. For regions and maps, give a NIfTI 'mask'.",
    ]
    settings = {"glmsingle": path, "conditions": "conditions.tsv"} | mask
    return Recognised("GLMsingle's single-trial betas", settings, {"conditions.tsv": names}, tuple(notes))


def _spm(path: Path) -> Recognised | None:
    if not files_under(path, ["spm.mat"]):
        return None
    notes = "List conditions that are not stimuli, such as fixation, under 'ignore'.", NAME_THE_SPACE
    return Recognised("first-level SPM models", {"spm": path}, notes=notes)


def _brainvoyager(path: Path) -> Recognised | None:
    if not files_under(path, brainvoyager.NAMES):
        return None
    return Recognised("BrainVoyager GLMs", {"brainvoyager": path}, notes=(NAME_THE_SPACE,))


def _matlab(path: Path) -> Recognised | None:
    for file in files_under(path, ["*.mat"]):
        # FSL's transforms share the suffix, and are not MATLAB files.
        with suppress(InputError):
            if matrices := matlab.discover(variables := matlab.read_variables(file)):
                break
    else:
        return None
    notes = ["Check that 'matrices' names the betas, and no other statistic of them."]
    if matlab.overlap(variables, matrices):
        notes.append(f"Only the first of these is read: {', '.join(matrix.betas for matrix in matrices)}.")
        matrices = matrices[:1]
    settings: dict[str, Any] = {"matrices": [m.model_dump(exclude_defaults=True) for m in matrices]}
    if len(matlab.default_box()) in np.shape(variables[matrices[0].betas]):
        settings["grid"] = "brainvoyager"
        notes.append(
            "The number of voxels is that of BrainVoyager's default Talairach box. Check that it is."
        )
    settings |= _mask(path, lambda mask: matlab.Matlab(matlab=file, mask=(mask,), **settings).plan())
    return Recognised("MATLAB matrices", {"matlab": path} | settings, notes=tuple(notes))


def _images(path: Path) -> Recognised | None:
    if not (files := loose_images(path)):
        return None
    table, notes = draft_table(files)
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
