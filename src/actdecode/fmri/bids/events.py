"""An events table, turned into the conditions of a run."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError
from actdecode.data.names import natural, plain_words
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.fmri.columns import agreed, other_columns, tidy
from actdecode.fmri.findings import Finding
from actdecode.fmri.glm import Events
from actdecode.fmri.units import require_seconds, require_short
from actdecode.store.tables import numbers, read_table

RISE = 4.0
"""Seconds from an event until the response to it is large enough to measure."""


@dataclass(frozen=True, eq=False)
class Conditions:
    """The events of a run.

    Attributes
    ----------
    events, others
        The events that get a beta for each of their columns, and those that are only modelled.
    labels
        A row for each column of `events`: its ``stimulus``, the ``onset`` and ``duration`` of the stretch from
        its first event to its last, and the table's other columns, where its events agree on them.
    actions
        Each pair of a stimulus and an action that the table holds.
    """

    events: Events
    others: Events
    labels: pd.DataFrame
    actions: set[tuple[str, str]]
    findings: list[Finding]

    @property
    def stimulus(self) -> list[str]:
        """The stimulus of each column of `events`."""
        return self.labels["stimulus"].tolist()


def read_events(path: Path, settings: BidsSettings) -> pd.DataFrame:
    """Return ``onset``, ``duration``, ``stimulus``, ``action`` and the table's other columns, by line."""
    names = {"stimulus": settings.stimulus_column, "action": settings.action_column}
    columns = {role: plain_words(name) for role, name in names.items()}
    named = [column for column in columns.values() if column not in ("stim_file", "trial_type")]
    table = read_table(path, ["onset", "duration", *named])
    if table.empty:
        raise InputError(f"{path} has a header but no events. Fill it in, or move the run out of the folder.")
    cells = table.reindex(columns=list(set(columns.values())), fill_value="")
    events = {role: [tidy(cell) for cell in cells[column].tolist()] for role, column in columns.items()}
    events["stimulus"] = [
        re.sub(r"^(\./)?(stimuli/)?", "", name.replace("\\", "/")) for name in events["stimulus"]
    ]
    if not any(events["stimulus"] + events["action"]) and not settings.averages:
        raise InputError(
            f"{path} names no stimuli: it needs the column {columns['action']!r} or {columns['stimulus']!r}. "
            "If another column holds them, name it as 'action_column' or 'stimulus_column' under [responses]."
        )
    times = {column: numbers(path, table, column) for column in ("onset", "duration")}
    if len(negative := table.index[times["duration"] < 0]):
        raise InputError(f"{path}, line {negative[0]}: the duration is negative. Give it in seconds, from 0.")
    return pd.DataFrame(times | events, table.index).join(other_columns(table, used=times))


def conditions(path: Path, table: pd.DataFrame, times: Array, settings: BidsSettings) -> Conditions:
    """Sort a run's events into stimuli, events of no interest, and baseline.

    Parameters
    ----------
    path, table
        The file of events, and its rows from `read_events`.
    times : (volumes,)
        When each volume was taken, in seconds.
    """
    lines = table.index.to_numpy()
    onset, duration = table["onset"].to_numpy() + settings.onset_offset, table["duration"].to_numpy()
    stimulus, action = table["stimulus"].to_numpy(str), table["action"].to_numpy(str)
    kind = table["trial_type"].to_numpy(str) if "trial_type" in table else np.full(len(table), "")
    tr = times[1] - times[0]
    if not settings.ends_early:
        require_seconds(path, onset, duration, len(times), tr)
    findings: list[Finding] = []

    def find(rows: Array, sentence: str, names: Array | None = None) -> Array:
        """Note that a sentence is true of some rows, by their lines or their `names`, and return the rows."""
        places = [f"{path.name}, line {line}" for line in lines[rows]] if names is None else names[rows]
        findings.extend((sentence, str(place)) for place in places)
        return rows

    def among(types: tuple[str, ...]) -> Array:
        folded = set(map(plain_words, types))
        return np.array(
            [bool({plain_words(a), plain_words(k)} & folded) for a, k in zip(action, kind, strict=True)]
        )

    types = np.where(kind == "", action, kind)
    used = ~find(among(settings.baseline), "Events of the types {} are taken as baseline.", types)
    used &= ~find(used & np.isnan(onset), "Events with no onset are left out: {}.")
    repeated = table.assign(trial_type=kind).duplicated(
        ["onset", "duration", "stimulus", "action", "trial_type"]
    )
    used &= ~find(used & repeated.to_numpy(), "Duplicate events are counted once: {}.")
    shown = used & ~find(
        used & among(settings.nuisance), "The events {} are modelled, but not decoded.", types
    )
    stimulus = stimulus if (stimulus[shown] != "").any() else action
    shown &= ~find(shown & (stimulus == ""), "Events with no stimulus are modelled, but not decoded: {}.")

    if len(missing := lines[shown & np.isnan(duration)]) and (duration[shown] > 0).any():
        raise InputError(
            f"{path}, line {missing[0]}: the duration is missing, though other stimuli have one. Give it in "
            "seconds, or 0 for an impulse."
        )
    duration = np.nan_to_num(duration)
    find(shown & (duration == 0), "Stimuli with no duration are modelled as impulses: {}.")
    unseen = shown & ((onset + RISE > times[-1]) | (onset + duration + RISE < times[0]))
    if unseen.sum() > shown.sum() / 2:
        raise InputError(
            f"{path}, line {lines[unseen][0]}: the onset at {onset[unseen][0]:g} s, like most others, is "
            f"outside the run, which lasts {times[-1]:g} s. Give onsets in seconds from the first volume, "
            "and check RepetitionTime and 'onset_offset'."
        )
    if len(long := lines[shown & (duration > 2 * times[-1])]):
        raise InputError(
            f"{path}, line {long[0]}: the duration is far longer than the run. Give it in seconds."
        )
    require_short(path, duration[shown], len(times) * tr)
    shown &= ~find(unseen, "Events whose response falls outside the run get no beta: {}.")
    if not shown.any():
        raise InputError(
            f"{path} has no event to decode. Check 'baseline' and 'nuisance' under [responses], or move "
            "the run out of the folder."
        )

    rows = np.flatnonzero(shown)[np.lexsort((stimulus[shown], onset[shown]))]
    if settings.betas == "trial":
        column = np.arange(len(rows))
    else:
        column = pd.Index(sorted(set(stimulus[rows].tolist()), key=natural)).get_indexer(stimulus[rows])
    events = Events(onset[rows], duration[rows], column)
    other = used & ~shown & (onset < times[-1]) & (onset + duration > times[0] - 4 * RISE)
    groups = np.unique(np.where(unseen, "", types)[other], return_inverse=True)[1]
    return Conditions(
        events,
        Events(onset[other], duration[other], groups),
        _describe(table.iloc[rows].assign(stimulus=stimulus[rows]), events),
        set(zip(stimulus[rows].tolist(), action[rows].tolist(), strict=True)),
        findings,
    )


def _describe(rows: pd.DataFrame, events: Events) -> pd.DataFrame:
    """Return the `Conditions.labels` of the table's rows that became `events`."""
    start = pd.Series(events.onset).groupby(events.column).min()
    end = pd.Series(events.onset + events.duration).groupby(events.column).max()
    labels = agreed(rows.drop(columns=["onset", "duration", "action"]), events.column)
    return labels.assign(onset=start, duration=(end - start).round(6))
