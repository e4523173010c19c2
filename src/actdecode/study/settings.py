"""The tables of `study.toml`."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, field_validator, model_validator

from actdecode.data import suggest
from actdecode.data.predictions import CEILING, MATCHED, RANDOM, WHOLE
from actdecode.decode import Decoder
from actdecode.evaluation.protocols import Folds, Protocol
from actdecode.fmri import Region, Source
from actdecode.store.compute import Compute
from actdecode.store.settings import Existing, Settings, Several
from actdecode.video import Backbone


def _words(value: object) -> object:
    """Read a list of keywords, or one string of them, in any case and with any word separator."""
    words = value.split(",") if isinstance(value, str) else value
    if not isinstance(words, list | tuple) or not all(isinstance(word, str) for word in words):
        return words
    return list(dict.fromkeys(re.sub(r"[\s_]+", "-", word.strip().lower()) for word in words if word.strip()))


Names = Several[str]
Protocols = Annotated[tuple[Protocol, ...], BeforeValidator(_words), Field(min_length=1)]
Permutations = Annotated[int, Field(ge=0, le=100_000)]
Controls = Annotated[
    tuple[Literal["size-matched", "ceiling", "random-features"], ...], BeforeValidator(_words)
]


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
    empty), `kinetics` (the readout's class, if it is not the action's name), `start` and `end` (seconds)."""


class Evaluation(Settings):
    """What is tested, and how surely."""

    protocols: Protocols | None = None
    """Any of `new-subject`, `new-video`, `new-action`, `calibrated` and `within-subject`. By default
    `new-subject`, and `new-video` if the data allow it."""
    permutations: Permutations | None = None
    """Relabellings for the permutation test, each with a full refit. By default 199 where that is quick, and
    never for an MLP. 0 turns the test off."""
    controls: Controls = ("size-matched",)
    """`size-matched` repeats each region on as many voxels as the smallest has. `ceiling` gives the readout the
    true features. `random-features` repeats each decoder that uses features with random ones."""
    searchlight: PositiveFloat | None = None
    """A radius in mm, for a map of accuracy under the first protocol."""
    folds: Folds = Folds()
    """How finely the data are split."""
    seed: int = 0
    """Sets all that is random."""


class Entry(Decoder):
    """A named decoder. Besides a decoder's own settings, it can depart from the study's."""

    like: str | None = None
    """Another decoder, whose settings this one starts from."""
    features: Backbone | Literal[False] | None = None
    """Its own `[features]` table, or a backbone's name, or `false` for none. A table that names no backbone
    changes the study's."""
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
    features: Backbone | None = None
    evaluation: Evaluation = Evaluation()
    decoders: dict[str, Entry] = Field(default_factory=dict, validate_default=True)
    regions: dict[str, Region] = Field(default_factory=dict)
    comparisons: dict[str, Names] = Field(default_factory=dict)
    """Lists of decoders that the report shows side by side, by title: an ablation, say, or backbones."""
    compute: Compute = Compute()

    @field_validator("decoders")
    @classmethod
    def _with_default(cls, decoders: dict[str, Entry]) -> dict[str, Entry]:
        return {"default": Entry()} | decoders

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        for name in [*self.regions, *self.decoders]:
            if name in (WHOLE, CEILING, "") or name.endswith((MATCHED, RANDOM)):
                raise ValueError(
                    f"the name {name!r} is kept for a control, or for all voxels. Choose another"
                )
        for title, names in self.comparisons.items():
            for name in set(names) - set(self.decoders):
                raise ValueError(
                    f"the comparison {title!r} names no decoder: {name!r}. {suggest(name, self.decoders)}"
                )
        for decoder, entry in self.decoders.items():
            for name in set(entry.regions or ()) - {WHOLE, *self.regions}:
                raise ValueError(
                    f"decoders.{decoder} names no region: {name!r}. {suggest(name, [WHOLE, *self.regions])}"
                )
        return self

    def backbone(self, decoder: str) -> Backbone | None:
        """Return the network whose features a decoder gets, if it has a use for any."""
        entry = self.decoders[decoder]
        if entry.features is False or not entry.uses_features:
            return None
        return entry.features or self.features or (Backbone() if entry.regresses else None)
