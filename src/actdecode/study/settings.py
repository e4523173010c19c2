"""The tables of `study.toml`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    InstanceOf,
    PlainSerializer,
    PositiveFloat,
    WrapValidator,
    field_validator,
    model_validator,
)

from actdecode.data import InputError, suggest
from actdecode.data.findings import CEILING, MATCHED, RANDOM, WHOLE, Control
from actdecode.data.metrics import METRICS, Metric
from actdecode.decode import Decoder
from actdecode.evaluation import Folds, HoldOut, Protocol
from actdecode.evaluation.curves import CurveName
from actdecode.evaluation.protocols import PRESETS
from actdecode.fmri import Region, Source
from actdecode.store.compute import Compute
from actdecode.store.settings import Existing, Settings, Several
from actdecode.video import Backbone
from actdecode.video.joined import Network


def _word(name: str) -> str:
    return re.sub(r"[\s_]+", "-", name.strip().lower())


def _words(value: object) -> object:
    """Read a list of keywords, or one string of them, in any case and with any word separator."""
    words = value.split(",") if isinstance(value, str) else value
    if not isinstance(words, list | tuple) or not all(isinstance(word, str) for word in words):
        return words
    return list(dict.fromkeys(_word(word) for word in words if word.strip()))


Names = Several[str]
Protocols = Annotated[tuple[str, ...], BeforeValidator(_words), Field(min_length=1)]
Permutations = Annotated[int, Field(ge=0, le=100_000)]
Controls = Annotated[tuple[Control, ...], BeforeValidator(_words)]
Described = Annotated[
    HoldOut,
    WrapValidator(lambda value, validate: value if isinstance(value, Protocol) else validate(value)),
    PlainSerializer(lambda protocol: protocol.model_dump(mode="json", exclude_none=True)),
]
"""A table of `HoldOut`'s settings or, in Python, any protocol."""


class About(Settings):
    """What the report says of the study."""

    title: str = ""
    """The report's heading."""
    simulated: bool = False
    """Marks every result as simulated."""
    limits: Names = ()
    """What readers must know of the data, one sentence each."""
    not_run: dict[str, str] = Field(default_factory=dict)
    """Experiments that the data do not allow, each with what it would need."""


class Stimuli(Settings):
    """What each stimulus shows. It can be left out when the responses name the actions."""

    table: Existing | None = None
    """A table with the columns `stimulus` and `action`, and perhaps `file`, `set`, `role` (`calibration` or
    empty), `kinetics` (the readout's class, if it is not the action's name), `start` and `end` (seconds).
    Any other column stays with the responses."""
    action_column: str = "action"
    """The column to decode, from this table, the responses' table or the events. Responses in which it is empty are
    left out."""


class Evaluation(Settings):
    """What is tested, and how surely."""

    protocols: Protocols | None = None
    """Any of `new-subject`, `new-video`, `new-action`, `calibrated`, `calibrated-new-video`, `within-subject` and the
    study's own. By default the study's own; if it has none, `new-subject` and `new-video` as far as the data allow,
    and else `within-subject`."""
    permutations: Permutations | None = None
    """Take the p-value from this many relabellings, each with a full refit. By default it comes from shuffling the
    test labels, with refits only where that leaves a small design undecided. 0 never refits."""
    metrics: tuple[InstanceOf[Metric], ...] = Field((), exclude=True)
    """In Python, further measures to score."""
    controls: Controls = ("size-matched",)
    """`size-matched` repeats each region on as many voxels as the smallest has. `ceiling` gives the readout the
    true features. `random-features` repeats each decoder that uses features with random ones."""
    searchlight: PositiveFloat | None = None
    """A radius in mm, for a map of accuracy under the first protocol, with corrected p-values."""
    meshes: dict[Literal["left", "right"], Existing] | None = None
    """For GIFTI or CIFTI responses, the `left` and `right` meshes that they were sampled on, such as the
    midthickness. A searchlight follows them, and the report draws the maps on them."""
    encoding: bool | Protocols = False
    """Predicts each voxel from each layer of each backbone, for `encoding.tsv`. `true` runs under the protocols that
    test new videos, or else under `new-video`. A list names the protocols."""
    curves: Annotated[tuple[CurveName, ...], BeforeValidator(_words)] = ()
    """The first decoder's accuracy against the number of training `subjects` or of `calibration` videos, for
    `curves.tsv`."""
    folds: Folds = Folds()
    """How finely the data are split."""
    seed: int = 0
    """Sets all that is random."""


class Entry(Decoder):
    """A named decoder. Besides a decoder's own settings, it can depart from the study's."""

    like: str | None = None
    """Another decoder, whose settings this one starts from."""
    features: Network | Literal[False] | None = None
    """Its own `[features]` table, a backbone's name, a list of either, or `false` for none. A table that names
    no backbone changes the study's."""
    protocols: Protocols | None = None
    """Its own protocols."""
    regions: Names | None = None
    """The regions that it runs on, where `all` is every voxel. By default, `all` and each of the study's."""
    controls: Controls | None = None
    """Its own controls."""
    permutations: Permutations | None = None
    """Its own number of permutations."""

    @property
    def recipe(self) -> Decoder:
        """The decoder itself."""
        return Decoder(**{name: getattr(self, name) for name in Decoder.model_fields})


class Study(Settings):
    """A whole study."""

    about: About = About()
    responses: Source
    stimuli: Stimuli = Stimuli()
    features: Network | None = None
    evaluation: Evaluation = Evaluation()
    protocols: dict[Annotated[str, BeforeValidator(_word)], Described] = Field(default_factory=dict)
    decoders: dict[str, Entry] = Field(default_factory=dict, validate_default=True)
    regions: dict[str, Region] = Field(default_factory=dict)
    comparisons: dict[str, Names] = Field(default_factory=dict)
    """Lists of decoders that the report shows side by side, by title: an ablation, say, or backbones."""
    compute: Compute = Compute()
    _file: Path | None = None

    @field_validator("decoders")
    @classmethod
    def _with_default(cls, decoders: dict[str, Entry]) -> dict[str, Entry]:
        return {"default": Entry()} | decoders

    @model_validator(mode="after")
    def _names_are_free(self) -> Self:
        for name in [*self.regions, *self.decoders]:
            if name in (WHOLE, CEILING, "") or name.endswith((MATCHED, RANDOM)):
                raise ValueError(
                    f"the name {name!r} is kept for a control, or for all voxels. Choose another"
                )
        for name in self.protocols:
            if name in PRESETS:
                raise ValueError(f"the protocol {name!r} is built in. Give yours another name")
        for metric in self.evaluation.metrics:
            if any(metric.name == built_in.name for built_in in METRICS):
                raise ValueError(f"the metric {metric.name!r} is built in. Give yours another name")
        return self

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        protocols, regions = [*PRESETS, *self.protocols], [WHOLE, *self.regions]
        _require_known(self.evaluation.protocols, protocols, "evaluation.protocols cannot be")
        if not isinstance(self.evaluation.encoding, bool):
            _require_known(self.evaluation.encoding, protocols, "evaluation.encoding cannot be")
        for name, entry in self.decoders.items():
            _require_known(entry.protocols, protocols, f"decoders.{name}.protocols cannot be")
            _require_known(entry.regions, regions, f"decoders.{name} names no region:")
        for title, names in self.comparisons.items():
            _require_known(names, list(self.decoders), f"the comparison {title!r} names no decoder:")
        return self

    def model_post_init(self, context: Any) -> None:
        """Remember the file that the settings were read from, if they were."""
        self._file = (context or {}).get("file")

    @property
    def file(self) -> Path | None:
        """The TOML file, for a study that was read from one."""
        return self._file

    def require_region(self, name: str) -> None:
        """Refuse a name that is no region of the study."""
        if name not in (regions := [WHOLE, *self.regions]):
            raise InputError(f"The study has no region {name!r}. {suggest(name, regions)}")

    def backbone(self, decoder: str) -> Network | None:
        """Return the network whose features a decoder gets, if it has a use for any."""
        entry = self.decoders[decoder]
        if entry.features is False or not entry.uses_features:
            return None
        return entry.features or self.features or (Backbone() if entry.regresses else None)


def _require_known(names: tuple[str, ...] | None, known: list[str], complaint: str) -> None:
    for name in names or ():
        if name not in known:
            raise ValueError(f"{complaint} {name!r}. {suggest(name, known)}")
