"""Running a torch network on clips: on a GPU, or on the CPU by the fastest engine there is."""

import importlib.util
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from actdecode.data import Array, Arrays
from actdecode.store.devices import pick_device
from actdecode.store.runner import Runner
from actdecode.video.frames import View


class Probe(nn.Module):
    """A network from (clips, frames, height, width, 3) uint8 to some of its layers, in order.

    Layers that are maps are pooled in a grid, or left whole if `grid` is None.
    """

    def __init__(self, network: nn.Module, layers: Sequence[str], grid: int | None) -> None:
        super().__init__()
        self.network, self.layers, self.grid = network, layers, grid

    def forward(self, frames: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(as_pixels(frames))
        kept = (outputs[name] for name in self.layers)
        return tuple(pool_cells(x, self.grid) if self.grid and x.ndim == 5 else x for x in kept)


def as_pixels(frames: Tensor) -> Tensor:
    """Return (clips, 3, frames, height, width) floats. They stay channels-last in memory, which is faster."""
    return frames.permute(0, 4, 1, 2, 3).float()


def pool_cells(maps: Tensor, grid: int) -> Tensor:
    """Average (clips, units, time, height, width) over time and within cells, to (clips, units * grid²)."""
    return functional.adaptive_avg_pool2d(maps.mean(2), grid).flatten(1)


def to_numpy(tensors: Mapping[str, Tensor]) -> Arrays:
    """Return float32 copies on the CPU."""
    return {name: tensor.detach().float().cpu().numpy().copy() for name, tensor in tensors.items()}


@contextmanager
def exact_inference() -> Iterator[None]:
    """Keep cuDNN from rounding to TF32, since cached features must not depend on the device."""
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def prepare(probe: Probe, view: View, engine: str, machine: Runner) -> Callable[[Array], Arrays]:
    """Return a function from what `read_view` gives to the probe's layers, which threads may call at once."""
    device, shape = pick_device(machine.device), (1, view.frames, view.size, view.size, 3)
    if engine == "auto" and device == "cpu" and importlib.util.find_spec("openvino"):
        from actdecode.video.vino import compile_probe

        run = compile_probe(probe.eval(), shape, machine.cpus)
    else:
        run = _in_torch(probe.eval(), device)

    def encode(frames: Array) -> Arrays:
        outputs = run(np.broadcast_to(frames, shape).copy())
        return {name: output[0] for name, output in zip(probe.layers, outputs, strict=True)}

    return encode


def _in_torch(probe: Probe, device: str) -> Callable[[Array], Sequence[Array]]:
    probe.to(device)
    lock = threading.Lock()

    def run(frames: Array) -> list[Array]:
        with lock, exact_inference():
            return [output.float().cpu().numpy() for output in probe(torch.from_numpy(frames).to(device))]

    return run
