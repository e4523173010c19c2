"""A user's own torch module, named as ``file.py:function``."""

import os
import re
import runpy
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from actdecode.data import InputError
from actdecode.store.devices import require_torch
from actdecode.store.settings import CONSENT
from actdecode.video.clips import Clip
from actdecode.video.encoder import Encoder
from actdecode.video.frames import View
from actdecode.video.settings import BackboneSettings

if TYPE_CHECKING:
    from torch import nn


NAME = re.compile(r"(?P<file>.+\.py):(?P<function>\w+)")
VIEW = View(16, 224)


def check(settings: BackboneSettings, clips: Sequence[Clip]) -> None:
    """Refuse to run code on the word of a settings file alone, since people share those."""
    require_torch(f"The backbone {settings.backbone}")
    if os.environ.get(CONSENT) != "1":
        raise InputError(
            f"features.backbone would run the Python code in {_split(settings)[0]}. If you trust that file, "
            f"set the environment variable {CONSENT}=1."
        )


def identify(settings: BackboneSettings) -> object:
    """Return the file, the function, the weights and the layers that are tapped."""
    return *_split(settings), settings.weights, settings.layers


def load(settings: BackboneSettings) -> Encoder:
    """Build the module, and try it on a blank clip to put its layers in order."""
    from actdecode.video.engine import Probe, prepare
    from actdecode.video.networks.tapped import Tapped

    file, function = _split(settings)
    view = View(settings.frames or VIEW.frames, settings.size or VIEW.size)
    try:
        tapped = Tapped(_trained(settings), settings.layers)
        layers = tapped.order(view.frames, view.size)
    except InputError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"{settings.backbone} failed with {type(error).__name__}: {error}\nThe function must return "
            f"a torch module that takes (1, 3, {view.frames}, {view.size}, {view.size}) RGB from 0 to 1."
        ) from error
    start = partial(prepare, Probe(tapped, layers, settings.grid), view, "torch")
    return Encoder(f"{file.name}:{function}", view, start, layers)


def _trained(settings: BackboneSettings) -> "nn.Module":
    """Build the module and load its weights. With none given, a second build shows if its own are random."""
    import torch

    from actdecode.video.weights import fill, read_state

    file, function = _split(settings)
    build = runpy.run_path(str(file))[function]
    module = build()
    if settings.weights:
        fill(module, read_state(settings.weights), settings.weights, f"{file.name}:{function}")
    elif not all(map(torch.equal, module.parameters(), build().parameters())):
        raise InputError(
            f"{settings.backbone} builds a network with random weights. Load trained ones in the function, "
            "or give them in features.weights."
        )
    return module.eval()


def _split(settings: BackboneSettings) -> tuple[Path, str]:
    file, _, function = settings.backbone.rpartition(":")
    return Path(file), function
