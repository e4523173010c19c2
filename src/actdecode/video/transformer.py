"""Running Hugging Face image, video and video-text models."""

import json
import math
import threading
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from actdecode.data import Array, Arrays, Readout
from actdecode.store.devices import pick_device
from actdecode.store.runner import Runner
from actdecode.video.encoder import Encoder
from actdecode.video.engine import exact_inference, pool_cells, to_numpy
from actdecode.video.frames import View
from actdecode.video.pretrained import explaining, load_model
from actdecode.video.settings import BackboneSettings

FRAMES = 8
"""Frames per clip for a model of single images, whose features are then averaged."""


def load_encoder(folder: Path, name: str, settings: BackboneSettings) -> Encoder:
    """Load a model, and try it on a blank picture to learn its layers."""
    with explaining(settings, "an image or video", "facebook/dinov2-small"):
        seer = Seer(load_model(folder, settings), _processor(folder), settings)
        layers = tuple(seer(np.zeros((1, seer.view.size, seer.view.size, 3), np.uint8)))
    depth = len(layers) - ("embedding" in layers)
    usual = {f"layer{math.ceil(depth * quarter / 4)}" for quarter in (1, 2, 3, 4)} | {"embedding"}
    return Encoder(
        name, seer.view, seer.start, layers, tuple(n for n in layers if n in usual), seer.readout()
    )


class Seer:
    """A model's visual side, as a function from (frames, size, size, 3) uint8 to a vector per layer."""

    def __init__(self, model: Any, processor: dict[str, Any], settings: BackboneSettings) -> None:
        self.model, self.processor, self.grid, self.lock = model, processor, settings.grid, threading.Lock()
        self.config = getattr(model.config, "vision_config", model.config)
        self.trained_frames = getattr(
            self.config, "num_frames", getattr(self.config, "frames_per_clip", None)
        )
        size = processor.get("crop_size") or processor.get("size") or self.config.image_size
        size = min(filter(None, size.values())) if isinstance(size, dict) else size
        self.view = View(settings.frames or self.trained_frames or FRAMES, settings.size or size)
        self.classifier = None
        if type(model).__name__.endswith("Classification"):
            self.classifier = [module for module in model.modules() if isinstance(module, nn.Linear)][-1]
            self.classifier.register_forward_pre_hook(
                lambda _, inputs: setattr(self, "classified", inputs[0])
            )
        self.classified: Tensor | None = None

    def start(self, machine: Runner) -> Self:
        """Move to a machine's device."""
        self.model.to(pick_device(machine.device))
        return self

    def readout(self) -> Readout | None:
        """Return the classifier of a model that has one."""
        if self.classifier is None:
            return None
        classes = tuple(self.model.config.id2label[n] for n in range(self.classifier.out_features))
        return Readout("embedding", classes, **to_numpy(dict(self.classifier.named_parameters())))

    def __call__(self, frames: Array) -> Arrays:
        with self.lock, exact_inference():
            states, embedding = self._run(self._normalise(frames))
            layers = {f"layer{n}": self._pool(state) for n, state in enumerate(states[1:], start=1)}
            return to_numpy(layers if embedding is None else layers | {"embedding": embedding})

    def _normalise(self, frames: Array) -> Tensor:
        pixels = torch.tensor(frames, device=self.model.device) * self.processor.get(
            "rescale_factor", 1 / 255
        )
        pixels -= float(self.processor.get("offset", False))
        if self.processor.get("do_normalize", True):
            mean, deviation = (pixels.new_tensor(self.processor[key]) for key in ("image_mean", "image_std"))
            pixels = (pixels - mean) / deviation
        return pixels.permute(0, 3, 1, 2)

    def _run(self, pixels: Tensor) -> tuple[tuple[Tensor, ...], Tensor | None]:
        """Return the hidden states for (frames, 3, size, size) pixels, and any final vector."""
        if self.model.config.model_type == "xclip":
            # Frames meet only through attention, which gives identical frames what it gives one alone.
            for layer in self.model.vision_model.encoder.layers:
                layer.num_frames = len(pixels)
            if self.view.frames != self.trained_frames:
                raise ValueError(f"it takes {self.trained_frames} frames")
            output = self.model.get_video_features(pixels[None], output_hidden_states=True)
        elif hasattr(self.model, "get_image_features"):
            output = self.model.get_image_features(pixels, output_hidden_states=True)
        else:
            video = pixels.expand(self.view.frames, -1, -1, -1)[None]
            states = self.model(
                video if self.trained_frames else pixels, output_hidden_states=True
            ).hidden_states
            return states, None if self.classified is None else self.classified.mean(0)
        return output.hidden_states, functional.normalize(output.pooler_output.mean(0), dim=0)

    def _pool(self, state: Tensor) -> Tensor:
        """Join the class token to the patch tokens' means in a coarse grid, which keep where things are."""
        if state.ndim == 4:
            return pool_cells(state.transpose(0, 1)[None], self.grid)[0]
        # A few tokens have norms so large that they would swamp any mean.
        state = functional.layer_norm(state, state.shape[-1:])
        _, tokens, units = state.shape
        patch = getattr(self.config, "patch_size", None) or self.config.tubelet_size[-1]
        side = math.isqrt(tokens) if hasattr(self.config, "depths") else self.view.size // patch
        special = tokens % side**2
        patches = state[:, special:]
        if self.config.model_type == "timesformer":  # the one model whose tokens run through time first
            patches = patches.reshape(side**2, -1, units).transpose(0, 1)
        cells = pool_cells(patches.reshape(-1, side, side, units).permute(3, 0, 1, 2)[None], self.grid)[0]
        return torch.cat([state[:, 0].mean(0), cells / self.grid]) if special else cells


def _processor(folder: Path) -> dict[str, Any]:
    """Read how the model's images were prepared. transformers' own processors need torchvision."""
    for path in sorted(folder.glob("*preprocessor_config.json")):
        return dict(json.loads(path.read_bytes()))
    raise ValueError("it has no preprocessor_config.json")
