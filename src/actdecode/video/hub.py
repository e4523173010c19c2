"""Hugging Face models: finding their files, without importing transformers."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from actdecode.data import InputError, Readout
from actdecode.store.devices import require_extra
from actdecode.video.clips import Clip
from actdecode.video.encoder import Encoder
from actdecode.video.settings import BackboneSettings

SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ("*.json", "*.txt", "*.model")
WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


def check(settings: BackboneSettings, clips: Sequence[Clip]) -> None:
    """Refuse a model that cannot be found, or is not for this kind of input. Only small files are downloaded."""
    config, folder = _config(settings.backbone), _small_files(settings.backbone)
    if any(folder.glob("*.model")):
        require_extra("sentencepiece", "transformers", f"The tokenizer of {settings.backbone}")
    sees = any(folder.glob("*preprocessor_config.json"))
    if not settings.text and not sees and "vocab_size" in config:
        raise InputError(
            f"{settings.backbone} reads text, not videos. Name the column of descriptions in features.text."
        )
    if settings.text and not {"vocab_size", "text_config"} & config.keys():
        raise InputError(
            f"{settings.backbone} reads no text. Remove features.text, or use a model such as {SENTENCE_MODEL!r}."
        )


def reads_text(settings: BackboneSettings) -> bool:
    """Say whether the model can put action names in the space of its features: a video-text or sentence model."""
    both = {"text_config", "vision_config"} <= _config(settings.backbone).keys()
    return both or (_small_files(settings.backbone) / "modules.json").is_file()


def identify(settings: BackboneSettings) -> object:
    """Return the commit of a model from the hub, or the files of one in a folder."""
    folder = download(settings.backbone)
    if Path(settings.backbone).is_absolute():
        patterns = [*TEXTS, *WEIGHTS, *(f"[0-9]*_*/{pattern}" for pattern in (*TEXTS, *WEIGHTS))]
        return sorted(path for pattern in patterns for path in folder.glob(pattern))
    return settings.backbone, folder.name


def short_name(settings: BackboneSettings) -> str:
    """Return the model's name for reports: without the path, if it is a folder."""
    return Path(settings.backbone).name if Path(settings.backbone).is_absolute() else settings.backbone


def load(settings: BackboneSettings) -> Encoder:
    """Load the model's visual side."""
    from actdecode.video.transformer import load_encoder

    return load_encoder(download(settings.backbone), short_name(settings), settings)


def describe(settings: BackboneSettings, names: tuple[str, ...]) -> Readout:
    """Return a readout for some action names."""
    folder = download(settings.backbone)
    from actdecode.video.language import Reader

    return Reader(folder, settings, "cpu").readout(names)


def _small_files(name: str) -> Path:
    return _snapshot(name, TEXTS, ("config.json",))


def _config(name: str) -> dict[str, object]:
    path = _small_files(name) / "config.json"
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not the configuration of a transformers model: {error}") from error


def download(name: str) -> Path:
    """Return the folder that holds a model and its weights, fetching them if need be."""
    for pattern in WEIGHTS:
        folder = _snapshot(name, (*TEXTS, pattern, f"*_Dense/{pattern}"), WEIGHTS)
        if _holds(folder, WEIGHTS):
            return folder
    raise InputError(f"{name} has no model.safetensors or pytorch_model.bin. Choose a model with weights.")


def _snapshot(name: str, patterns: Sequence[str], enough: Sequence[str]) -> Path:
    """Return a model's folder. The hub is asked only if the copy on this machine has none of `enough`."""
    for module in ("transformers", "torch"):
        require_extra(module, "transformers", f"The backbone {name}")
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
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Could not download {name} from Hugging Face: {cause}\n"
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
