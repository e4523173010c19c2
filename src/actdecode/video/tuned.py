"""What a fine-tuned weights file says about itself. Reading it needs no torch."""

from pathlib import Path

import safetensors
from pydantic import BaseModel, ValidationError

from actdecode.data import InputError

FORMAT = "actdecode-weights"
VERSION = 1


class Tuning(BaseModel):
    """The network in a fine-tuned file, and the clips that shaped it."""

    classes: tuple[str, ...]
    units: int
    non_local: bool
    frames: int
    size: int
    seen: dict[str, list[tuple[float, float | None]]]
    """For the digest of each training or validation file, the spans that were used."""

    def metadata(self) -> dict[str, str]:
        """Return the header of the safetensors file."""
        return {"format": FORMAT, "version": str(VERSION), "tuning": self.model_dump_json()}

    def saw(self, content: str, span: tuple[float, float]) -> bool:
        """Say whether training used any of a span of the file with this digest."""
        return any(
            start < span[1] and (end is None or span[0] < end) for start, end in self.seen.get(content, ())
        )


def read_metadata(path: Path) -> dict[str, str] | None:
    """Return the header of a safetensors file, or None for any other file."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except (OSError, safetensors.SafetensorError):
        return None


def read_tuning(path: Path | None) -> Tuning | None:
    """Return the record in a file from `finetune`, or None for any other weights."""
    metadata = read_metadata(path) if path else None
    if not metadata or metadata.get("format") != FORMAT:
        return None
    if metadata.get("version") != str(VERSION):
        raise InputError(f"{path} was written by a later release of actdecode. Upgrade to open it.")
    try:
        return Tuning.model_validate_json(metadata.get("tuning", ""))
    except ValidationError as error:
        raise InputError(f"{path}: its header is damaged. Copy the file again.") from error
