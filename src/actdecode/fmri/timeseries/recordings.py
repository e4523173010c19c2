"""From files of time series, wherever they are listed, to `Responses`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Responses, Space
from actdecode.data.names import plain_words
from actdecode.data.responses import stack_labels
from actdecode.fmri.findings import Finding, summarise
from actdecode.fmri.timeseries.averaging import Averages, Cleaning, average
from actdecode.fmri.timeseries.naming import name_stimuli
from actdecode.fmri.timeseries.settings import Sampling
from actdecode.fmri.timeseries.stretches import stretches
from actdecode.store.digest import digest
from actdecode.store.memory import require_memory
from actdecode.store.runner import Runner, Task

VERSION = 3
COPIES = 3
"""A file's series are in memory up to this many times over while they are averaged."""


@dataclass(frozen=True, eq=False)
class Segment:
    """One run of the scanner within a file.

    Attributes
    ----------
    start, stop
        Its first volume in the file, and the one after its last.
    samples, spans
        From `stretches`. The samples also have the labels of the run.
    undescribed
        How many samples were left out for want of a text.
    """

    start: int
    stop: int
    samples: pd.DataFrame
    spans: Array
    undescribed: int

    @classmethod
    def of(
        cls,
        start: int,
        stop: int,
        events: pd.DataFrame,
        labels: Mapping[str, str],
        tr: float,
        sampling: Sampling,
    ) -> "Segment":
        """Cut a run into samples.

        Parameters
        ----------
        start, stop
            The run's first volume in its file, and the one after its last.
        events
            The run's events. Their times count from the start of the file.
        labels
            What is true of all the run's samples, such as its ``run`` and ``task``.
        """
        samples, spans = stretches(
            events.assign(onset=events["onset"] - start * tr), stop - start, tr, sampling
        )
        texts = samples[samples.columns.intersection(list(map(plain_words, sampling.text_columns)))]
        described = (texts != "").all(axis=1).to_numpy()
        samples, spans = samples[described].reset_index(drop=True), spans[described]
        if labels.get("film"):
            since = samples["onset"] + start * tr
            samples = samples.assign(start=since.clip(0).round(3), end=(since + samples["duration"]).round(3))
        inherited = {name: value for name, value in labels.items() if value or name not in samples}
        return cls(start, stop, samples.assign(**inherited), spans, int((~described).sum()))


@dataclass(frozen=True, eq=False)
class Recording:
    """A file of one subject's time series, with one run or several.

    Attributes
    ----------
    space
        The voxels to expect.
    load
        Returns the (volumes, voxels) series and their space.
    identity
        All that `load` depends on, for the cache.
    """

    subject: str
    source: Path
    space: Space
    segments: list[Segment]
    cleaning: Cleaning
    load: Callable[[], tuple[Array, Space]]
    identity: object


def plan(recordings: Sequence[Recording], sampling: Sampling, notes: Sequence[str]) -> Responses:
    """Return the samples with no values. Reading may drop some, whose volumes turn out to be missing."""
    tables = _label(recordings, sampling)
    samples = stack_labels([Responses.of(np.empty((len(t), 0))).assign(**t) for own in tables for t in own])
    distinct = {(recording.subject, id(recording.space)): recording for recording in recordings}.values()
    blanks = [
        Responses.of(np.zeros((1, len(r.space))), r.space, subject=r.subject, source=str(r.source))
        for r in distinct
    ]
    spaces = Responses.concat(blanks).spaces
    volumes = sum(s.stop - s.start for r in recordings for s in r.segments) * sampling.keep_volumes
    voxels = max(map(len, spaces.values()))
    require_memory(
        (8 * len(samples) + 2 * volumes) * voxels,
        f"Holding {len(samples):,} samples of {voxels:,} voxels"
        + ", and their volumes to align on," * bool(volumes),
        "Give a smaller 'mask' under [responses], or longer windows.",
    )
    return Responses(
        np.empty((len(samples), 0), np.float32), samples, spaces, (*notes, *_undescribed(recordings))
    )


def read(
    recordings: Sequence[Recording], sampling: Sampling, notes: Sequence[str], runner: Runner
) -> Responses:
    """Average every file that is not in the runner's cache. Each is read once, and let go at once."""
    tables, tasks = _label(recordings, sampling), []
    for recording in recordings:
        cuts = [(segment.start, segment.stop, segment.spans) for segment in recording.segments]
        key = digest(
            "time series", VERSION, recording.identity, cuts, recording.cleaning, sampling.keep_volumes
        )
        tasks.append(Task(key, partial(_average, recording, sampling.keep_volumes)))
    memory = COPIES * 4 * max(len(r.space) * segment.stop for r in recordings for segment in r.segments)
    results = runner.run("Reading time series", tasks, memory=memory)
    parts, findings = [], list[Finding]()
    for recording, own, (space, runs) in zip(recordings, tables, results, strict=True):
        for segment, table, averages in zip(recording.segments, own, runs, strict=True):
            parts.append(_responses(table, segment.spans, averages, space, findings))
    if not (parts := [part for part in parts if len(part)]):
        raise InputError(
            f"Every sample falls on constant or NaN volumes, starting with {recordings[0].source}."
        )
    responses = Responses.concat(parts)
    return replace(
        responses, notes=(*notes, *_undescribed(recordings), *summarise(findings), *responses.notes)
    )


def _undescribed(recordings: Sequence[Recording]) -> list[str]:
    count = sum(segment.undescribed for recording in recordings for segment in recording.segments)
    return [f"{count:,} samples have no description, and are left out."] if count else []


def _average(recording: Recording, keep_volumes: bool) -> tuple[Space, list[Averages]]:
    series, space = recording.load()
    runs = []
    for segment in recording.segments:
        name = f"{recording.source}, volumes {segment.start + 1} to {segment.stop},"
        runs.append(
            average(
                series[segment.start : segment.stop], segment.spans, recording.cleaning, keep_volumes, name
            )
        )
    return space, runs


def _label(recordings: Sequence[Recording], sampling: Sampling) -> list[list[pd.DataFrame]]:
    """Return the labels of each run of each recording, with every stimulus named."""
    tables = []
    for recording in recordings:
        if not any(len(segment.samples) for segment in recording.segments):
            cause = "is shorter than one window" if sampling.window else "has no event within it"
            raise InputError(
                f"{recording.source} {cause}. Check the repetition time and the times of its events."
            )
        for segment in recording.segments:
            counts = np.diff(segment.spans.clip(0, segment.stop - segment.start))[:, 0]
            tables.append(
                segment.samples.assign(
                    subject=recording.subject, source=str(recording.source), volumes=counts
                )
            )
    named = iter(name_stimuli(tables, windows=bool(sampling.window)))
    return [[next(named) for _ in recording.segments] for recording in recordings]


def _responses(
    table: pd.DataFrame, spans: Array, averages: Averages, space: Space, findings: list[Finding]
) -> Responses:
    """Label a run's means. A sample that lacks more than half of its volumes is left out."""
    present = averages.present
    within = spans.clip(0, len(present))
    counts = np.diff(np.r_[0, present.cumsum()][within])[:, 0]
    enough = 2 * counts >= np.diff(spans)[:, 0]
    if not present.all() and len(table):
        place = f"{(~present).sum()} in {Path(table['source'].iloc[0]).name}"
        findings.append(
            ("Volumes that are constant or NaN are left out, with samples that are mostly such: {}.", place)
        )
    responses = Responses.of(averages.means, space, subject=table["subject"]).assign(
        **table.assign(volumes=counts)
    )
    if averages.volumes is not None:
        responses = replace(responses, series=tuple(_cut(averages.volumes, *span) for span in spans))
    return responses if enough.all() else responses[enough]


def _cut(volumes: Array, first: int, stop: int) -> Array:
    """Return some volumes, with NaN for those outside the run. Only then are they copied."""
    before, after = max(-first, 0), max(stop - len(volumes), 0)
    inside = volumes[first + before : stop - after]
    return np.pad(inside, ((before, after), (0, 0)), constant_values=np.nan) if before or after else inside
