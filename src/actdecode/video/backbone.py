"""The `[features]` table: which network looks at the stimuli, and how."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from actdecode.data import Features, InputError, Readout, listing, suggest
from actdecode.store.digest import digest
from actdecode.store.runner import Runner, Task
from actdecode.store.settings import Existing, Settings, Several, Typed, locate
from actdecode.video import custom, files, hub, motion, published
from actdecode.video.clips import Clip
from actdecode.video.encoder import Family, choose_layers
from actdecode.video.extraction import VERSION, extract, outline
from actdecode.video.frames import require_readable

NAMED: dict[str, Family] = {**dict.fromkeys(published.CATALOGUE, published), "motion-energy": motion}


class Backbone(Settings):
    """The network that turns stimuli into features."""

    backbone: str = "x3d-m"
    """`x3d-xs`, `x3d-s`, `x3d-m`, `i3d`, `i3d-inception`, `c3d` or `motion-energy`; a Hugging Face model, as
    `owner/name` or a folder; your own torch module, as `file.py:function`; or a file of features (`.h5`,
    `.npz`, `.csv`, `.tsv`)."""

    weights: Existing | None = None
    """An official checkpoint, the output of `finetune`, or a state dict as `.npz` or `.safetensors`. By
    default the official checkpoint is downloaded."""

    layers: Several[str] = ()
    """The layers to keep. By default, several spread over the network's depth."""

    frames: int | None = Field(default=None, ge=1, le=256)
    """Frames taken from each clip, evenly spaced in time. By default, as the network was trained."""

    size: int | None = Field(default=None, ge=16, le=1024)
    """The side of the central square that the network sees, in pixels. By default, as it was trained."""

    grid: int = Field(default=2, ge=1, le=16)
    """Layers that are maps are averaged over time, and within each cell of a grid this many cells wide."""

    engine: Literal["auto", "torch"] = "auto"
    """`auto` runs X3D, I3D and C3D through OpenVINO on a CPU, in float32. `torch` never uses OpenVINO."""

    @field_validator("backbone", mode="before")
    @classmethod
    def _recognise(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str | Path):
            return value
        name = str(value).strip()
        if (plain := name.lower().replace("_", "-")) in NAMED:
            return plain
        module = custom.NAME.fullmatch(name)
        path = locate(module["file"] if module else name, info, isinstance(value, Typed))
        if module or path.suffix.lower() in files.SUFFIXES:
            if not path.is_file():
                raise ValueError(f"there is no file {path}")
            return f"{path}:{module['function']}" if module else str(path)
        if (path / "config.json").is_file():
            return str(path)
        if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not path.exists():
            return name
        raise ValueError(
            f"there is no backbone {name!r}. {suggest(name, NAMED)} A Hugging Face model is named "
            "'owner/name', or by a folder that holds its config.json; a checkpoint goes in 'weights'"
        )

    @model_validator(mode="after")
    def _weights_apply(self) -> Self:
        if self.weights and (not self.needs_files or self.family in (hub, motion)):
            raise ValueError(
                f"the backbone {self.backbone} takes no 'weights'. Remove one or change the other"
            )
        return self

    @property
    def needs_files(self) -> bool:
        """Whether the stimuli's videos or pictures are read. Precomputed features need only their names."""
        return Path(self.backbone).suffix.lower() not in files.SUFFIXES

    @property
    def family(self) -> Family:
        """The module that serves this kind of network."""
        return NAMED.get(self.backbone) or (custom if custom.NAME.fullmatch(self.backbone) else hub)

    @property
    def open_vocabulary(self) -> bool:
        """Whether the network also reads text, so that `describe` works."""
        return self.needs_files and self.family is hub and hub.reads_text(self)

    def identity(self) -> object:
        """Fetch the network if need be, and return all that its features depend on, for `digest`."""
        return self.family.identify(self), self.frames, self.size, self.grid

    def check(self, clips: Sequence[Clip]) -> None:
        """Refuse, before any long work, whatever would stop `extract`."""
        if not self.needs_files:
            self.extract(clips, Runner())
            return
        self.family.check(self, clips)
        require_readable(clips)

    def extract(self, clips: Sequence[Clip], runner: Runner) -> Features:
        """Return one row of features for each clip. Clips that are in the runner's cache load no network."""
        names = [clip.name for clip in clips]
        if not names:
            raise InputError("There are no clips to take features from.")
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"Several clips are named {listing(repeated)}. Give each a name of its own.")
        if self.needs_files:
            self.family.check(self, clips)
            return extract(self, clips, runner)
        features = files.read_features(Path(self.backbone))
        return files.select(Path(self.backbone), features, clips, choose_layers(self, list(features.layers)))

    def outline(self, clips: Sequence[Clip], runner: Runner) -> Features:
        """Return the layers' names and the readout that `extract` would, without running the network."""
        return outline(self, clips, runner) if self.needs_files else self.extract(clips, runner)

    def describe(self, names: Sequence[str], runner: Runner) -> Readout:
        """Return a readout of the layer `embedding` for any action names, from the model's text side."""
        if not self.open_vocabulary:
            raise InputError(
                f"The backbone {self.backbone} reads no text, so it cannot rank actions by name. "
                "Set features.backbone to a video-text model, such as 'microsoft/xclip-base-patch32'."
            )
        names = tuple(map(str, names))
        key = digest("describe", VERSION, hub.identify(self), names)
        task = Task(key, partial(hub.describe, self, names))
        return runner.here.run("Reading the action names", [task], "serial")[0]
