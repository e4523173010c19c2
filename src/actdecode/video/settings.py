"""The settings of a backbone, which every kind of network reads."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from actdecode.data import InputError, suggest
from actdecode.store.settings import Existing, Settings, Several


class BackboneSettings(Settings):
    """The `[features]` table. `Backbone` adds what can be done with it."""

    backbone: str = "x3d-m"
    """`x3d-xs`, `x3d-s`, `x3d-m`, `i3d`, `i3d-inception`, `c3d` or `motion-energy`; a Hugging Face model, as
    `owner/name` or a folder; your own torch module, as `file.py:function`; or a file of features (`.h5`,
    `.npz`, `.csv`, `.tsv`, `.xlsx`)."""

    weights: Existing | None = None
    """An official checkpoint, the output of `finetune`, or a state dict as `.npz` or `.safetensors`. By
    default the official checkpoint is downloaded."""

    layers: Several[str] = ()
    """The layers to keep. By default all, or for a Hugging Face model several spread over its depth."""

    frames: int | None = Field(default=None, ge=1, le=256)
    """Frames taken from each clip, evenly spaced in time. By default, as the network was trained."""

    size: int | None = Field(default=None, ge=16, le=1024)
    """The side of the central square that the network sees, in pixels. By default, as it was trained."""

    grid: int = Field(default=2, ge=1, le=16)
    """Layers that are maps are averaged over time, and within each cell of a grid this many cells wide."""

    engine: Literal["auto", "torch"] = "auto"
    """`auto` runs X3D, I3D and C3D through OpenVINO on a CPU, in float32. `torch` never uses OpenVINO."""

    text: str | None = Field(default=None, min_length=1)
    """The column of descriptions that a Hugging Face model reads, in place of the videos."""

    table: Existing | None = None
    """The table or JSON file that holds the `text`, perhaps several for a stimulus. By default, the stimulus
    table."""

    key: str = "stimulus"
    """The column of `table` that names the stimuli."""

    name: str | None = Field(default=None, pattern=r"^[^/]+$")
    """Among several backbones, the start of this one's layers' names. By default, the end of `backbone`."""

    def choose_layers(self, known: Sequence[str]) -> list[str]:
        """Return those of the `known` layers that `layers` names, in their order."""
        for name in self.layers:
            if name not in known:
                raise InputError(
                    f"features.layers: {self.backbone} has no layer {name!r}. {suggest(name, known)}"
                )
        return [name for name in known if name in self.layers]
