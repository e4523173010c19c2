"""Loading checkpoints, whole or not at all, without running code from them."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from actdecode.data import InputError, listing
from actdecode.video.tuned import read_metadata

WRAPPERS = ("model_state", "state_dict", "model")


def read_state(path: Path) -> dict[str, Tensor]:
    """Return the tensors of a torch checkpoint, an ``.npz`` or a safetensors file."""
    try:
        if read_metadata(path) is not None:
            return safetensors.torch.load_file(path)
        if path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
            with np.load(path, allow_pickle=False) as arrays:
                return {key: torch.from_numpy(array) for key, array in arrays.items()}
        with path.open("rb") as file:
            state = torch.load(file, map_location="cpu", weights_only=True)
        state = next((state[key] for key in WRAPPERS if key in state), state)
        return {key: value for key, value in state.items() if isinstance(value, Tensor)}
    except Exception as error:  # unpickling fails in many ways
        raise InputError(
            f"{path} is damaged, or holds more than plain tensors ({type(error).__name__}). Give an official "
            "checkpoint, the output of finetune, or a state dict saved as .pt, .npz or .safetensors."
        ) from error


def fill(network: nn.Module, state: Mapping[str, Tensor], path: Path, name: str) -> None:
    """Load `state`, which came from `path`. No weight may be left untrained, and none left over."""
    wanted, given = (
        {key: tensor for key, tensor in tensors.items() if not key.endswith("num_batches_tracked")}
        for tensors in (network.state_dict(), state)
    )
    both = [key for key in wanted if key in given]
    faults = {
        "lacks": [key for key in wanted if key not in given],
        "has no place for": [key for key in given if key not in wanted],
        "has the wrong shape of": [key for key in both if wanted[key].shape != given[key].shape],
        "has values that are not finite in": [key for key in both if not given[key].isfinite().all()],
    }
    if found := [f"{fault} {listing(keys, 2)}" for fault, keys in faults.items() if keys]:
        raise InputError(
            f"{path} does not hold weights for {name}: it {'; it '.join(found)}. "
            "Give weights that belong to this backbone, or name the backbone that they belong to."
        )
    network.load_state_dict(given, strict=False)
