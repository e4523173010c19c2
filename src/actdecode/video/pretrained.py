"""Loading a Hugging Face model so that nothing in its files makes transformers fetch or run code."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from actdecode.data import InputError, listing
from actdecode.video.settings import BackboneSettings

KERNEL_KEYS = ("attn_implementation", "experts_implementation", "quantization_config")
"""What a configuration can use to call for a kernel: code from the hub, loaded despite `trust_remote_code`."""
TEXT_ENCODERS = {"t5": "T5EncoderModel", "mt5": "MT5EncoderModel", "umt5": "UMT5EncoderModel"}


def load_model(folder: Path, settings: BackboneSettings) -> Any:
    """Return the model in a folder, in float32 and ready for inference. No weight may be left untrained."""
    os.environ.setdefault("USE_HUB_KERNELS", "0")  # some architectures ask for one by themselves
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    text = (folder / "config.json").read_bytes()
    if json.loads(text).get("quantization_config"):
        raise InputError(
            f"{settings.backbone} is quantised, and running it may need code from the hub. Choose the model "
            "that it was made from."
        )
    config = transformers.AutoConfig.for_model(**json.loads(text, object_hook=_without_kernels))
    # None means PyTorch's own attention, also in any part whose configuration came from another repository.
    model, report = _loader(config).from_pretrained(
        folder,
        config=config,
        attn_implementation=None,
        dtype=torch.float32,
        trust_remote_code=False,
        output_loading_info=True,
    )
    if untrained := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(
            f"{settings.backbone} has no weights for {listing(untrained, 3)}, which would be left untrained. "
            "Choose a complete checkpoint."
        )
    return model.eval()


def _without_kernels(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if not key.lstrip("_").startswith(KERNEL_KEYS)}


def _loader(config: Any) -> Any:
    kind = (config.architectures or [""])[0]
    for task in ("ForImageClassification", "ForVideoClassification"):
        if kind.endswith(task):
            return getattr(transformers, f"AutoModel{task}")
    return getattr(transformers, TEXT_ENCODERS.get(config.model_type, "AutoModel"))


@contextmanager
def explaining(settings: BackboneSettings, kind: str, example: str) -> Iterator[None]:
    """Turn whatever a model of some `kind` raises into a message, which offers an `example` that works."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except ImportError as error:
        raise InputError(
            f"{settings.backbone} needs a library that is not installed: {' '.join(str(error).split())}"
        ) from error
    except Exception as error:  # each architecture fails in its own way
        cause = str(error).strip().partition("\n")[0]
        viewed = settings.frames or settings.size
        fix = "Remove features.frames and features.size, or choose" if viewed else "Choose"
        raise InputError(
            f"{settings.backbone} does not run as {kind} model: {cause}\n"
            f"{fix} a model that transformers supports, such as {example!r}."
        ) from error
