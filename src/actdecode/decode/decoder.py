"""A decoder's settings, and the pipeline that they build."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt, field_validator, model_validator

from actdecode.data import Array, Features, InputError, Responses, Space
from actdecode.data.codec import storable
from actdecode.decode.design import centre_runs
from actdecode.decode.fitted import Fitted
from actdecode.decode.models import AnyModel, Templates
from actdecode.decode.models.mlp.mixup import Mixup
from actdecode.decode.models.regression import Layers, Regression
from actdecode.decode.preprocessing.alignment import require_videos, share_space
from actdecode.decode.preprocessing.pca import Components
from actdecode.decode.preprocessing.scaling import Scaler, Scaling
from actdecode.decode.preprocessing.shared_film import SharedFilm, require_shared_volumes, usual_bins
from actdecode.decode.select import Reliable
from actdecode.decode.targets import FeatureTarget
from actdecode.decode.training import TrainingSet, each_action, one_action_each, scored_count
from actdecode.store.digest import digest, seeded
from actdecode.store.settings import Settings, Several
from actdecode.store.typed import validate

NO_FEATURES = (
    "This decoder has target = 'features', but there are none. Give each stimulus a 'file' and name a backbone "
    "under [features], or use target = 'actions'."
)


class Preprocessed(NamedTuple):
    """A training set in its scaled voxels, what was fitted on the way, and the set as the model gets it."""

    training: TrainingSet
    scaling: Scaling
    space: Space | None
    film: SharedFilm | None
    pca: Components | None
    inputs: TrainingSet


@storable
class Decoder(Settings):
    """How to get from responses to actions. With no settings, it is the default decoder."""

    model: AnyModel = Templates()
    """`templates`, `ridge`, `knn` or `mlp`: a name, or a table with that `kind` and its settings. The kind
    `sklearn` takes a scikit-learn `class` and its parameters; in Python, give the classifier itself."""
    scaling: Literal["subject", "strict", "none"] = "subject"
    """`subject` scales each subject, a test subject too, by each voxel's mean and spread over their own
    unlabelled rows (transductive), and centres runs where the design allows. `strict` scales a test subject
    as the training subjects' average (inductive). `none` is the paper's."""
    select: Reliable | None = None
    """Keeps only the voxels that are reliable in the training data."""
    align: Literal["auto", "shared", "none"] = "auto"
    """What calibration videos are used for. `auto` is local ridge where subjects share a space, and `shared`
    where they do not. `shared` pools subjects by their responses to the same videos, ignoring anatomy.
    For time series, both align on the volumes of the film."""
    time_bins: PositiveInt | None = None
    """After alignment on a film, each sample is averaged in this many stretches, which keeps its time course. By
    default 3 where the actions are equal windows and no features are used, and otherwise 1."""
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
    """Reduces the voxels to this many principal components, or to their rank, for any model but `templates`."""
    mixup: Mixup | None = None
    """Adds blends of training subjects, for `mlp`."""

    @field_validator("select", "mixup", mode="before")
    @classmethod
    def _switch(cls, value: object) -> object:
        return ({} if value else None) if isinstance(value, bool) else value

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        asked = {
            "unscaled": (self.scaling == "none", "scaling = 'none' is for every model but 'templates'"),
            "components": (self.components, "'components' is for every model but 'templates'"),
            "features": (self.regresses, "target = 'features' is for the models 'ridge', 'knn' and 'mlp'"),
            "mixup": (self.mixup, "'mixup' is for the model 'mlp'"),
        }
        for ability, (wanted, message) in asked.items():
            if wanted and ability not in self.model.supports:
                raise ValueError(f"{message}. Remove it, or change 'model'")
        return self

    def __hash__(self) -> int:
        return hash(digest(self))

    @classmethod
    def of(cls, given: Any) -> "Decoder":
        """Return a decoder as it is, or one with the default preprocessing around any classifier."""
        return (
            given
            if isinstance(given, Decoder)
            else validate(Decoder, {"model": given}, "The decoder", Path())
        )

    @property
    def regresses(self) -> bool:
        """Whether the decoder predicts features, and so cannot do without them."""
        return self.target == "features"

    @property
    def uses_features(self) -> bool:
        """Whether features are of any use to the decoder."""
        return self.regresses or "zero-shot" in self.model.supports

    @property
    def trains_together(self) -> bool:
        """Whether a fit spends its time in many small steps, so that `fit_each` is quicker on a GPU."""
        return "together" in self.model.supports

    @property
    def refits_quickly(self) -> bool:
        """Whether `refits` applies: nothing before the model's last step looks at a label."""
        plain = not (self.regresses or self.select or self.components or self.align == "shared")
        return plain and "refits" in self.model.supports

    def target_layers(self, features: Features) -> list[str]:
        """Return the layers to use, in the network's order."""
        for name in self.layers:
            features.layer(name)
        default = list(features.layers)[-1 if self.regresses else 0 :]
        return [name for name in features.layers if name in (self.layers or default)]

    def usable(self, features: Features | None) -> Features | None:
        """Return the part of some features that this decoder uses: its layers, and a readout that fits them."""
        if features is None and self.regresses:
            raise InputError(NO_FEATURES)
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

    def check(self, samples: pd.DataFrame, has_features: bool) -> None:
        """Refuse, from the labels of some training samples alone, whatever `fit` would refuse."""
        if self.regresses and not has_features:
            raise InputError(NO_FEATURES)
        scored = samples[samples["role"] != "calibration"]
        positions, actions = each_action(scored["action"])
        if len(np.unique(actions)) < 2:
            raise InputError("Decoding needs two or more actions to train on, besides those for calibration.")
        if self.select:
            self.select.check(samples)
        if self.align == "shared":
            (require_shared_volumes if "volumes" in samples else require_videos)(samples)
        if self.mixup:
            self.mixup.check(scored["subject"].to_numpy()[positions], actions)
        self.model.check(samples, self.regresses)

    def memory(self, samples: pd.DataFrame, voxels: int, tests: int, calibrations: int) -> float:
        """Return about how many bytes one fold takes at its peak, beyond all the responses themselves.

        Parameters
        ----------
        samples
            The labels of the training samples.
        voxels, tests, calibrations
            The numbers of voxels, of test samples and of calibration samples.
        """
        count = scored_count(samples)
        inputs = min(self.components, count) if self.components else voxels
        fitting = self.model.memory(samples, inputs, tests, bool(self.mixup))
        if self.components:
            fitting = 4 * count * voxels + max(fitting, 40 * count**2)
        testing = 4 * voxels * (3 * samples["stimulus"].nunique() + 6 * tests + 14 * calibrations)
        copied = self.select or self.align == "shared" or samples["action"].str.contains(";").any()
        return 4 * voxels * len(samples) * bool(copied) + max(fitting, testing)

    def fit(
        self, responses: Responses, features: Features | None = None, *, seed: int = 0, device: str = "auto"
    ) -> Fitted:
        """Fit every step, tuning included, on these responses and on the features of their stimuli alone.

        Parameters
        ----------
        responses
            The training samples. One whose action is ``a;b`` trains both actions.
        features
            The stimuli's features, for zero-shot decoding or as the target.
        seed, device
            Set all that is random, and where an MLP trains.
        """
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
        prepared = [self._preprocess(responses, features, seed) for responses in sets]
        models = self.model.train_each([each.inputs for each in prepared], device)
        return [
            replace(Fitted.of(self, each.training, each.space, each.pca, model, each.scaling), film=each.film)
            for each, model in zip(prepared, models, strict=True)
        ]

    def refits(
        self, train: Responses, tests: Sequence[tuple[Responses, bool]], labellings: Iterable[Array]
    ) -> Iterator[Array]:
        """Yield what `fit`, retuned, would score for each labelling of the training samples with action codes.

        `tests` holds each person's responses and whether they are varied, as for `Fitted.decode`. The scores are
        (all their rows, codes). How far runs are centred is decided once, from the true design.
        """
        training, scaling = self._scaled(train, None)
        untrained = Regression.of(Layers((), ()), training.classes, None)  # the tests are only to be scaled
        fitted = Fitted.of(self, training, train.space, None, untrained, scaling)
        rows = np.vstack([fitted.test_rows(test, fitted.actions, varied)[0] for test, varied in tests])
        return self.model.refits(training, rows, (codes[training.scored] for codes in labellings))

    def _preprocess(self, responses: Responses, features: Features | None, seed: int) -> Preprocessed:
        """Select, pool, scale and reduce the voxels."""
        responses.require_labels()
        self.check(responses.samples, features is not None)
        pooled = self.align == "shared" or (
            self.align == "auto" and (responses.series or not responses.shares_space)
        )
        space = None if pooled else responses.space
        if self.select:
            responses = responses.voxels(self.select.columns(responses))
        film = None
        if pooled and responses.series:
            bins = 1 if self.usable(features) else usual_bins(responses.samples)
            film, responses = SharedFilm.fit(responses, self.time_bins or bins)
        elif pooled:
            responses = share_space(responses)
        if features := self.usable(features):
            features = features.take(np.unique(responses.label("stimulus")))
            features = features.z_scored_on(features.stimuli)
        training, scaling = self._scaled(responses, features)
        pca, inputs = self._for_model(training, seed)
        # Without components one set serves both, so that the videos' means are worked out once.
        return Preprocessed(training if pca else inputs, scaling, space, film, pca, inputs)

    def _scaled(self, responses: Responses, features: Features | None) -> tuple[TrainingSet, Scaling]:
        if self.scaling == "none":
            scalers = dict.fromkeys(responses.subjects, Scaler.identity(len(responses.space)))
        else:
            scalers = Scaler.each(responses)
        training = TrainingSet(one_action_each(responses), scalers, features)
        return centre_runs(training) if self.scaling == "subject" else (training, Scaling(known=scalers))

    def _for_model(self, training: TrainingSet, seed: int) -> tuple[Components | None, TrainingSet]:
        """Return the principal components, if any, and the set with the model's own inputs and targets."""
        rng, which = seeded("fit", seed, training.subject, training.stimulus), training.scored
        subjects, actions = training.subject[which], training.action[which]
        pca = target = None
        if self.regresses:
            features = training.sample_features()
            head = self.head if self.naming(features) == "head" else 0
            target = FeatureTarget.of(features, actions, self.target_layers(features), head)
        if self.components:
            pca, scores = Components.fit(training.rows(which), training.blocks[which], self.components)
            training = training.with_rows(scores)
        mixing = self.mixup.mixing(subjects, actions, rng) if self.mixup else None
        return pca, replace(training, target=target, mixing=mixing, rng=rng)
