"""Single-trial betas from GLMsingle, as its Python and MATLAB versions save them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from actdecode.data import Array, InputError, Space
from actdecode.data.loading import reading
from actdecode.data.responses import TIMES
from actdecode.fmri.betas.catalogue import Catalogue
from actdecode.fmri.betas.matfiles import read_mat
from actdecode.fmri.betas.pickled import read_pickled
from actdecode.fmri.betas.regrid import Order, place
from actdecode.fmri.betas.search import Found, files_under, one_each
from actdecode.fmri.betas.stored import Stored, for_subject
from actdecode.fmri.betas.trials import from_conditions, from_events, from_list, read_design
from actdecode.fmri.formats import Image, check_size
from actdecode.store.memory import require_memory
from actdecode.store.settings import Location

MODELS = ("typed_fithrf_glmdenoise_rr", "typec_fithrf_glmdenoise", "typeb_fithrf")
"""Best first. Type A has one beta for all trials together."""
SLAB = 1 << 25
"""How many values are read at a time."""


class GlmSingle(Stored):
    """Single-trial betas from GLMsingle. A `mask` gives them their place, since GLMsingle saves no affine."""

    glmsingle: Location
    """GLMsingle's output folder, a folder of those, or a pattern with wildcards."""
    conditions: Location | None = None
    """A file that names the stimulus of each column of the design, one a line. `{subject}` is filled in."""
    events: Location | None = None
    """In place of `conditions`: a pattern for BIDS events files, one per run, such as
    `bids/{subject}/func/*_events.tsv`. They are checked against GLMsingle's own record of the trials."""
    trials: Location | None = None
    """In place of both: a file that names every trial in time order, perhaps with its `run` and `onset`."""

    @model_validator(mode="after")
    def _one_kind_of_labels(self) -> Self:
        if [self.conditions, self.events, self.trials].count(None) != 2:
            raise ValueError("GLMsingle saves no names: give one of 'conditions', 'events' and 'trials'")
        return self

    def catalogue(self) -> Catalogue:
        """Open the best model of each folder, and label its trials."""
        found = Catalogue()
        owners = one_each("glmsingle", self.glmsingle, best_models(self.glmsingle), "type B, C or D model")
        for owner in owners:
            image = open_model(owner.path, self.open_mask(self.mask_files(owner.subject)))
            if (design := read_design(owner.path)) is not None and len(design) != image.rows:
                raise InputError(
                    f"{owner.path} has {image.rows:,} trials, but its DESIGNINFO lists {len(design):,}. They "
                    "must come from the same call of GLMsingle."
                )
            trials = self._label_trials(owner, image.rows, design)
            trials["run"] = trials["run"].map(owner.run)
            found.add(image, range(image.rows), **owner.labels() | dict(trials.items()))
        if len(kinds := sorted({owner.path.stem for owner in owners})) > 1:
            found.notes.append(f"The betas come from different GLMsingle models: {', '.join(kinds)}.")
        return found

    def _label_trials(self, owner: Found, count: int, design: pd.DataFrame | None) -> pd.DataFrame:
        """Return the labels of each trial. The design's runs, and its times where no others are given, join them."""
        if self.events:
            trials = from_events(for_subject(self.events, owner.subject), owner, count, design, self.ignore)
        elif self.trials:
            trials = from_list(for_subject(self.trials, owner.subject), owner.path, count, design)
        else:
            assert self.conditions is not None
            trials = from_conditions(for_subject(self.conditions, owner.subject), owner.path, design)
        trials = trials.reset_index(drop=True)
        if design is None:
            return trials
        times = {name: design[name] for name in TIMES if name in design and name not in trials}
        return trials.assign(run=design["run"], **times)


def best_models(root: Path) -> list[Path]:
    """Return the file of the most complete model in each output folder at or under a path."""
    files = files_under(root, [f"{model}.{kind}" for model in MODELS for kind in ("npy", "hdf5", "mat")])
    best: dict[Path, Path] = {}
    for file in files:
        best[file.parent] = min(best.get(file.parent, file), file, key=lambda f: MODELS.index(f.stem.lower()))
    return list(best.values())


def open_model(path: Path, mask: Space | None) -> Image:
    """Open one model's betas. A NIfTI mask gives them their place."""
    with reading(path, "GLMsingle's betas"):
        betas, order = _betas(path)
    *shape, trials = betas.shape if order == "C" else betas.shape[::-1]
    check_size(path, trials, int(np.prod(shape)))
    space = place(path, tuple(shape), order, mask, listed=order)
    return Image((path,), trials, space, partial(_stream, path))


def _betas(path: Path) -> tuple[Any, Order]:
    """Return the betas, still on disk if the format allows. In the order ``F``, their axes are reversed."""
    import h5py

    if path.suffix.lower() == ".npy":
        return read_pickled(path, "betasmd")[0], "C"
    if path.suffix.lower() == ".hdf5":
        betas = h5py.File(path)["betasmd"]
        if betas.shape is None:
            raise InputError(f"{path} holds no betas: its 'betasmd' is empty. Run GLMsingle again.")
        return betas, "C"
    if h5py.is_hdf5(path):  # MATLAB's v7.3
        return h5py.File(path)["modelmd"], "F"
    return read_mat(path, ["modelmd"])["modelmd"].T, "F"


def _stream(path: Path, rows: Array, columns: Array) -> Iterator[Array]:
    betas, order = _betas(path)
    if order == "F":
        step = max(1, SLAB // int(np.prod(betas.shape[1:])))
        for start in range(0, len(rows), step):
            block = betas[rows[start : start + step]]
            yield block.reshape(len(block), -1).take(columns, axis=1)
        return
    # Each voxel's trials lie together, so the file is read once, in slabs of voxels.
    require_memory(4 * len(rows) * len(columns), f"Reading {path}", "Give a mask, or a smaller one.")
    values = np.empty((len(rows), len(columns)), np.float32)
    plane, trials = int(np.prod(betas.shape[1:-1])), betas.shape[-1]
    step = max(1, SLAB // (plane * trials))
    for start in range(0, len(betas), step):
        here = np.flatnonzero((columns >= start * plane) & (columns < (start + step) * plane))
        slab = betas[start : start + step].reshape(-1, trials)
        values[:, here] = slab[np.ix_(columns[here] - start * plane, rows)].T
    yield values
