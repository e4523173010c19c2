"""What the network is fed of a clip: augmented frames, or in quick mode the trunk's cached output."""

from collections.abc import Callable
from functools import partial

import numpy as np

from actdecode.data import Array, Arrays
from actdecode.store.digest import digest
from actdecode.store.runner import Runner, Task
from actdecode.video import published
from actdecode.video.clips import Clip
from actdecode.video.engine import Probe, prepare
from actdecode.video.extraction import identity
from actdecode.video.finetuning.recipe import Finetune
from actdecode.video.finetuning.screening import Seen
from actdecode.video.frames import View, read_frames, read_view

VERSION = 1
ZOOM = (1.0, 1.3)
"""The range of the short side before the crop, in crop widths."""

LEAST_SPAN = 0.75
"""The least share of a clip that its frames cover."""

Feed = Callable[[Seen, np.random.Generator | None], Array]
"""From a clip to the network's input. With a generator the clip is for training; without, for validation."""


def make_feed(recipe: Finetune, machine: Runner) -> Feed:
    """Return the recipe's feed."""
    view = published.view_of(recipe.start)
    if not recipe.quick:
        return partial(_frames, view, recipe.flip)
    trunk = digest("trunk", VERSION, identity(recipe.start))
    encode = prepare(Probe(published.build(recipe.start), ["res5"], None), view, "auto", machine)

    def compute(clip: Clip) -> Arrays:
        return {"res5": encode(read_view(clip, view))["res5"].astype(np.float16)}

    def feed(seen: Seen, rng: np.random.Generator | None) -> Array:
        key = digest(trunk, seen.content, seen.clip.span)
        return Task(key, partial(compute, seen.clip))(machine.cache)["res5"]

    return feed


def _frames(view: View, flip: bool, seen: Seen, rng: np.random.Generator | None) -> Array:
    if rng is None:
        return np.broadcast_to(read_view(seen.clip, view), (view.frames, view.size, view.size, 3))
    return augment(seen.clip, view, flip, rng)


def augment(clip: Clip, view: View, flip: bool, rng: np.random.Generator) -> Array:
    """Return (frames, size, size, 3) uint8 from a random stretch of a clip, at a random scale and place."""
    span = rng.uniform(LEAST_SPAN, 1)
    moments = rng.uniform(0, 1 - span) + span * (np.arange(view.frames) + rng.random()) / view.frames
    frames = read_frames(clip, moments, round(view.size * rng.uniform(*ZOOM)))
    top, left = (rng.integers(side - view.size + 1) for side in frames.shape[1:3])
    square = frames[:, top : top + view.size, left : left + view.size]
    return np.ascontiguousarray(square[:, :, ::-1] if flip and rng.random() < 0.5 else square)
