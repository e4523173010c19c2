"""Any scikit-learn classifier as a decoder's model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from actdecode.data import Array, Features, InputError, Readout
from actdecode.data.codec import storable
from actdecode.decode.models.base import Model, Table
from actdecode.decode.models.outside.identity import identity
from actdecode.decode.models.outside.state import from_plain
from actdecode.decode.models.outside.tables import from_table, to_table
from actdecode.decode.scores import HeldOut, Scores, fit_temperature, temperatures
from actdecode.decode.training import TrainingSet, scored_count
from actdecode.store.digest import digest

LEAST_PROBABILITY = 1e-12


@dataclass
class Outside(Model):
    """A classifier or pipeline that follows scikit-learn's conventions. It needs only `fit` and `predict`.

    It may also have ``describe()``, for its sentence in the methods, and ``memory(samples, inputs)``, in bytes.
    """

    kind = "sklearn"
    supports = frozenset({"unscaled", "components"})

    settings: dict[str, Any]
    """Its class and parameters, for the record."""
    fingerprint: str
    """A digest of its parameters and its code, for caches."""
    estimator: Any = field(init=False, compare=False, repr=False)

    @classmethod
    def of(cls, given: Any) -> Self:
        """Take an estimator, or a table that names one."""
        from sklearn.base import clone, is_classifier

        if isinstance(given, cls):
            return given
        if isinstance(given, dict):
            given = from_table({key: value for key, value in given.items() if key != "description"})
        tagged = hasattr(given, "__sklearn_tags__") and not isinstance(given, type)
        if isinstance(given, type) or not (hasattr(given, "fit") and hasattr(given, "predict")):
            raise InputError(
                f"A model is a name, a table or a classifier such as LinearSVC(), not {given!r}."
            )
        if tagged and not is_classifier(given) and given.__sklearn_tags__().estimator_type:
            raise InputError(
                f"{type(given).__name__} is not a classifier, as LinearSVC and RidgeClassifier are."
            )
        estimator = clone(given, safe=False)
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
        described = {"description": estimator.describe()} if _has(estimator, "describe") else {}
        model = cls(to_table(estimator) | described, digest(identity(estimator)))
        model.estimator = estimator
        return model

    def table(self) -> dict[str, Any]:
        """Return the classifier as a table of `study.toml`."""
        return {"kind": self.kind} | self.settings

    def train(self, training: TrainingSet) -> "Classification":
        """Fit a clone of the classifier, and more on inner folds to set the temperature of its probabilities."""
        seed = int(training.rng.integers(2**31))
        try:
            fitted = self._fit(training, training.scored, seed)
        except ValueError as error:
            raise InputError(f"{self.settings['class']} failed on the training samples: {error}") from error
        held_out = self._held_out(training, seed)
        scale = fit_temperature(held_out)[0] if held_out else 1.0
        return Classification(fitted.estimator, fitted.actions, temperatures(scale))

    def memory(self, samples: pd.DataFrame, inputs: int, tests: int, mixup: bool) -> float:
        """What the classifier says, or else the scaled samples and two copies of them in double precision."""
        count = scored_count(samples)
        own = self.estimator.memory(count, inputs) if _has(self.estimator, "memory") else 16 * count * inputs
        return 4 * count * inputs + own

    @staticmethod
    def describe(settings: Table, target: str) -> str:
        """Return the model's sentences for a methods section."""
        table = {key: value for key, value in settings.items() if key not in ("kind", "description")}
        return (
            f"The classifier was {_call(table)}. {settings.get('description', '')} Its scores were turned into "
            "probabilities by temperature scaling on held-out parts of the training data, where those could be "
            "split."
        ).replace("  ", " ")

    def _fit(self, training: TrainingSet, which: Array, seed: int) -> "Classification":
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        estimator = clone(self.estimator, safe=False)
        for name, value in (estimator.get_params() if hasattr(estimator, "set_params") else {}).items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: seed})
            elif name.endswith("decision_function_shape"):  # a score for each class, not for each pair
                estimator.set_params(**{name: "ovr"})
        groups = {"groups": training.blocks[which]} if has_fit_parameter(estimator, "groups") else {}
        estimator.fit(training.rows(which), training.action[which], **groups)
        return Classification(estimator, np.unique(training.action[which]), temperatures(1))

    def _held_out(self, training: TrainingSet, seed: int) -> list[HeldOut]:
        folds = []
        for fit, valid in training.inner_folds(training.scored):
            try:
                inner = self._fit(training, fit, seed)
                scores = inner.decision_function(training.rows(valid), inner.actions.tolist())
            except (
                ValueError
            ):  # part of the training set can be too small for a classifier that the whole suits
                continue
            folds.append((scores, np.searchsorted(inner.actions, training.action[valid])))
        return folds


@storable
@dataclass(eq=False)
class Classification:
    """A fitted scikit-learn classifier, as a `Predictor`."""

    estimator: Any
    actions: Array
    inverse_temperature: Array

    def __post_init__(self) -> None:
        self.estimator = from_plain(self.estimator)

    def decision_function(
        self, rows: Array, actions: Sequence[str], readout: Readout | None = None, novel: bool = False
    ) -> Scores:
        """Score actions by the decision function, or else by log-probabilities, or else by the predicted class."""
        if hasattr(self.estimator, "decision_function"):
            scores = np.asarray(self.estimator.decision_function(rows))
            scores = np.c_[-scores, scores] / 2 if scores.ndim == 1 else scores
        elif hasattr(self.estimator, "predict_proba"):
            scores = np.log(np.maximum(self.estimator.predict_proba(rows), LEAST_PROBABILITY))
        else:
            scores = np.asarray(self.estimator.predict(rows))[:, None] == self._classes()
        return Scores.direct(np.nan_to_num(scores.astype(float)) @ self._choice(actions))

    def coefficients(self, actions: Sequence[str], readout: Readout | None = None) -> Array | None:
        """Return the (actions, inputs) weights of a linear classifier, back through a pipeline's linear steps."""
        estimator = getattr(self.estimator, "best_estimator_", self.estimator)
        *steps, last = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
        if not hasattr(last, "coef_"):
            return None
        weights: Array | None = _by_class(last, len(self.actions))
        for step in reversed(steps):
            weights = None if weights is None else _back_through(step, weights)
        return None if weights is None else self._choice(actions).T @ weights

    def for_batch(self, rows: Array) -> tuple[Self, Array]:
        """Return both as they are: a batch is scored as any other rows."""
        return self, rows

    def match(self, rows: Array, candidates: Features) -> None:
        """A classifier cannot tell an action's videos apart."""

    def _classes(self) -> Array:
        return np.asarray(getattr(self.estimator, "classes_", self.actions), str)

    def _choice(self, actions: Sequence[str]) -> Array:
        return self._classes()[:, None] == np.asarray(actions)


def _has(estimator: object, method: str) -> bool:
    """Say whether a classifier has one of the optional methods. Those of our own models take other arguments."""
    return callable(getattr(estimator, method, None)) and not isinstance(estimator, Model)


def _by_class(classifier: Any, classes: int) -> Array:
    """Return (classes, inputs) weights, where a classifier has one row for two classes, or one for each pair."""
    weights = np.atleast_2d(classifier.coef_)
    if len(weights) == 1:
        return np.r_[-weights, weights] / 2
    if not hasattr(classifier, "decision_function_shape"):
        return weights
    first, second = np.array(list(combinations(range(classes), 2))).T
    return (np.eye(classes)[first] - np.eye(classes)[second]).T @ weights / classes


def _back_through(step: Any, weights: Array) -> Array | None:
    """Return the weights on a pipeline step's inputs, or None if the step is not known to be linear."""
    from sklearn.decomposition import PCA
    from sklearn.feature_selection import SelectorMixin
    from sklearn.preprocessing import StandardScaler

    match step:
        case None | "passthrough":
            return weights
        case StandardScaler():
            return weights if step.scale_ is None else weights / step.scale_
        case SelectorMixin():
            return step.inverse_transform(weights)
        case PCA():
            return (
                weights / np.sqrt(step.explained_variance_) if step.whiten else weights
            ) @ step.components_
    return None


def _call(value: Any) -> str:
    """Write a table of settings as Python would."""
    match value:
        case {"class": name, **settings}:
            return f"{name}({', '.join(f'{key}={_call(item)}' for key, item in settings.items())})"
        case {"function": text} | {"object": text}:
            return str(text)
        case list():
            return f"[{', '.join(map(_call, value))}]"
    return repr(value)
