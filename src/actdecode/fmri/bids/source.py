"""A BIDS folder as a source of responses."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import InputError, Responses, Space
from actdecode.fmri.bids import betas, checks, samples
from actdecode.fmri.bids.events import read_events
from actdecode.fmri.bids.layout import Layout
from actdecode.fmri.bids.masks import grey_matter
from actdecode.fmri.bids.runs import Run, events_file, select, survey
from actdecode.fmri.bids.scans import tasks_with_events
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.fmri.formats import open_image
from actdecode.fmri.images import read_mask, resample_mask
from actdecode.store.digest import digest
from actdecode.store.memory import require_memory
from actdecode.store.runner import Runner


class Bids(BidsSettings):
    """BOLD runs and their events in a BIDS or fMRIPrep folder, fitted with one GLM for each run."""

    def plan(self) -> Responses:
        """Check every table and header, and return the samples that `read` will give, with no voxels."""
        runs, notes = survey(self)
        grids = [runs[0].grid if run.grid.matches(runs[0].grid) else run.grid for run in runs]
        parts = samples.label(runs, [np.empty((len(run.conditions.stimulus), 0)) for run in runs], grids)
        table, _, remarks = samples.merge(
            pd.concat([part.samples for part in parts], ignore_index=True), self.betas
        )
        spaces = {run.subject: grid for run, grid in zip(runs, grids, strict=True)}
        notes += samples.ambiguous(runs) + remarks
        return Responses(np.empty((len(table), 0), np.float32), table, spaces, tuple(notes))

    def read(self, runner: Runner, join: Callable[[Responses], Responses] = replace) -> Responses:
        """Fit every run that is not in the runner's cache, and return the betas with the data checks.

        `join` labels responses from a stimulus table.
        """
        runs, notes = survey(self)
        masks = self._masks(runs, runner)
        # The first run shows how much memory all of them will take, before the long work starts.
        image = open_image(runs[0].bold)
        read = betas.voxels_to_read(runs[0], image, masks[0])
        voxels = len(read) if masks[0] is None else resample_mask(masks[0], image.space[read]).sum()
        rows = sum(len(run.conditions.stimulus) for run in runs)
        require_memory(
            2 * 4 * rows * voxels,
            f"Holding {rows:,} betas of {voxels:,} voxels",
            "Give a smaller 'mask' under [responses], or fewer 'subjects'.",
        )

        contents = [digest(run.bold) for run in runs]
        notes += checks.copies(runs, contents)
        tasks = [betas.task(*work, self) for work in zip(runs, contents, masks, strict=True)]
        memory = betas.COPIES * 4 * len(read) * max(len(run.times) for run in runs)
        fits = runner.run("Fitting runs", tasks, memory=memory)
        spaces = [fit["space"] for fit in fits]
        per_run = Responses.concat(samples.label(runs, [fit.pop("betas") for fit in fits], spaces))
        responses = samples.combine(per_run, join(per_run).label("action"), fits, self)
        notes += samples.ambiguous(runs) + checks.timing(runs, fits, self.onset_offset) + checks.dropped(fits)
        return join(replace(responses, notes=(*notes, *responses.notes)))

    def stimulus_files(self) -> dict[str, Path]:
        """Return the file under ``stimuli/`` of each stimulus in the events that has one."""
        layout, scans, _ = select(self)
        tables = [read_events(path, self) for path in {events_file(layout, scan) for scan in scans}]
        names = sorted({name for table in tables for name in table["stimulus"].tolist()})
        # A name comes from a table, so it must not lead out of the folder.
        inside = [name for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts]
        paths = [(name, root / "stimuli" / name) for root in layout.roots for name in inside]
        return {name: path for name, path in paths if path.is_file()}

    def _masks(self, runs: Sequence[Run], runner: Runner) -> list[Space | None]:
        """Return the mask that the settings ask for in each run, besides its brain mask."""
        if runs[0].grey is None:
            return [replace(read_mask(self.mask), name="") if isinstance(self.mask, Path) else None] * len(
                runs
            )
        made: dict[tuple[Path, ...], Space] = {}
        masks: list[Space | None] = []
        for run in runs:
            maps = tuple(
                dict.fromkeys(peer.grey for peer in runs if peer.grey and peer.grid.matches(run.grid))
            )
            if maps not in made:
                key = digest("grey matter", betas.VERSION, maps, run.grid)
                made[maps] = runner.cache.through(key, partial(grey_matter, maps, run.grid))
            masks.append(made[maps])
        return masks


def recognise(path: Path) -> dict[str, object] | None:
    """Return the keys of ``[responses]`` for a BIDS or fMRIPrep folder, or None for anything else.

    Of several tasks, it names the one with the most runs.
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
    return {"bids": path} | ({"task": tasks[0]} if len(tasks) > 1 else {})
