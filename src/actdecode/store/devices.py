"""Whether networks can run here, and whether on the CPU or on a GPU."""

import importlib.util
from collections.abc import Sequence
from typing import TypeVar

from actdecode.data import InputError
from actdecode.store.memory import GB

Item = TypeVar("Item")

GPU_SHARE = 0.8
"""The share of a GPU's free memory to plan for. The allocator and the libraries' workspaces take the rest."""


def require_extra(module: str, extra: str, what: str) -> None:
    """Refuse `what` unless `module` is installed, and give the command for the `extra` that brings it."""
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f"{what} needs {module}, which is not installed. In the folder of actdecode's source, run: "
            f'pip install ".[{extra}]"'
        )


def require_torch(what: str) -> None:
    """Refuse `what`, such as ``"The MLP"``, unless PyTorch is installed. It is not imported."""
    require_extra("torch", "video", what)


def pick_device(name: str) -> str:
    """Return the device that ``auto``, ``cpu`` or ``cuda`` means on this machine."""
    if name == "cpu" or (name == "auto" and importlib.util.find_spec("torch") is None):
        return "cpu"
    require_torch(f"The device {name!r}")
    import torch

    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if not torch.cuda.is_available():
        raise InputError(f"The device is {name!r}, but PyTorch finds no GPU. Set compute.device = 'auto'.")
    return name


def gpu_memory(device: str) -> float:
    """Return the bytes that work may plan to use on a GPU, counting what PyTorch holds but no longer needs."""
    import torch

    torch.cuda.empty_cache()
    free, _ = torch.cuda.mem_get_info(device)
    return GPU_SHARE * free


def require_gpu_memory(needed: float, device: str, what: str, fix: str) -> None:
    """Refuse `what` if it needs more bytes than the GPU has free. `fix` says what to change."""
    if needed > (room := gpu_memory(device)):
        raise InputError(
            f"{what} needs about {needed / GB:.1f} GB on the GPU, which has {room / GB:.1f} GB. {fix}"
        )


def gpu_batches(items: Sequence[Item], each: float, device: str) -> list[Sequence[Item]]:
    """Divide items that need `each` bytes into batches that fit on the device. The CPU takes them all at once.

    Call it where the work runs: the machine that submits a job cannot see the job's GPU.
    """
    size = len(items) if device == "cpu" else int(gpu_memory(device) / each)
    size = max(size, 1)
    return [items[start : start + size] for start in range(0, len(items), size)]
