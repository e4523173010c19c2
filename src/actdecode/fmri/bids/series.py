"""The runs of a BIDS folder as time series, whose volumes are averaged with no GLM."""

from collections.abc import Callable, Sequence
from functools import partial

import pandas as pd

from actdecode.data import Array, Space
from actdecode.data.names import plain_words
from actdecode.fmri.bids import voxels
from actdecode.fmri.bids.acquisitions import Acquisition, open_scans, select
from actdecode.fmri.bids.events import read_events
from actdecode.fmri.bids.runs import events_file
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.fmri.columns import respell
from actdecode.fmri.findings import summarise
from actdecode.fmri.timeseries.annotations import split_cells
from actdecode.fmri.timeseries.averaging import Cleaning
from actdecode.fmri.timeseries.recordings import Recording, Segment
from actdecode.fmri.timeseries.stretches import no_events, outside_run, usable_events

Masks = Callable[[Sequence[Acquisition]], list[Space | None]]


def find_recordings(settings: BidsSettings, masks_of: Masks) -> tuple[list[Recording], list[str]]:
    """Return a recording of every run, and notes on what was found. Windows need no events."""
    layout, scans, notes = select(settings)
    paths = [
        None
        if settings.window and not layout.inherited(scan.file, "events", ".tsv")
        else events_file(layout, scan)
        for scan in scans
    ]
    column = plain_words(settings.action_column)
    tables = {
        path: split_cells(read_events(path, settings), column, settings)
        for path in dict.fromkeys(paths)
        if path
    }
    findings = respell(list(tables.values()), "action")
    respell(list(tables.values()), column)
    runs, remarks = open_scans(layout, scans, settings)
    masks = masks_of(runs)
    spaces, recordings = voxels.expected_spaces(runs, masks), []
    for run, path, mask in zip(runs, paths, masks, strict=True):
        volumes, tr = len(run.times), run.tr
        events = _timed(tables[path], run, settings) if path else no_events().drop(columns="run")
        events = usable_events(
            path, events, volumes, tr, settings, settings.baseline + settings.nuisance, findings
        )
        findings += outside_run(path, events, 0, volumes, tr, settings.lag)
        if settings.window and settings.action_column == "trial_type":
            events = events.drop(columns="action")
        segment = Segment.of(0, volumes, events, {"run": run.label} | run.entities, tr, settings)
        cleaning = Cleaning(tr, settings.scaling, run.high_pass(settings.high_pass), run.confound_values)
        load = partial(_load, run, mask, settings.smoothing)
        identity = run.bold, run.brain, mask, run.grid.name, settings.smoothing
        recordings.append(
            Recording(run.subject, run.bold[0], spaces[run.subject], [segment], cleaning, load, identity)
        )
    return recordings, [*notes, *remarks, *summarise(findings)]


def _timed(events: pd.DataFrame, run: Acquisition, settings: BidsSettings) -> pd.DataFrame:
    """Count onsets from the start of the first volume. A ``StartTime`` within it only dates its middle."""
    start = run.times[0] if abs(run.times[0]) >= run.tr else 0
    return events.assign(
        onset=events["onset"] + settings.onset_offset - start, duration=events["duration"].fillna(0)
    )


def _load(run: Acquisition, mask: Space | None, smoothing: float) -> tuple[Array, Space]:
    series, space, _ = voxels.load(run, mask, smoothing, gaps=True)
    return series.T, space
