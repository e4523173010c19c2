"""A decoder's recipe."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from actdecode.data import Array, Features, InputError, Responses
from actdecode.decode.align import share_space
from actdecode.decode.fitted import Fitted
from actdecode.decode.knn import KNN
from actdecode.decode.lesson import Lesson
from actdecode.decode.mixup import Mixup
from actdecode.decode.mlp import MLP
from actdecode.decode.regression import Regression
from actdecode.decode.ridge import Ridge
from actdecode.decode.scale import Scaler
from actdecode.decode.select import Reliable
from actdecode.decode.templates import Templates
from actdecode.decode.training import Training
from actdecode.store.digest import seeded
from actdecode.store.settings import Settings, Several


class Decoder(Settings):
    """How to get from responses to actions. With no settings, it is the default decoder."""

    model: Annotated[Templates | Ridge | KNN | MLP, Field(discriminator="kind")] = Templates()
    """`templates`, `ridge`, `knn` or `mlp`: a name, or a table with that `kind` and its settings."""
    scaling: Literal["subject", "strict", "none"] = "subject"
    """`subject` scales each subject, a test subject too, by each voxel's mean and spread over their own
    unlabelled rows. `strict` scales a test subject as the training subjects' average. `none` is the paper's."""
    select: Reliable | None = None
    """Keeps only the voxels that are reliable in the training data."""
    align: Literal["auto", "shared", "none"] = "auto"
    """What calibration videos are used for. `auto` is local ridge where subjects share a space, and `shared`
    where they do not. `shared` pools subjects by their responses to the same videos, ignoring anatomy."""
    target: Literal["actions", "features"] = "actions"
    """What `ridge`, `knn` and `mlp` predict: the action itself, or video features for the readout to name."""
    layers: Several[str] = ()
    """The layers of features to use. By default, all for `templates`, and the last for the others."""
    readout: Literal["network", "none"] = "network"
    """`none` ignores the network's classifier or text side. Predicted features are then named by the nearest
    action's training videos, as they are for a network or a layer that has no readout."""
    head: NonNegativeInt = 128
    """The width that a target of features is narrowed to, by the training-free head. 0 leaves it whole."""
    components: PositiveInt | None = None
    """Reduces the voxels to this many principal components, or to their rank, for `ridge`, `knn` and `mlp`."""
    mixup: Mixup | None = None
    """Adds blends of training subjects, for `mlp`."""

    @field_validator("model", mode="before")
    @classmethod
    def _by_name(cls, value: object) -> object:
        return {"kind": value.strip().lower()} if isinstance(value, str) else value

    @field_validator("select", "mixup", mode="before")
    @classmethod
    def _switch(cls, value: object) -> object:
        return ({} if value else None) if isinstance(value, bool) else value

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if isinstance(self.model, Templates) and (
            self.scaling == "none" or self.components or self.regresses
        ):
            raise ValueError(
                "'components', target = 'features' and scaling = 'none' are for the models 'ridge', 'knn' and "
                "'mlp'. Remove them, or name one of those as 'model'"
            )
        if self.mixup and not isinstance(self.model, MLP):
            raise ValueError("'mixup' is for the model 'mlp'. Remove it, or change 'model'")
        return self

    @property
    def regresses(self) -> bool:
        """Whether the decoder predicts features, and so cannot do without them."""
        return self.target == "features"

    @property
    def uses_features(self) -> bool:
        """Whether features are of any use to the decoder."""
        return self.regresses or isinstance(self.model, Templates)

    def target_layers(self, features: Features) -> list[str]:
        """Return the layers to use, in the network's order."""
        for name in self.layers:
            features.layer(name)
        default = list(features.layers)[-1 if self.regresses else 0 :]
        return [name for name in features.layers if name in (self.layers or default)]

    def usable(self, features: Features | None) -> Features | None:
        """Return the part of some features that this decoder uses: its layers, and a readout that fits them."""
        if features is None and self.regresses:
            raise InputError(
                "This decoder has target = 'features', but there are none. Give each stimulus a 'file' and "
                "name a backbone under [features], or use target = 'actions'."
            )
        if features is None or not self.uses_features:
            return None
        names, readout = self.target_layers(features), features.readout if self.readout == "network" else None
        if self.regresses:
            return replace(features, readout=readout if readout and readout.layer == names[-1] else None)
        return replace(features, layers={name: features.layers[name] for name in names}, readout=readout)

    def naming(self, features: Features) -> Literal["nearest", "readout", "head"]:
        """Say what names predicted features: the nearest action, a readout, or one behind the narrow head."""
        readout = (self.usable(features) or features).readout
        if readout is None:
            return "nearest"
        narrowed = self.target_layers(features) == [readout.layer] and 0 < self.head < readout.weight.shape[1]
        return "head" if narrowed else "readout"

    def fit(
        self, responses: Responses, features: Features | None = None, *, seed: int = 0, device: str = "auto"
    ) -> Fitted:
        """Fit every step, tuning included, on these responses and on the features of their stimuli alone."""
        return self.fit_each([responses], features, seed=seed, device=device)[0]

    def fit_each(
        self,
        sets: Iterable[Responses],
        features: Features | None = None,
        *,
        seed: int = 0,
        device: str = "auto",
    ) -> list[Fitted]:
        """Return what `fit` gives for each set of responses. MLPs train all at once, which suits a GPU."""
        fits, lessons = zip(*(self._fit(responses, features, seed) for responses in sets), strict=True)
        if not isinstance(self.model, MLP):
            return list(fits)
        return [
            replace(fitted, model=replace(fitted.model, weights=weights))
            for fitted, weights in zip(fits, self.model.train(lessons, device), strict=True)
        ]

    def _fit(
        self, responses: Responses, features: Features | None, seed: int
    ) -> tuple[Fitted, Lesson | None]:
        responses.require_labels()
        pooled = self.align == "shared" or (self.align == "auto" and not responses.shares_space)
        space = None if pooled else responses.space
        if self.select:
            responses = responses.voxels(self.select.columns(responses))
        training = self._training(share_space(responses) if pooled else responses, features)
        if isinstance(self.model, Templates):
            return Fitted.of(self, training, self.model.fit(training), space), None
        rng = seeded("fit", seed, training.subject, training.stimulus)
        regression, lesson = Regression.fit(self, training, rng)
        return Fitted.of(self, training, regression, space), lesson

    @property
    def refits_quickly(self) -> bool:
        """Whether `refits` applies: nothing before the ridge's last step looks at a label."""
        plain = not (self.regresses or self.select or self.components or self.align == "shared")
        return plain and isinstance(self.model, Ridge)

    def refits(
        self, train: Responses, tests: Sequence[tuple[Array, bool]], labellings: Iterable[Array]
    ) -> Iterator[Array]:
        """Yield what `fit`, retuned, would score for each labelling of the training samples with action codes.

        `tests` holds each person's rows, and whether they set their own scaling. The scores are (all rows, codes).
        """
        assert isinstance(self.model, Ridge)
        training = self._training(train, None)
        scored = training.scored
        scaled = np.vstack([(Scaler.fit(x) if batch else training.group)(x) for x, batch in tests])
        labellings = (codes[scored] for codes in labellings)
        return self.model.refits(training.rows(scored), training.blocks[scored], scaled, labellings)

    def _training(self, responses: Responses, features: Features | None) -> Training:
        if features := self.usable(features):
            features = features.take(np.unique(responses.label("stimulus")))
        if self.scaling == "none":
            return Training(
                responses, dict.fromkeys(responses.subjects, Scaler.identity(len(responses.space))), features
            )
        return Training(responses, Scaler.each(responses), features)
