"""Which trial is which in GLMsingle's betas: from its own record of the design, and from the user's files."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from actdecode.data import InputError
from actdecode.data.loading import reading
from actdecode.fmri.betas.labels import PLACES, is_ignored, read_labels, tidy_labels
from actdecode.fmri.betas.matfiles import read_mat
from actdecode.fmri.betas.pickled import read_pickled
from actdecode.fmri.betas.search import Found, expand
from actdecode.store.tables import blanked, read_table


def read_design(model: Path) -> pd.DataFrame | None:
    """Return what DESIGNINFO says of each trial of a model, or None if there is none, as before GLMsingle 1.2.

    The columns are ``condition`` (from 0) and ``run`` (from 1), and if it has them ``onset`` and ``duration``.
    """
    from_matlab = model.suffix.lower() == ".mat"
    path = model.with_name("DESIGNINFO.mat" if from_matlab else "DESIGNINFO.npy")
    if not path.is_file():
        return None

    def read(*keys: str) -> list[Any]:
        return list(map(read_mat(path, keys).__getitem__, keys)) if from_matlab else read_pickled(path, *keys)

    with reading(path, "GLMsingle's design"):
        order, counts = (np.ravel(value).astype(int) for value in read("stimorder", "numtrialrun"))
        if (order - from_matlab).min() < 0 or counts.min() < 0 or counts.sum() != len(order):
            raise ValueError("its condition numbers or trial counts are out of range")
    design = pd.DataFrame(
        {"condition": order - from_matlab, "run": np.repeat(np.arange(len(counts)) + 1, counts)}
    )
    # Times are a help, and not needed: the matrices may be absent, or of a kind that cannot be read.
    with suppress(InputError), reading(path):
        matrices, tr, duration = read("design", "tr", "stimdur")
        runs = [matrices] if len(counts) == 1 and getattr(matrices, "ndim", 0) == 2 else matrices
        volumes = [np.flatnonzero(abs(matrix).sum(axis=1)) for matrix in runs]
        if list(map(len, volumes)) == counts.tolist():
            return design.assign(onset=float(tr) * np.concatenate(volumes), duration=float(duration))
    return design


def from_conditions(path: Path, model: Path, design: pd.DataFrame | None) -> pd.DataFrame:
    """Label a model's trials from a file that names each column of its design."""
    if design is None:
        raise InputError(
            f"{model} has no DESIGNINFO beside it, as GLMsingle 1.1 wrote none, so 'conditions' cannot say which "
            "trial is which. In its place give 'events', or 'trials': a table of every trial in time order."
        )
    used = design["condition"].max() + 1
    labels = read_labels(path, used)
    if used > len(labels) or len(labels) == len(design) > used:
        raise InputError(
            f"{path} has {len(labels):,} names, but the design of {model} uses {used:,} conditions. Give one "
            "name for each column of the design, or give this file as 'trials'."
        )
    return labels.iloc[design["condition"]]


def from_list(path: Path, model: Path, count: int, design: pd.DataFrame | None) -> pd.DataFrame:
    """Label a model's `count` trials from a file that names each of them."""
    labels = read_labels(path, count)
    if len(labels) != count:
        raise InputError(
            f"{path} has {len(labels):,} names, but {model} has {count:,} trials. Give one for each."
        )
    _check_order(pd.concat({str(path): labels}), model, design)
    return labels


def from_events(
    pattern: Path, model: Found, count: int, design: pd.DataFrame | None, ignore: Sequence[str]
) -> pd.DataFrame:
    """Label a model's `count` trials from one events file per run. Events to `ignore` may not have been fitted."""
    files, counts = expand(pattern), None if design is None else design.groupby("run").size().tolist()
    if counts is None or len(files) != len(counts):
        files = [file for file in files if model.scan in file.parts] or files
    if not files or (counts is not None and len(files) != len(counts)):
        runs = "" if counts is None else f", but {model.path} has {len(counts)} runs"
        raise InputError(
            f"{pattern} names {len(files)} events files{runs}. Make it name one file for each run."
        )
    events = {str(file): _read_events(file).assign(run=number) for number, file in enumerate(files, start=1)}
    if counts is None:
        trials = _fitted(pd.concat(events), count, ignore, f"{pattern} names", f"in {model.path}")
    else:
        pairs = zip(events.items(), counts, strict=True)
        trials = pd.concat(
            {file: _fitted(run, n, ignore, f"{file} has", "in that run") for (file, run), n in pairs}
        )
    _check_order(trials, model.path, design)
    return trials


def _read_events(path: Path) -> pd.DataFrame:
    """Return one run's named events in time order, which is how GLMsingle stores trials."""
    table = read_table(path, ["onset"], ["trial_type", "stim_file"]).drop(
        columns=list(PLACES), errors="ignore"
    )
    kind, file = blanked(table["trial_type"]), blanked(table["stim_file"])
    table = table.assign(stimulus=file.mask(file == "", kind), action=kind)
    return tidy_labels(path, table[table["stimulus"] != ""]).sort_values("onset", kind="stable")


def _fitted(events: pd.DataFrame, count: int, ignore: Sequence[str], holder: str, where: str) -> pd.DataFrame:
    """Return the `count` events that GLMsingle fitted: all of them, or else those that are not ignored."""
    if len(events) != count:
        events = events[~is_ignored(events, ignore)]
    if len(events) != count:
        raise InputError(
            f"{holder} {len(events)} events with a 'stim_file' or 'trial_type', but GLMsingle fitted {count} "
            f"trials {where}. List the kinds of event that it did not fit under 'ignore'."
        )
    return events


def _check_order(trials: pd.DataFrame, model: Path, design: pd.DataFrame | None) -> None:
    """Refuse trials, indexed by file and line, unless their stimuli or their actions are the design's conditions."""
    if design is None or not trials["stimulus"].any():
        return
    clashes = []
    for name in ("stimulus", "action"):
        pairs = trials[[name]].assign(condition=design["condition"].to_numpy()).drop_duplicates()
        clashes.append(pairs[name][pairs.duplicated(name) | pairs.duplicated("condition")])
    if all(map(len, clashes)):
        (file, line), stimulus = clashes[0].index[0], clashes[0].iloc[0]
        raise InputError(
            f"{file}, line {line}: {stimulus!r} does not fit the order of trials in the design of {model}. "
            "Check that these are that subject's trials, with runs in order."
        )
