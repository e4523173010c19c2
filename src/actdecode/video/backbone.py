"""A backbone: what turns stimuli into features, be it a network that sees them, one that reads, or a file."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Protocol, Self

from pydantic import ValidationInfo, field_validator, model_validator

from actdecode.data import Features, InputError, Readout, listing, suggest
from actdecode.store.cache import Cache
from actdecode.store.digest import digest
from actdecode.store.runner import Runner, Task
from actdecode.store.settings import Typed, locate
from actdecode.video import custom, extraction, files, hub, motion, sentences
from actdecode.video.clips import Clip
from actdecode.video.extraction import NAMED, VERSION, family
from actdecode.video.settings import BackboneSettings


class Extractor(Protocol):
    """A module that gets features in one way: from pixels, from text or from a file. See `Backbone`."""

    def check(self, settings: BackboneSettings, clips: Sequence[Clip]) -> None: ...

    def extract(self, settings: BackboneSettings, clips: Sequence[Clip], runner: Runner) -> Features: ...

    def outline(self, settings: BackboneSettings, clips: Sequence[Clip], runner: Runner) -> Features: ...


class Backbone(BackboneSettings):
    """The network that turns stimuli into features."""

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
    def _settings_apply(self) -> Self:
        if self.weights and (not self.needs_files or family(self) in (hub, motion)):
            raise ValueError(
                f"the backbone {self.backbone} takes no 'weights'. Remove one or change the other"
            )
        if self.text and not self._from_hub:
            raise ValueError(
                f"the backbone {self.backbone} reads no 'text'. Name a Hugging Face model that does, such as "
                f"{hub.SENTENCE_MODEL!r}"
            )
        if self.table and not self.text:
            raise ValueError("'table' holds descriptions, so name their column in 'text'")
        return self

    @property
    def _extractor(self) -> Extractor:
        if Path(self.backbone).suffix.lower() in files.SUFFIXES:
            return files
        return sentences if self.text else extraction

    @property
    def _from_hub(self) -> bool:
        return self._extractor is not files and family(self) is hub

    @property
    def needs_files(self) -> bool:
        """Whether the stimuli's videos or pictures are read. Text and precomputed features need none."""
        return self._extractor is extraction

    @property
    def open_vocabulary(self) -> bool:
        """Whether the network also embeds action names, so that `describe` works."""
        return self._from_hub and hub.reads_text(self)

    def files(self) -> list[Path]:
        """Return the files on this machine that the settings name."""
        module = custom.NAME.fullmatch(self.backbone)
        path = Path(module["file"] if module else self.backbone)
        own = [*path.glob("*"), path] if path.is_absolute() else []
        return [file for file in (*own, self.weights, self.table) if file and file.is_file()]

    def check(self, clips: Sequence[Clip]) -> None:
        """Refuse, before any long work, whatever would stop `extract` on these `clips`."""
        self._extractor.check(self, clips)

    def extract(self, clips: Sequence[Clip], runner: Runner | None = None) -> Features:
        """Return the features of some stimuli. Those that are in the cache load no network.

        Parameters
        ----------
        clips
            The stimuli, each with a name of its own.
        runner
            The cache, CPUs and device to use. By default, the user's cache and this machine.

        Returns
        -------
        Features
            With (clips, units) layers, in the order of `clips`.
        """
        names = [clip.name for clip in clips]
        if not names:
            raise InputError("There are no clips to take features from.")
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"Several clips are named {listing(repeated)}. Give each a name of its own.")
        return self._extractor.extract(self, clips, runner or Runner(Cache.default()))

    def outline(self, clips: Sequence[Clip], runner: Runner) -> Features:
        """Return the layers' names and the readout that `extract` would, without running the network."""
        return self._extractor.outline(self, clips, runner)

    def describe(self, names: Sequence[str], runner: Runner | None = None) -> Readout:
        """Return a zero-shot classifier for any action names, from the model's text side.

        Parameters
        ----------
        names
            The actions, in plain words.
        runner
            As for `extract`.

        Returns
        -------
        Readout
            Of the layer ``embedding``, with a (names, units) weight.
        """
        if not self.open_vocabulary:
            raise InputError(
                f"The backbone {self.backbone} reads no text, so it cannot rank actions by name. "
                "Set features.backbone to a video-text model, such as 'microsoft/xclip-base-patch32'."
            )
        names = tuple(map(str, names))
        key = digest("describe", VERSION, hub.identify(self), names)
        task = Task(key, partial(hub.describe, self, names))
        return (runner or Runner(Cache.default())).here.run("Reading the action names", [task], "serial")[0]
