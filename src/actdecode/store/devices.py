"""Whether networks run on the CPU or on a GPU."""

from actdecode.data import InputError


def pick_device(name: str) -> str:
    """Return the device that ``auto``, ``cpu`` or ``cuda`` means on this machine. Only ``cpu`` needs no torch."""
    if name == "cpu":
        return name
    import torch

    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if not torch.cuda.is_available():
        raise InputError(f"The device is {name!r}, but PyTorch finds no GPU. Set compute.device = 'auto'.")
    return name
