"""Cutting one run into samples: the volumes of each event or window, and its labels."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError
from actdecode.data.names import plain_words, split_actions
from actdecode.fmri.findings import Finding
from actdecode.fmri.timeseries.settings import Sampling
from actdecode.fmri.units import MOST, require_seconds, require_short

TIMES = ["onset", "duration"]
ROUNDING = 1e-6


def stretches(
    events: pd.DataFrame, volumes: int, tr: float, sampling: Sampling
) -> tuple[pd.DataFrame, Array]:
    """Return the samples of a run.

    Parameters
    ----------
    events
        ``onset`` and ``duration`` in seconds from the start of the run, and text columns.
    volumes, tr
        The length of the run, and the seconds between its volumes.

    Returns
    -------
    samples
        Their times and labels, in order of time. One with most of its response outside the run is left out.
    spans : (samples, 2)
        The first volume of each, and the one after its last. Some may lie outside the run.
    """
    texts = set(map(plain_words, sampling.text_columns))
    if sampling.window:
        if sampling.window < tr - ROUNDING:
            raise InputError(
                f"[responses] window = {sampling.window:g} is shorter than the {tr:g} s between volumes, so "
                "windows would share their volumes. Give the window in seconds."
            )
        count = int((volumes * tr - max(sampling.lag, 0)) / sampling.window + ROUNDING)
        times = pd.DataFrame({"onset": sampling.window * np.arange(count), "duration": sampling.window})
        samples = times.join(_window_labels(times, events, texts))
    else:
        samples = _merged(events, _spans(events, tr, sampling.lag), texts)
    spans = _spans(samples, tr, sampling.lag)
    inside = _mostly_inside(spans, volumes)
    return samples[inside].reset_index(drop=True), spans[inside]


def no_events() -> pd.DataFrame:
    """Return the events of a run that has none."""
    return pd.DataFrame({name: np.empty(0) for name in TIMES}).assign(stimulus="", action="", run="")


def usable_events(
    path: Path | None,
    events: pd.DataFrame,
    volumes: int,
    tr: float,
    sampling: Sampling,
    ignored: Collection[str],
    findings: list[Finding],
) -> pd.DataFrame:
    """Check a file's events against its length, and return those that have a time and are not `ignored`.

    What is left out is added to the `findings`.
    """
    if path is None:
        return events
    onset, duration = events["onset"].to_numpy(), events["duration"].to_numpy()
    if not sampling.ends_early:
        _require_one_clock(path, events, volumes * tr)
        require_seconds(path, onset, duration, volumes, tr)
    require_short(path, duration, volumes * tr)
    late = onset + sampling.lag + duration / 2 > volumes * tr
    if late.mean() > 0.5 and not sampling.ends_early:
        raise InputError(
            f"{path}, line {events.index[late][0]}: the event at {onset[late][0]:g} s, like most others, is outside "
            f"its file's {volumes} volumes of {tr:g} s. Check the times, and which side of the file is time."
        )
    labels = events[events.columns.intersection(["action", "stimulus", "trial_type"])]
    skipped = labels.map(plain_words).isin(set(map(plain_words, ignored)))
    findings += [
        ("Events of the types {} are left out.", name) for name in labels.to_numpy()[skipped.to_numpy()]
    ]
    untimed = np.isnan(onset)
    findings += _at_lines("Events with no onset are left out: {}.", path, events.index[untimed])
    return events[~untimed & ~skipped.any(axis=1)]


def outside_run(
    path: Path | None, events: pd.DataFrame, start: int, stop: int, tr: float, lag: float
) -> list[Finding]:
    """Name the events that `stretches` leaves out, because most of their response is before or after their run.

    Parameters
    ----------
    path, events
        The file of events, if there is one, and the run's rows of it from `usable_events`.
    start, stop
        The run's first volume in its file, and the one after its last.
    """
    if path is None:
        return []
    inside = _mostly_inside(_spans(events, tr, lag) - start, stop - start)
    sentence = "Events whose response falls outside the run are left out: {}."
    return _at_lines(sentence, path, events.index[~inside])


def _at_lines(sentence: str, path: Path, lines: pd.Index) -> list[Finding]:
    return [(sentence, f"{path.name}, line {line}") for line in lines]


def _mostly_inside(spans: Array, volumes: int) -> Array:
    """Say which of (samples, 2) spans have at least half of their volumes in a run of `volumes`."""
    return 2 * np.diff(spans.clip(0, volumes))[:, 0] >= np.diff(spans)[:, 0]


def _require_one_clock(path: Path, events: pd.DataFrame, length: float) -> None:
    """Refuse annotations of a joined file whose times start again with each run, and so leave its end bare."""
    onset = events["onset"].dropna()
    end, back = (events["onset"] + events["duration"]).max(), onset.diff() < 0
    restarts = onset.index[back & (onset < onset.shift() / 10)]
    if len(restarts) and back.mean() < 0.1 and end < MOST * length:
        raise InputError(
            f"{path}, line {restarts[0]}: the times start again, and reach only {end:g} s of the file's {length:g} s. "
            "Name columns that count from the start of the file, or give each run a file of its own. If the events "
            "really end early, write ends_early = true under [responses]."
        )


def _spans(times: pd.DataFrame, tr: float, lag: float) -> Array:
    """A volume belongs to an event if its middle does. An event too short for that gets the nearest volume."""
    start = (times["onset"].to_numpy() + lag) / tr
    end = start + times["duration"].to_numpy() / tr
    first, stop = (np.ceil(edge - 0.5 - ROUNDING).astype(int) for edge in (start, end))
    first = np.where(stop > first, first, np.floor((start + end) / 2 + ROUNDING).astype(int))
    return np.column_stack([first, np.maximum(stop, first + 1)])


def _merged(events: pd.DataFrame, spans: Array, texts: set[str]) -> pd.DataFrame:
    """Make one sample of events that have the very same volumes, with the labels of them all."""
    groups = np.unique(spans, axis=0, return_inverse=True)[1].ravel()
    _, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
    merged = events.iloc[firsts].reset_index(drop=True)
    for group in np.flatnonzero(counts > 1):
        for name in events.columns.drop(TIMES):
            cells = events[name][groups == group].tolist()
            labels = sorted({label for cell in cells for label in split_actions(cell)})
            merged.loc[group, name] = _prose(cells) if name in texts else ";".join(labels)
    return merged


def _window_labels(windows: pd.DataFrame, events: pd.DataFrame, texts: set[str]) -> pd.DataFrame:
    """Give each window the labels that cover more than half of it, and the descriptions that it overlaps."""
    onset, end = events["onset"].to_numpy(), (events["onset"] + events["duration"]).to_numpy()
    cells = {name: events[name].to_numpy(object) for name in events.columns.drop(TIMES)}
    rows = []
    for start, width in windows[TIMES].to_numpy():
        share = (np.minimum(end, start + width) - np.maximum(onset, start)) / width
        near = np.flatnonzero(share > ROUNDING)
        near = near[np.argsort(onset[near], kind="stable")]
        rows.append(
            [
                _prose(own[near]) if name in texts else _majority(own[near], share[near])
                for name, own in cells.items()
            ]
        )
    return pd.DataFrame(rows, columns=list(cells), dtype=str)


def _majority(cells: Array, shares: Array) -> str:
    covered: Counter[str] = Counter()
    for cell, share in zip(cells, shares, strict=True):
        covered.update(dict.fromkeys(split_actions(cell), share))
    return ";".join(sorted(label for label, share in covered.items() if share > 0.5 + ROUNDING))


def _prose(cells: Collection[str]) -> str:
    """Return descriptions one to a line."""
    return "\n".join(dict.fromkeys(" ".join(cell.split()) for cell in cells if cell))
