"""Running a backbone over clips, each cached by its content."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from actdecode.data import Array, Arrays, Features, InputError, Readout
from actdecode.data.codec import storable
from actdecode.store.digest import digest
from actdecode.store.runner import Runner, Task
from actdecode.video import custom, hub, motion, published
from actdecode.video.clips import Clip, by_file, contents
from actdecode.video.encoder import Encoder, Family
from actdecode.video.frames import View, read_view, read_views, refuse, require_readable
from actdecode.video.settings import BackboneSettings
from actdecode.video.threads import ahead, attempt

VERSION = 1
CHUNK = 24
NAMED: dict[str, Family] = {**dict.fromkeys(published.CATALOGUE, published), "motion-energy": motion}


@storable
@dataclass(frozen=True)
class Card:
    """All that is needed of an `Encoder` once its clips are cached."""

    description: str
    frames: int
    size: int
    layers: tuple[str, ...]
    usual: tuple[str, ...]
    readout: Readout | None

    def describe(self, clips: Sequence[Clip]) -> str:
        """Name the network, and what it saw of these clips."""
        seen = {"one still picture" if clip.is_picture else f"{self.frames} frames" for clip in clips}
        return f"{self.description}, {' or '.join(sorted(seen))} of {self.size} px"


def family(settings: BackboneSettings) -> Family:
    """Return the module that serves this kind of network."""
    return NAMED.get(settings.backbone) or (custom if custom.NAME.fullmatch(settings.backbone) else hub)


def check(settings: BackboneSettings, clips: Sequence[Clip]) -> None:
    """Refuse settings that cannot work, and clips that do not open."""
    family(settings).check(settings, clips)
    require_readable(clips)


def extract(settings: BackboneSettings, clips: Sequence[Clip], runner: Runner) -> Features:
    """Return the clips' features. The cache holds every layer, so choosing others costs nothing."""
    family(settings).check(settings, clips)
    network = identity(settings)
    keys = [digest(network, content, clip.span) for content, clip in zip(contents(clips), clips, strict=True)]
    with _unloading():
        blank = _outline(settings, network, clips, runner)
        names = list(blank.layers)
        work = partial(_layers, settings, keys, clips, names, runner)
        # Kept whole as well, since a rerun would otherwise open one file for each clip.
        return replace(blank, layers=runner.cache.through(digest("layers", keys, names), work))


def outline(settings: BackboneSettings, clips: Sequence[Clip], runner: Runner) -> Features:
    """Return features with the right names and readout, whose layers are one column of zeros."""
    with _unloading():
        return _outline(settings, identity(settings), clips, runner)


def identity(settings: BackboneSettings) -> str:
    """Fetch the network if need be, and return a digest of all that its features depend on."""
    network = family(settings).identify(settings)
    return digest("features", VERSION, (network, settings.frames, settings.size, settings.grid))


def _outline(settings: BackboneSettings, network: str, clips: Sequence[Clip], runner: Runner) -> Features:
    # The description names files, whereas the features depend on their content alone.
    key = digest("card", network, settings.backbone, str(settings.weights))
    (card,) = runner.here.run("Loading the backbone", [Task(key, partial(_card, settings))], "serial")
    names = settings.choose_layers(card.layers) or card.usual or card.layers
    layers = dict.fromkeys(names, np.zeros((len(clips), 1)))
    readout = card.readout if card.readout and card.readout.layer in layers else None
    return Features(tuple(clip.name for clip in clips), layers, readout, card.describe(clips))


def _layers(
    settings: BackboneSettings, keys: list[str], clips: Sequence[Clip], names: list[str], runner: Runner
) -> Arrays:
    rows = {key: _only(names, row) for key in set(keys) if (row := runner.cache.get(key))}
    pending = {clip: key for key, clip in dict(zip(keys, clips, strict=True)).items() if key not in rows}
    chunks = [{clip: pending[clip] for clip in chunk} for chunk in _chunks(list(pending))]
    tasks = [Task(None, partial(_encode, settings, runner.here, chunk, names)) for chunk in chunks]
    for result in runner.run(f"Features of {len(pending)} clips", tasks, "serial"):
        rows |= result
    return {name: np.stack([rows[key][name] for key in keys]) for name in names}


def _chunks(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Divide clips among tasks. Those of one film stay together, so that it is decoded once."""
    chunks: list[list[Clip]] = []
    for group in by_file(clips):
        if not chunks or len(chunks[-1]) + len(group) > CHUNK:
            chunks.append([])
        chunks[-1] += group
    return chunks


@contextmanager
def _unloading() -> Iterator[None]:
    try:
        yield
    finally:
        _load.cache_clear()
        _start.cache_clear()


@lru_cache(maxsize=1)
def _load(settings: BackboneSettings) -> Encoder:
    return family(settings).load(settings)


@lru_cache(maxsize=1)
def _start(settings: BackboneSettings, machine: Runner) -> Callable[[Array], Arrays]:
    """Ready the backbone once for all the chunks that a process runs."""
    return _load(settings).start(machine)


def _card(settings: BackboneSettings) -> Card:
    encoder = _load(settings)
    view = encoder.view
    return Card(encoder.description, view.frames, view.size, encoder.layers, encoder.usual, encoder.readout)


def _encode(
    settings: BackboneSettings, machine: Runner, keys: dict[Clip, str], names: list[str]
) -> dict[str, Arrays]:
    """Encode and cache some clips, and return their layers by key. One that is unreadable stops no other file."""
    view, network = _load(settings).view, _start(settings, machine)
    errors: list[InputError] = []

    def encode(item: tuple[Clip, Array | None]) -> dict[str, Arrays]:
        clip, frames = item
        task = Task(keys[clip], lambda: network(read_view(clip, view) if frames is None else frames))
        return {keys[clip]: _only(names, task(machine.cache))}

    rows: dict[str, Arrays] = {}
    for outcome in ahead(attempt(encode), _with_film_frames(list(keys), view, errors), machine.cpus):
        if isinstance(outcome, InputError):
            errors.append(outcome)
        else:
            rows |= outcome
    refuse(errors)
    return rows


def _with_film_frames(
    clips: Sequence[Clip], view: View, errors: list[InputError]
) -> Iterator[tuple[Clip, Array | None]]:
    """Yield each clip, with its frames if it shares a film. The others are decoded side by side, later."""
    for group in by_file(clips):
        try:
            yield from zip(group, read_views(group, view) if len(group) > 1 else [None], strict=True)
        except InputError as error:
            errors.append(error)


def _only(names: Sequence[str], row: Arrays) -> Arrays:
    return {name: row[name] for name in names}
