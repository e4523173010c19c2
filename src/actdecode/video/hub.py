"""Hugging Face models: finding their files, without importing transformers."""

import importlib.util
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from actdecode.data import InputError, Readout
from actdecode.video.clips import Clip
from actdecode.video.encoder import Encoder

if TYPE_CHECKING:
    from actdecode.video.backbone import Backbone

TEXTS = ("*.json", "*.txt", "*.model")
WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


def check(settings: "Backbone", clips: Sequence[Clip]) -> None:
    """Refuse a model that cannot be found. Only its small text files are downloaded."""
    _config(settings.backbone)


def reads_text(settings: "Backbone") -> bool:
    """Say whether the model puts text and images in one space."""
    return {"text_config", "vision_config"} <= _config(settings.backbone).keys()


def identify(settings: "Backbone") -> object:
    """Return the commit of a model from the hub, or the files of one in a folder."""
    folder = _folder(settings.backbone)
    if Path(settings.backbone).is_absolute():
        return sorted(path for pattern in TEXTS + WEIGHTS for path in folder.glob(pattern))
    return settings.backbone, folder.name


def load(settings: "Backbone") -> Encoder:
    """Load the model's visual side."""
    from actdecode.video.transformer import load_encoder

    return load_encoder(_folder(settings.backbone), settings)


def describe(settings: "Backbone", names: tuple[str, ...]) -> Readout:
    """Return a readout for some action names."""
    from actdecode.video.transformer import text_readout

    return text_readout(_folder(settings.backbone), settings, names)


def _config(name: str) -> dict[str, object]:
    path = _snapshot(name, TEXTS, ("config.json",)) / "config.json"
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not the configuration of a transformers model: {error}") from error


def _folder(name: str) -> Path:
    for pattern in WEIGHTS:
        folder = _snapshot(name, (*TEXTS, pattern), WEIGHTS)
        if _holds(folder, WEIGHTS):
            return folder
    raise InputError(f"{name} has no model.safetensors or pytorch_model.bin. Choose a model with weights.")


def _snapshot(name: str, patterns: Sequence[str], enough: Sequence[str]) -> Path:
    """Return a model's folder. The hub is asked only if the copy on this machine has none of `enough`."""
    if importlib.util.find_spec("transformers") is None:
        raise InputError(
            f"The backbone {name} needs transformers. Run: pip install 'actdecode[transformers]'"
        )
    if Path(name).is_absolute():
        return Path(name)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    try:
        config = huggingface_hub.try_to_load_from_cache(name, "config.json")
        if isinstance(config, str) and _holds(Path(config).parent, enough):
            return Path(config).parent
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise InputError(
            f"Could not download {name} from Hugging Face: {str(error).splitlines()[0]}\n"
            f"Check the name; or run 'hf download {name} --local-dir FOLDER' on a connected machine, "
            "and set features.backbone to FOLDER."
        ) from error


def _holds(folder: Path, patterns: Sequence[str]) -> bool:
    """Say whether a folder has a file of some pattern, and every part of it if it comes in numbered parts."""
    for pattern in patterns:
        found = [path.stem for path in folder.glob(pattern)]
        if found and ("-of-" not in found[0] or len(found) == int(found[0].rpartition("-of-")[2])):
            return True
    return False
