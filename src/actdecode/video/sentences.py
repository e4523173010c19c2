"""Features from words: each stimulus's descriptions through a Hugging Face model."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from actdecode.data import Array, Features
from actdecode.store.devices import pick_device
from actdecode.store.digest import digest
from actdecode.store.runner import Runner, Task
from actdecode.video import hub
from actdecode.video.clips import Clip
from actdecode.video.descriptions import descriptions
from actdecode.video.settings import BackboneSettings

VERSION = 1
LAYER = "embedding"


def check(settings: BackboneSettings, clips: Sequence[Clip]) -> None:
    """Refuse a stimulus with no description, an unknown layer, and a model that reads no text."""
    descriptions(settings, clips)
    settings.choose_layers([LAYER])
    hub.check(settings, clips)


def extract(settings: BackboneSettings, clips: Sequence[Clip], runner: Runner) -> Features:
    """Return the mean embedding of each clip's texts, with the length 1."""
    check(settings, clips)
    texts = descriptions(settings, clips)
    unique = sorted({text for own in texts for text in own})
    key = digest("sentences", VERSION, hub.identify(settings), unique)
    task = Task(key, partial(_embed, settings, unique, runner.device))
    (vectors,) = runner.run(f"Reading {len(unique):,} descriptions", [task], "serial")
    rows = {text: row for row, text in enumerate(unique)}
    means = np.stack([vectors[[rows[text] for text in own]].mean(axis=0) for own in texts])
    return _features(settings, clips, means / np.linalg.norm(means, axis=1, keepdims=True))


def outline(settings: BackboneSettings, clips: Sequence[Clip], runner: Runner) -> Features:
    """Return features whose layer is one column of zeros."""
    return _features(settings, clips, np.zeros((len(clips), 1)))


def _features(settings: BackboneSettings, clips: Sequence[Clip], layer: Array) -> Features:
    description = f"{hub.short_name(settings)}, reading the text in {settings.text!r}"
    return Features(tuple(clip.name for clip in clips), {LAYER: layer}, backbone=description)


def _embed(settings: BackboneSettings, texts: Sequence[str], device: str) -> Array:
    from actdecode.video.language import Reader

    return Reader(hub.download(settings.backbone), settings, pick_device(device))(texts)
