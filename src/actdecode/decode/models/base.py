"""What a decoder asks of its model, and the scikit-learn interface that every model gets from that."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import ConfigDict, TypeAdapter

from actdecode.data import Array, Features, Readout, Responses
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.decode.scores import Scores
from actdecode.decode.training import TrainingSet

Table = Mapping[str, Any]


class Predictor(Protocol):
    """What a model learnt: a map from scaled (samples, inputs) rows to scores. It treats each row on its own."""

    @property
    def actions(self) -> Array:
        """The (actions,) names that it was trained on, in sorted order."""

    @property
    def inverse_temperature(self) -> Array:
        """(2, 2) factors that make the scores logits, by [inductive scaling, new videos]."""

    def decision_function(
        self, rows: Array, actions: Sequence[str], readout: Readout | None = None, novel: bool = False
    ) -> Scores:
        """Score actions. `novel` says that the videos seen are not those of the training."""

    def coefficients(self, actions: Sequence[str], readout: Readout | None = None) -> Array | None:
        """Return the (actions, inputs) weights of the decision function, or None if it is not linear."""

    def match(self, rows: Array, candidates: Features) -> Array | None:
        """Return (samples, candidates) scores for which video was seen, or None if it cannot tell."""

    def for_batch(self, rows: Array) -> tuple["Predictor", Array]:
        """Return a predictor, and its form of some rows that show the candidates and were centred on themselves."""


@dataclass
class Model:
    """A model's settings. It is a scikit-learn classifier, and a `Decoder` trains it through `train`.

    It follows scikit-learn's conventions without inheriting from it, because importing scikit-learn takes
    longer than many a run does.
    """

    __pydantic_config__ = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, revalidate_instances="always"
    )

    kind: ClassVar[str]
    """Its name in `study.toml`."""
    supports: ClassVar[frozenset[str]] = frozenset()
    """Which it can do of: ``unscaled`` responses, ``components``, a ``features`` target, ``mixup``, ``zero-shot``
    decoding from features, quick ``refits``, and training several sets ``together``."""

    def train(self, training: TrainingSet) -> Predictor:
        """Learn from a training set, tuning included. This changes neither the set nor the model."""
        raise NotImplementedError

    def train_each(self, sets: Sequence[TrainingSet], device: str) -> list[Predictor]:
        """Return what `train` gives for each set."""
        return [self.train(training) for training in sets]

    def refits(self, training: TrainingSet, tests: Array, labellings: Iterable[Array]) -> Iterator[Array]:
        """Yield (tests, codes) scores after training on each (scored samples,) labelling with action codes."""
        raise NotImplementedError

    def check(self, samples: pd.DataFrame, regresses: bool) -> None:
        """Refuse training samples with these labels, if they cannot be learnt from."""

    def memory(self, samples: pd.DataFrame, inputs: int, tests: int, mixup: bool) -> float:
        """Return about how many bytes it takes to learn from samples with these labels, and to test."""
        raise NotImplementedError

    @staticmethod
    def describe(settings: Table, target: str) -> str:
        """Return the model's sentences for a methods section, from its `table` and what it predicted."""
        raise NotImplementedError

    def table(self) -> dict[str, Any]:
        """Return the model as a table of `study.toml`."""
        settings = {name: value for name, value in self.get_params().items() if value is not None}
        return {"kind": self.kind} | settings

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the model as a scikit-learn classifier.

        Parameters
        ----------
        X : (samples, voxels)
        y : (samples,)
            The classes.
        groups : (samples,), optional
            What tuning holds out whole, such as runs or subjects.
        """
        values, action, self.classes_ = validate_training(self, X, y)
        responses = Responses.of(values, action=action, run="" if groups is None else groups)
        self.scaler_ = Scaler.identity(values.shape[1]) if "unscaled" in self.supports else Scaler.fit(values)
        checked = TypeAdapter(type(self)).validate_python(self.get_params())
        self.predictor_ = checked.train(TrainingSet(responses, {"": self.scaler_}))
        return self

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Return (samples, classes) log-probabilities."""
        values = validate_test(self, X)
        scores = self.predictor_.decision_function(self.scaler_(values), self.predictor_.actions.tolist())
        return scores.log_probabilities(self.predictor_.inverse_temperature[1, 0])

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return (samples, classes) probabilities."""
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: ArrayLike) -> Array:
        """Return (samples, classes) log-probabilities; for two classes, the second's (samples,) log odds."""
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def predict(self, X: ArrayLike) -> Array:
        """Return each sample's likeliest class."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the accuracy."""
        return float(np.mean(self.predict(X) == np.ravel(y)))

    @property
    def coef_(self) -> Array:
        """The (classes, voxels) weights of a linear model."""
        weights = self.predictor_.coefficients(self.predictor_.actions.tolist())
        if weights is None:
            raise AttributeError(f"{type(self).__name__} is not linear, so it has no coef_.")
        return weights / self.scaler_.spread

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        """Change some settings."""
        if unknown := settings.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no parameters {sorted(unknown)}.")
        vars(self).update(settings)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())


def validate_training(estimator: object, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array, Array]:
    """Check the input of a scikit-learn `fit`. Return the values, their actions' names, and the classes."""
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import validate_data

    values, labels = validate_data(estimator, X, y, dtype=np.float32, ensure_min_samples=2)
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("Decoding needs at least two actions, but y has one class.")
    return values, np.char.zfill(codes.astype(str), 9), classes  # names that sort as the classes do


def validate_test(estimator: object, X: ArrayLike) -> Array:
    """Check the input of a scikit-learn `predict`, and return its values."""
    from sklearn.utils.validation import check_is_fitted, validate_data

    check_is_fitted(estimator)
    return validate_data(estimator, X, dtype=np.float64, reset=False)
