"""Single-trial betas from GLMsingle, as its Python and MATLAB versions save them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from actdecode.data import Array, InputError, Space
from actdecode.fmri.betas.labels import read_labels
from actdecode.fmri.betas.matlab import read_mat
from actdecode.fmri.betas.pickled import read_pickled
from actdecode.fmri.betas.regrid import Order, place
from actdecode.fmri.betas.search import Found, expand, files_under, one_each
from actdecode.fmri.betas.stored import Catalogue, Stored, for_subject
from actdecode.fmri.formats import Image, check_size, reading
from actdecode.store.memory import require_memory
from actdecode.store.settings import Location
from actdecode.store.tables import blanked, numbers, read_table

MODELS = ("typed_fithrf_glmdenoise_rr", "typec_fithrf_glmdenoise", "typeb_fithrf")
"""Best first. Type A has one beta for all trials together."""
SLAB = 1 << 25


class GlmSingle(Stored):
    """Single-trial betas from GLMsingle. A `mask` gives them their place, since GLMsingle saves no affine."""

    glmsingle: Location
    """GLMsingle's output folder, a folder of those, or a pattern with wildcards."""
    conditions: Location | None = None
    """A file that names the stimulus of each column of the design, one a line. `{subject}` is filled in."""
    events: Location | None = None
    """In place of `conditions`: a pattern for BIDS events files, one per run, such as
    `bids/{subject}/func/*_events.tsv`. They are checked against GLMsingle's own record of the trials."""

    @model_validator(mode="after")
    def _one_kind_of_labels(self) -> Self:
        if (self.conditions is None) == (self.events is None):
            raise ValueError("GLMsingle saves no names: give either 'conditions' or 'events'")
        return self

    def catalogue(self) -> Catalogue:
        """Open the best model of each folder, and label its trials."""
        found = Catalogue()
        owners = one_each("glmsingle", self.glmsingle, best_models(self.glmsingle), "type B, C or D model")
        for owner in owners:
            image = open_model(owner.path, self.open_mask(self.mask_files(owner.subject)))
            order, counts = read_design(owner.path)
            if not image.rows == len(order) == counts.sum():
                raise InputError(
                    f"{owner.path} has {image.rows:,} trials, but its DESIGNINFO lists {len(order):,} in "
                    f"runs that add up to {counts.sum():,}. They must come from the same call of GLMsingle."
                )
            labels = self._from_events(owner, order, counts) if self.events else self._listed(owner, order)
            runs = np.repeat([owner.run(n + 1) for n in range(len(counts))], counts)
            names = {name: labels[name].to_numpy() for name in ("stimulus", "action")}
            found.add(image, range(image.rows), subject=owner.subject, run=runs, **names)
        if len(kinds := sorted({owner.path.stem for owner in owners})) > 1:
            found.notes.append(f"The betas come from different GLMsingle models: {', '.join(kinds)}.")
        return found

    def _listed(self, owner: Found, order: Array) -> pd.DataFrame:
        assert self.conditions is not None
        labels = read_labels(path := for_subject(self.conditions, owner.subject))
        if order.max() >= len(labels) or len(labels) == len(order) > order.max() + 1:
            raise InputError(
                f"{path} has {len(labels):,} names, but the design of {owner.path} uses {order.max() + 1:,} "
                "conditions. Give one name for each column of the design, not for each trial."
            )
        return labels.iloc[order]

    def _from_events(self, owner: Found, order: Array, counts: Array) -> pd.DataFrame:
        assert self.events is not None
        files = expand(pattern := for_subject(self.events, owner.subject))
        if len(files) != len(counts):
            files = [file for file in files if owner.scan in file.parts] or files
        if len(files) != len(counts):
            raise InputError(
                f"{pattern} names {len(files)} events files, but {owner.path} has {len(counts)} runs. Make "
                "the pattern name one file for each run."
            )
        trials = pd.concat(map(self._trials, files, counts), ignore_index=True).assign(condition=order)
        for name in ("stimulus", "action"):
            pairs = trials.drop_duplicates([name, "condition"])
            if not (clash := pairs.duplicated(name) | pairs.duplicated("condition")).any():
                return trials
            if name == "stimulus":
                first = pairs[clash].iloc[0]
        raise InputError(
            f"{first['file']}, line {first['line']}: {first['stimulus']!r} does not fit the order of trials "
            f"in the design of {owner.path}. Check that these are that subject's events, with runs in order."
        )

    def _trials(self, path: Path, count: int) -> pd.DataFrame:
        """Return one run's trials in time order, which is how GLMsingle stores them."""
        table = read_table(path, ["onset"], ["trial_type", "stim_file"])
        table = table.iloc[np.argsort(numbers(path, table, "onset"), kind="stable")]
        kind, file = (blanked(table[n]) for n in ("trial_type", "stim_file"))
        trials = pd.DataFrame({"stimulus": file.mask(file == "", kind), "action": kind, "file": str(path)})
        trials = trials.assign(line=trials.index)[trials["stimulus"] != ""]
        if len(trials) != count:
            trials = trials[~trials[["stimulus", "action"]].isin(self.ignore).any(axis=1)]
        if len(trials) != count:
            raise InputError(
                f"{path} has {len(trials)} events with a 'stim_file' or 'trial_type', but GLMsingle fitted "
                f"{count} trials in that run. List the kinds of event that it did not fit under 'ignore'."
            )
        return trials


def best_models(root: Path) -> list[Path]:
    """Return the file of the most complete model in each output folder at or under a path."""
    files = files_under(root, [f"{model}.{kind}" for model in MODELS for kind in ("npy", "hdf5", "mat")])
    best: dict[Path, Path] = {}
    for file in files:
        best[file.parent] = min(best.get(file.parent, file), file, key=lambda f: MODELS.index(f.stem.lower()))
    return list(best.values())


def read_design(model: Path) -> tuple[Array, Array]:
    """Return the condition of each trial, from 0, and the number of trials in each run."""
    from_matlab, keys = model.suffix.lower() == ".mat", ["stimorder", "numtrialrun"]
    path = model.with_name("DESIGNINFO.mat" if from_matlab else "DESIGNINFO.npy")
    if not path.is_file():
        raise InputError(
            f"{path} is missing, and only it says which trial is which. Copy it beside {model.name}."
        )
    with reading(path, "GLMsingle's design"):
        values = map(read_mat(path, keys).__getitem__, keys) if from_matlab else read_pickled(path, *keys)
        order, counts = (np.ravel(value).astype(int) for value in values)
        if (order - from_matlab).min() < 0 or counts.min() < 0:
            raise ValueError("its condition numbers or trial counts are out of range")
    return order - from_matlab, counts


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
    return (
        h5py.File(path)["modelmd"] if h5py.is_hdf5(path) else read_mat(path, ["modelmd"])["modelmd"].T
    ), "F"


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
