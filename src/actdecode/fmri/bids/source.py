"""A BIDS folder as a source of responses."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from actdecode.data import Array, InputError, Responses, Space
from actdecode.data.responses import stack_labels
from actdecode.fmri.bids import betas, checks, samples, voxels
from actdecode.fmri.bids.acquisitions import select
from actdecode.fmri.bids.benchmark import fixed_split
from actdecode.fmri.bids.events import read_events
from actdecode.fmri.bids.layout import Layout
from actdecode.fmri.bids.runs import Run, events_file, find_runs
from actdecode.fmri.bids.scans import tasks_with_events
from actdecode.fmri.bids.series import find_recordings
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.fmri.timeseries import recordings
from actdecode.store.digest import digest
from actdecode.store.memory import require_memory
from actdecode.store.runner import Runner
from actdecode.store.tables import read_text


class Bids(BidsSettings):
    """BOLD runs and their events in a BIDS or fMRIPrep folder, fitted with one GLM for each run or averaged."""

    def plan(self) -> Responses:
        """Check every table and header, and return the samples that `read` will give, with no values."""
        if self.averages:
            found, notes = find_recordings(self, partial(voxels.user_masks, settings=self))
            return recordings.plan(found, self, notes)
        runs, notes = find_runs(self)
        spaces = voxels.expected_spaces(runs, voxels.user_masks(runs, self))
        _require_room(runs, spaces if runs[0].grey is None else {})
        blanks = [np.empty((len(run.conditions.stimulus), 0)) for run in runs]
        per_run = stack_labels(samples.label(runs, blanks, [run.grid for run in runs]))
        table, _, remarks = samples.merge(per_run, self.betas)
        notes += samples.ambiguous(runs) + remarks
        return Responses(np.empty((len(table), 0), np.float32), table, spaces, tuple(notes))

    def read(self, runner: Runner, join: Callable[[Responses], Responses] = replace) -> Responses:
        """Fit every run that is not in the runner's cache, and return the betas with the data checks.

        `join` labels responses from a stimulus table.
        """
        if self.averages:
            found, notes = find_recordings(self, partial(voxels.all_masks, settings=self, cache=runner.cache))
            return join(recordings.read(found, self, notes, runner))
        runs, notes = find_runs(self)
        masks = voxels.all_masks(runs, self, runner.cache)
        _require_room(runs, voxels.expected_spaces(runs, masks))
        tasks = [betas.task(run, digest(run.bold), mask, self) for run, mask in zip(runs, masks, strict=True)]
        fits = runner.run("Fitting runs", tasks, memory=voxels.peak_memory(runs, masks[0]))
        spaces = [fit["space"] for fit in fits]
        per_run = Responses.concat(samples.label(runs, [fit.pop("betas") for fit in fits], spaces))
        responses = samples.combine(per_run, _actions(per_run, join), fits, self)
        notes += samples.ambiguous(runs) + checks.timing(runs, fits, self.onset_offset) + checks.dropped(fits)
        return join(replace(responses, notes=(*notes, *responses.notes)))

    def stimulus_files(self) -> dict[str, Path]:
        """Return the file under ``stimuli/`` of each stimulus in the events that has one, fetched or not."""
        if self.window:
            return {}
        layout, scans, _ = select(self)
        tables = [read_events(path, self) for path in {events_file(layout, scan) for scan in scans}]
        names = sorted({name for table in tables for name in table["stimulus"].tolist()} - {""})
        # A name comes from a table, so it must not lead out of the folder.
        inside = [name for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts]
        paths = [(name, root / "stimuli" / name) for root in layout.roots for name in inside]
        files = {name: path for name, path in paths if path.is_file() or path.is_symlink()}
        awaited = [root / "stimuli" for root in layout.roots if _awaits_stimuli(root)]
        return files or {name: folder / name for folder in awaited for name in inside}


def _actions(responses: Responses, join: Callable[[Responses], Responses]) -> Array:
    """Return the action that `join` gives each sample, or nothing for one that it drops."""
    numbered = replace(responses, values=responses.values[:, :0]).assign(**{"#": range(len(responses))})
    joined = join(numbered)
    actions = np.full(len(responses), "", object)
    actions[joined.label("#").astype(int)] = joined.label("action")
    return actions


def _require_room(runs: Sequence[Run], spaces: Mapping[str, Space]) -> None:
    rows = sum(len(run.conditions.stimulus) for run in runs)
    width = max(map(len, spaces.values()), default=0)
    require_memory(
        2 * 4 * rows * width,
        f"Holding {rows:,} betas of {width:,} voxels",
        "Give a smaller 'mask' under [responses], or fewer 'subjects'.",
    )


def _awaits_stimuli(root: Path) -> bool:
    """Say whether ``stimuli/`` is a DataLad subdataset that is not installed yet, and so an empty folder."""
    modules = root / ".gitmodules"
    listed = modules.is_file() and re.search(r"path\s*=\s*stimuli\s*$", read_text(modules), re.MULTILINE)
    return bool(listed) and not any((root / "stimuli").glob("*"))


def recognise(path: Path) -> dict[str, object] | None:
    """Return the keys of ``[responses]`` for a BIDS or fMRIPrep folder, or None for anything else.

    Of several tasks, it names those to train on and to test, in that order, or else the one with the most runs.
    """
    try:
        layout = Layout.of(path)
        files = layout.bold(layout.roots[-1])
        tasks = tasks_with_events(layout, files)
    except InputError:
        # It is BIDS, with a fault that checking the study will explain.
        return {"bids": path}
    if not files:
        return None
    return {"bids": path} | ({"task": fixed_split(tasks) or tasks[0]} if len(tasks) > 1 else {})
