"""The network under training: one step of SGD, and the state that a later run needs to go on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from actdecode.data import Array, InputError
from actdecode.store.devices import gpu_memory, require_gpu_memory
from actdecode.store.digest import seeded
from actdecode.store.memory import require_memory
from actdecode.video import published
from actdecode.video.engine import as_pixels
from actdecode.video.finetuning.recipe import Finetune
from actdecode.video.finetuning.team import Team
from actdecode.video.networks.x3d import X3D

NEW = ("attention.", "fc1.", "classifier.")
PIXELS_AT_ONCE = 1 << 20
"""On a CPU a batch goes through in pieces of about this size: the same gradient, in less memory."""

BYTES_PER_PIXEL = 1600


class Sample(NamedTuple):
    """A clip's input, its class number, and the (units,) factors by which dropout multiplies ``fc1``."""

    input: Array
    label: int
    keep: Array


class Learner:
    """X3D with a new head, and its optimiser."""

    def __init__(self, recipe: Finetune, classes: int, team: Team) -> None:
        self.recipe, self.team, cuda = recipe, team, team.device.type == "cuda"
        self.network = _start(recipe, classes).to(team.device)
        self.parameters = {name: p for name, p in self.network.named_parameters() if p.requires_grad}
        self.optimiser = torch.optim.SGD(
            self.parameters.values(), recipe.rate, recipe.momentum, weight_decay=recipe.weight_decay
        )
        # So that a process with no clips still has a gradient to add.
        for parameter in self.parameters.values():
            parameter.grad = torch.zeros_like(parameter)
            self.optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        half = cuda and not torch.cuda.is_bf16_supported(including_emulation=False)
        self.autocast = torch.autocast(
            team.device.type, torch.float16 if half else torch.bfloat16, enabled=cuda
        )
        self.scaler = torch.amp.GradScaler(enabled=half)
        view = published.view_of(recipe.start)
        self.piece = _clips_at_once(recipe, view.frames * view.size**2, team.device)

    def step(self, samples: Sequence[Sample], batch: int) -> float:
        """Learn from this process's share of a batch of `batch` clips. Return the batch's summed loss."""
        self.network.train(self.recipe.train_batchnorm and not self.recipe.quick)
        self.optimiser.zero_grad(set_to_none=False)
        total = torch.zeros((), device=self.team.device)
        scale = self.scaler.scale(total + 1 / batch)
        for start in range(0, len(samples), self.piece):
            loss = self._losses(samples[start : start + self.piece])[0].sum()
            (loss * scale).backward()
            total += loss.detach()
        self.team.add_up(total, *(p.grad for p in self.parameters.values() if p.grad is not None))
        self.scaler.unscale_(self.optimiser)
        for name, parameter in self.parameters.items():
            if name.endswith(".conv.weight") and not self.recipe.train_batchnorm:
                _steady(parameter, self.recipe.trust)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return float(total)

    def score(self, samples: Sequence[Sample]) -> Tensor:
        """Return the summed loss and the number right."""
        self.network.eval()
        total = torch.zeros(2, device=self.team.device)
        with torch.no_grad():
            for start in range(0, len(samples), self.piece):
                total += torch.stack(self._losses(samples[start : start + self.piece])).sum(1)
        return total

    def _losses(self, samples: Sequence[Sample]) -> tuple[Tensor, Tensor]:
        """Return each sample's cross-entropy, and 1 or 0 for whether its class came first."""
        inputs, labels, keep = (
            torch.from_numpy(np.stack(x)).to(self.team.device) for x in zip(*samples, strict=True)
        )
        with self.autocast:
            layers = (
                self.network.head(inputs.float()) if self.recipe.quick else self.network(as_pixels(inputs))
            )
            logits = self.network.classifier(layers["fc1"] * keep).float()
        right = (logits.argmax(1) == labels).float()
        return functional.cross_entropy(logits, labels, reduction="none"), right

    def weights(self) -> dict[str, Tensor]:
        """Return a copy of the network's weights."""
        return {name: x.to("cpu", copy=True).contiguous() for name, x in self.network.state_dict().items()}

    def state(self) -> dict[str, Tensor]:
        """Return the tensors that training changes. Copying into them restores an earlier state."""
        momenta = {
            f"momentum/{n}": self.optimiser.state[p]["momentum_buffer"] for n, p in self.parameters.items()
        }
        return self.network.state_dict() | momenta


@torch.no_grad()
def _steady(filters: Tensor, trust: float) -> None:
    """Do for the gradient of (outputs, inputs, ...) filters what their BatchNorm would, were it not frozen.

    BatchNorm cancels any shift and any scale of a filter's output, and without that plain SGD does not learn.
    So the gradient is centred over inputs (gradient centralisation) and sized to its filter (as in LARS).
    A filter then takes the same relative step whether or not BatchNorm has been folded into it.
    """
    if (gradient := filters.grad) is not None:
        if filters.shape[1] > 1:
            gradient -= gradient.mean(dim=1, keepdim=True)
        own, wanted = (
            torch.linalg.vector_norm(x, dim=(1, 2, 3, 4), keepdim=True) for x in (gradient, filters)
        )
        gradient *= trust * wanted / (own + 1e-12)


def _clips_at_once(recipe: Finetune, pixels: int, device: torch.device) -> int:
    """Return how many clips of `pixels` each pass through the network together. Their gradients add up."""
    if recipe.quick:
        return recipe.batch
    each, fix = BYTES_PER_PIXEL * pixels, "Lower batch, frames or size, or use quick."
    on_gpu = device.type == "cuda"
    fitting = int(gpu_memory(str(device)) / each) if on_gpu else PIXELS_AT_ONCE // pixels
    count = recipe.batch if recipe.train_batchnorm else min(max(fitting, 1), recipe.batch)
    if on_gpu:
        require_gpu_memory(each * count, str(device), "Fine-tuning", fix)
    else:
        require_memory(each * count, "Fine-tuning", fix)
    return count


def _start(recipe: Finetune, classes: int) -> X3D:
    """Return the pretrained trunk under a new head, with whatever must not learn frozen."""
    seed = int(seeded("head", recipe.seed).integers(1 << 62))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = X3D(classes, recipe.units, recipe.non_local)
    # From its own generator, so that runs with and without the non-local block start alike.
    nn.init.kaiming_normal_(network.fc1.weight, generator=torch.Generator().manual_seed(seed + 1))
    trunk = {
        name: x for name, x in published.build(recipe.start).state_dict().items() if not name.startswith(NEW)
    }
    if recipe.train_batchnorm and not any(x.any() for name, x in trunk.items() if "running_mean" in name):
        raise InputError(
            f"{recipe.weights} has BatchNorm folded into its convolutions, so batch statistics would ruin "
            "it. Turn train_batchnorm off, or start from the official checkpoint."
        )
    network.load_state_dict(trunk, strict=False)
    for name, parameter in network.named_parameters():
        frozen = recipe.quick or (".norm." in name and not recipe.train_batchnorm)
        parameter.requires_grad_(name.startswith(NEW) or not frozen)
    return network
