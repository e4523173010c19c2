"""The table of runs: whose each file is, and which of its volumes and events belong to which run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import InputError, listing
from actdecode.data.names import plain_name
from actdecode.data.responses import SCAN
from actdecode.fmri.betas.labels import require_names
from actdecode.fmri.columns import tidy
from actdecode.fmri.formats import pair_hemispheres
from actdecode.store.settings import resolve
from actdecode.store.tables import read_table, whole_numbers

RANGE = ["first_volume", "last_volume"]
PATHS = ["file", "events", "film"]


@dataclass(frozen=True, eq=False)
class Row:
    """One line of the table.

    Attributes
    ----------
    place
        The table and the line, for messages.
    files
        One, or one for each hemisphere.
    start, stop
        The first volume to use, from 0, and the one after the last, or None for all the rest.
    labels
        ``subject``, ``run`` and the table's other columns.
    """

    place: str
    files: tuple[Path, ...]
    events: Path | None
    start: int
    stop: int | None
    labels: dict[str, str]

    @property
    def subject(self) -> str:
        return self.labels["subject"]

    @property
    def scan(self) -> tuple[str, ...]:
        """What tells its runs from others of the same name."""
        return tuple(self.labels.get(name, "") for name in ("subject", "session", "task"))


def read_rows(path: Path) -> list[Row]:
    """Read the table. The two hemispheres of a GIFTI run are on two lines, and become one row."""
    table = read_table(path, ["subject", "file"], ["run", "events", *RANGE])
    require_names(path, table, "subject", "file")
    if taken := sorted({"onset", "duration", "volumes", "source"} & set(table.columns)):
        raise InputError(f"{path} has the column {taken[0]!r}, which each sample gets for itself. Rename it.")
    first, last = (pd.Series(whole_numbers(path, table, name), table.index) for name in RANGE)
    if len(lines := table.index[(first == 0) | ((last >= 0) & (last < first.clip(1)))]):
        raise InputError(
            f"{path}, line {lines[0]}: volumes count from 1, and the last may not precede the first."
        )
    table = table.drop(columns=RANGE).map(tidy).assign(subject=table["subject"])
    for name in table.columns.intersection(list(SCAN)):
        table[name] = table[name].groupby(table[name].map(plain_name)).transform("first")
    for name in table.columns.intersection(PATHS):
        table[name] = [_locate(path, line, cell) for line, cell in table[name].items()]
    pairs = {
        str(file): tuple(files) for files in pair_hemispheres(map(Path, table["file"])) for file in files
    }
    rows = []
    for line, cells in table.iterrows():
        files, events = pairs[cells["file"]], Path(cells["events"]) if cells["events"] else None
        labels = cells.drop(["file", "events"]).rename({"stimulus": "shown"}).to_dict()
        stop = int(last[line]) if last[line] > 0 else None
        if cells["file"] == str(files[0]):
            rows.append(
                Row(f"{path}, line {line}", files, events, max(int(first[line]) - 1, 0), stop, labels)
            )
    return rows


def _locate(table: Path, line: object, name: str) -> str:
    if not name:
        return ""
    file = resolve(table.parent, name)
    if not (file.is_file() or file.is_symlink()):
        raise InputError(f"{table}, line {line}: there is no file {file}. Paths are relative to the table.")
    return str(file.parent.resolve() / file.name)


def own_events(row: Row, rows: list[Row], events: pd.DataFrame) -> pd.DataFrame:
    """Return a row's events. A table with a ``run`` column may serve several files, each of which is one run.

    Parameters
    ----------
    row, rows
        One line of the table of runs, and all of its lines.
    events
        The whole table that the row names, from `read_annotations`.
    """
    runs = events["run"].map(plain_name)
    peers = [peer for peer in rows if (peer.subject, peer.events) == (row.subject, row.events)]
    named = [plain_name(peer.labels["run"]).removeprefix("run-") for peer in peers]
    mine, runs = named[peers.index(row)], runs.str.removeprefix("run-")
    if runs.nunique() < 2:
        return events
    if len(blank := events.index[runs == ""]):
        raise InputError(f"{row.events}, line {blank[0]}: 'run' is empty. Give every event its run, or none.")
    file_for_each = len({peer.files for peer in peers}) == len(set(named)) > 1 and set(named) <= set(runs)
    if file_for_each or (mine in set(runs) and not _in_turn(events)):
        return events[runs == mine]
    if not _in_turn(events):
        raise InputError(
            f"{row.events}: the runs {listing(events['run'].unique())} overlap in time, and {row.place} is none of "
            "them. Give each run a file of its own, or count all times from the start of the joined file."
        )
    return events


def runs_of(
    row: Row, rows: list[Row], events: pd.DataFrame, volumes: int, tr: float
) -> Iterator[tuple[str, int, int, pd.DataFrame]]:
    """Yield the name, first volume, end and events of each run that a row stands for.

    Where the events have several runs, each but the first starts with its first event.

    Parameters
    ----------
    row, rows
        One line of the table of runs, and all of its lines.
    events
        The row's events, from `own_events`.
    volumes, tr
        The length of the row's file, and the seconds between its volumes.
    """
    stop = volumes if row.stop is None else row.stop
    if stop > volumes or row.start >= stop:
        raise InputError(f"{row.place}: {row.files[0]} has only {volumes:,} volumes.")
    if row.start or row.stop or events["run"].nunique() < 2:
        middle = (events["onset"] + events["duration"] / 2) / tr
        inside = ((middle >= row.start) | (row.start == 0)) & ((middle < stop) | (stop == volumes))
        name = row.labels["run"] or next(iter(events["run"][inside]), "")
        yield name, row.start, stop, events[inside]
        return
    onsets = events.groupby("run")["onset"].min().sort_values()
    edges = [0, *np.rint(onsets.to_numpy()[1:] / tr).astype(int).clip(0, volumes).tolist(), volumes]
    scans = [peer for peer in rows if peer.scan == row.scan]
    listed_twice = sum(peer.files == row.files for peer in rows) > 1
    joined = [peer for peer in scans if peer.events == row.events or peer.labels["run"] in set(onsets.index)]
    for name, start, end in zip(onsets.index, edges, edges[1:], strict=False):
        if end > start and not (listed_twice and plain_name(name) != plain_name(row.labels["run"])):
            label = name if listed_twice or len(joined) == 1 else f"{row.labels['run']}-{name}"
            yield label, start, end, events[events["run"] == name]


def _in_turn(events: pd.DataFrame) -> bool:
    """Say whether each run's events start after those of the run before."""
    spans = events.groupby("run")["onset"].agg(["min", "max"]).sort_values("min")
    return bool((spans["min"].to_numpy()[1:] > spans["max"].to_numpy()[:-1]).all())


def require_apart(runs: Sequence[tuple[Row, str, int, int]]) -> None:
    """Refuse runs, each with its row, name, first volume and end, that share volumes or a name."""
    names: dict[tuple[str, ...], Row] = {}
    taken: dict[tuple[Path, ...], list[tuple[Row, int, int]]] = defaultdict(list)
    for row, run, start, stop in runs:
        for other, first, end in taken[row.files]:
            if other.subject != row.subject or (start < end and first < stop):
                raise InputError(
                    f"{row.place} names {row.files[0].name} again, after {other.place}, so a decoder would be tested "
                    "on its own training data. Remove one, or give the runs a 'first_volume' and a 'last_volume'."
                )
        taken[row.files].append((row, start, stop))
        if (other := names.setdefault((*row.scan, run), row)) is not row:
            raise InputError(
                f"{row.place} and {other.place} are both {row.subject}'s run {run!r}. Give each its own 'run', "
                "'task' or 'session'."
            )
