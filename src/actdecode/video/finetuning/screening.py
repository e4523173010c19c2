"""Looking at every clip before training: does it decode, is it a stimulus, and which part is it in?"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from actdecode.data import Array, Arrays, InputError, listing
from actdecode.store.digest import digest, seeded
from actdecode.store.fetched import present
from actdecode.store.runner import Runner, Task
from actdecode.video.clips import Clip
from actdecode.video.finetuning.examples import Example
from actdecode.video.finetuning.recipe import Finetune
from actdecode.video.finetuning.team import Team
from actdecode.video.frames import View, read_view, refuse
from actdecode.video.threads import attempt

VERSION = 1
GLANCE = View(64, 16)
"""Frames so close together that a clip of up to a minute is decoded from end to end."""

ALIKE = 0.97
"""The correlation, of both look and movement, above which two clips are copies of each other."""


@dataclass(frozen=True, eq=False)
class Seen:
    """A clip that decodes: the digest of its file, and an (8 moments, 64 places) sketch in grey."""

    clip: Clip
    content: str
    sketch: Array


@dataclass(frozen=True)
class Parts:
    """Clips with their class numbers, ready to train on, and the reason for each that is left out."""

    classes: tuple[str, ...]
    training: list[tuple[Seen, int]]
    validation: list[tuple[Seen, int]]
    unreadable: dict[str, str]


def screen(
    examples: Sequence[Example], stimuli: Sequence[Clip], recipe: Finetune, runner: Runner, team: Team
) -> Parts:
    """Leave out unreadable clips, refuse any that is a stimulus, and split the rest."""
    fingerprint = cache(digest)

    def look(clip: Clip) -> Seen:
        content = fingerprint(present(clip.path))
        arrays = Task(digest("sketch", VERSION, content, clip.span), lambda: _sketch(clip))(runner.cache)
        return Seen(clip, content, arrays["sketch"])

    shown = team.map("Reading the stimuli", attempt(look), stimuli)
    refuse([outcome for outcome in shown if isinstance(outcome, InputError)])
    outcomes = team.map("Reading the clips", attempt(look), [example.clip for example in examples])
    pairs = list(zip(examples, outcomes, strict=True))
    readable = [(example, seen) for example, seen in pairs if isinstance(seen, Seen)]
    unreadable = {example.clip.name: str(error) for example, error in pairs if isinstance(error, InputError)}
    if not readable:
        refuse([InputError(reason) for reason in unreadable.values()])
    _refuse_stimuli([seen for _, seen in readable], [seen for seen in shown if isinstance(seen, Seen)])

    classes = tuple(sorted({example.label for example in examples}))
    held = _hold_out(readable, recipe)
    training, validation = (
        [(seen, classes.index(e.label)) for (e, seen), out in zip(readable, held, strict=True) if out == part]
        for part in (False, True)
    )
    if absent := sorted(set(classes) - {classes[label] for _, label in training}):
        raise InputError(
            f"There is no readable training clip of {listing(absent)} ({len(unreadable)} clips cannot be "
            "read). Add clips, or name the other classes in 'classes'."
        )
    if not validation:
        raise InputError("No readable clip is left for validation. Give at least two files of some class.")
    return Parts(classes, training, validation, unreadable)


def _sketch(clip: Clip) -> Arrays:
    grey = np.broadcast_to(read_view(clip, GLANCE).mean(axis=-1), (64, 16, 16))
    return {"sketch": grey.reshape(8, 8, 8, 2, 8, 2).mean(axis=(1, 3, 5)).reshape(8, 64).astype(np.float32)}


def _refuse_stimuli(clips: Sequence[Seen], stimuli: Sequence[Seen]) -> None:
    """Refuse clips that overlap a stimulus in the same file, or are a resized or re-encoded copy of one."""
    looks, moves = _signatures(np.stack([seen.sketch for seen in clips]))
    files = np.array([seen.content for seen in clips])
    starts, ends = np.array([seen.clip.span for seen in clips]).T
    found = []
    for stimulus in stimuli:
        (look,), (move,) = _signatures(stimulus.sketch[None])
        start, end = stimulus.clip.span
        same = (files == stimulus.content) & (starts < end) & (start < ends)
        copied = (looks @ look > ALIKE) & (moves @ move > ALIKE)
        found += [
            f"{clips[n].clip.path} is {stimulus.clip.name!r}" for n in np.flatnonzero(same | copied).tolist()
        ]
    if found:
        raise InputError(
            "These training clips are also the study's stimuli, whose features would then give their labels "
            "away. Remove them from the training clips:\n  " + "\n  ".join(found)
        )


def _signatures(sketches: Array) -> tuple[Array, Array]:
    """Return unit vectors for each clip's mean image and for how it changes, which is zero for a still."""
    mean = sketches.mean(axis=1, keepdims=True)
    parts = (x.reshape(len(x), -1) for x in (mean - mean.mean(axis=2, keepdims=True), sketches - mean))
    look, move = (x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1) for x in parts)
    return look, move


def _hold_out(readable: Sequence[tuple[Example, Seen]], recipe: Finetune) -> list[bool]:
    """Say which clips are for validation. Clips from one file stay together, since they look alike."""
    if any(example.split == "validation" for example, _ in readable):
        return [example.split == "validation" for example, _ in readable]
    files = defaultdict(set)
    for example, seen in readable:
        files[example.label].add(seen.content)
    held: set[str] = set()
    for label, contents in sorted(files.items()):
        count = min(max(round(recipe.validation * len(contents)), 1), len(contents) - 1)
        free = seeded("split", recipe.seed, label).permutation(sorted(contents - held))
        held.update(free[: max(count - len(contents & held), 0)])
    return [seen.content in held for _, seen in readable]
