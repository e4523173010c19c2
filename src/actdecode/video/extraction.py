"""Running a backbone over clips, each cached by its content."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from actdecode.data import Array, Arrays, Features, InputError, Readout
from actdecode.store.digest import digest
from actdecode.store.runner import Runner, Task
from actdecode.video.clips import Clip, contents
from actdecode.video.encoder import Encoder, choose_layers
from actdecode.video.frames import read_view, refuse
from actdecode.video.threads import ahead, attempt

if TYPE_CHECKING:
    from actdecode.video.backbone import Backbone

VERSION = 1
CHUNK = 24


def extract(settings: "Backbone", clips: Sequence[Clip], runner: Runner) -> Features:
    """Return the clips' features. The cache holds every layer, so choosing others costs nothing."""
    network = digest("features", VERSION, settings.identity())
    keys = [digest(network, content, clip.span) for content, clip in zip(contents(clips), clips, strict=True)]
    with _unloading():
        blank = _outline(settings, network, clips, runner)
        names = list(blank.layers)
        work = partial(_layers, settings, keys, clips, names, runner)
        # Kept whole as well, since a rerun would otherwise open one file for each clip.
        return replace(blank, layers=runner.cache.through(digest("layers", keys, names), work))


def outline(settings: "Backbone", clips: Sequence[Clip], runner: Runner) -> Features:
    """Return features with the right names and readout, whose layers are one column of zeros."""
    with _unloading():
        return _outline(settings, digest("features", VERSION, settings.identity()), clips, runner)


def _outline(settings: "Backbone", network: str, clips: Sequence[Clip], runner: Runner) -> Features:
    # The description names files, whereas the features depend on their content alone.
    key = digest(network, settings.backbone, str(settings.weights))
    (card,) = runner.here.run("Loading the backbone", [Task(key, partial(_card, settings))], "serial")
    description, known, usual, readout = card
    layers = dict.fromkeys(choose_layers(settings, known) or usual or known, np.zeros((len(clips), 1)))
    kept = readout if readout and readout.layer in layers else None
    return Features(tuple(clip.name for clip in clips), layers, kept, description)


def _layers(
    settings: "Backbone", keys: list[str], clips: Sequence[Clip], names: list[str], runner: Runner
) -> Arrays:
    rows = {key: _only(names, row) for key in set(keys) if (row := runner.cache.get(key))}
    pending = [(key, clip) for key, clip in dict(zip(keys, clips, strict=True)).items() if key not in rows]
    chunks = [dict(pending[start : start + CHUNK]) for start in range(0, len(pending), CHUNK)]
    tasks = [Task(None, partial(_encode, settings, runner.here, chunk, names)) for chunk in chunks]
    for result in runner.run(f"Features of {len(pending)} clips, {CHUNK} a step", tasks, "serial"):
        rows |= result
    return {name: np.stack([rows[key][name] for key in keys]) for name in names}


@contextmanager
def _unloading() -> Iterator[None]:
    try:
        yield
    finally:
        _load.cache_clear()
        _start.cache_clear()


@lru_cache(maxsize=1)
def _load(settings: "Backbone") -> Encoder:
    return settings.family.load(settings)


@lru_cache(maxsize=1)
def _start(settings: "Backbone", machine: Runner) -> Callable[[Array], Arrays]:
    """Ready the backbone once for all the chunks that a process runs."""
    return _load(settings).start(machine)


def _card(settings: "Backbone") -> tuple[str, Sequence[str], Sequence[str], Readout | None]:
    """Return all that is needed of a backbone once its clips are cached."""
    encoder = _load(settings)
    description = f"{encoder.description}, {encoder.view.frames} frames of {encoder.view.size} px"
    return description, encoder.layers, encoder.usual, encoder.readout


def _encode(
    settings: "Backbone", machine: Runner, clips: dict[str, Clip], names: list[str]
) -> dict[str, Arrays]:
    view, network = _load(settings).view, _start(settings, machine)

    def encode(key: str) -> Arrays:
        row = Task(key, lambda: network(read_view(clips[key], view)))(machine.cache)
        return _only(names, row)

    outcomes = list(ahead(attempt(encode), clips, machine.cpus))
    refuse([outcome for outcome in outcomes if isinstance(outcome, InputError)])
    return {key: row for key, row in zip(clips, outcomes, strict=True) if isinstance(row, dict)}


def _only(names: Sequence[str], row: Arrays) -> Arrays:
    return {name: row[name] for name in names}
