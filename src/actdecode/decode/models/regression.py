"""The paper's kind of model: regress from the brain to a target, then read the action off the target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from actdecode.data import Array, Features, Readout
from actdecode.data.codec import storable
from actdecode.decode.scores import Scores, temperatures
from actdecode.decode.targets import FeatureTarget

REGRESSORS = frozenset({"unscaled", "components", "features"})
"""What every regression supports."""
ONE_HOT_SCALE = 5.0
"""The inverse temperature for predicted shares of each action, where no held-out predictions can set one."""


@storable
@dataclass(frozen=True, eq=False)
class Layers:
    """Linear layers with a ReLU between each two. One layer alone is a linear regression.

    Attributes
    ----------
    weights : each (inputs, outputs)
    biases : each (outputs,)
    """

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]

    def __call__(self, rows: Array) -> Array:
        """Return (samples, outputs) for (samples, inputs)."""
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            rows = np.maximum(rows @ weight + bias, 0)
        return rows @ self.weights[-1] + self.biases[-1]

    @property
    def linear(self) -> Array | None:
        """The (inputs, outputs) weights, if the map is linear."""
        return self.weights[0] if len(self.weights) == 1 else None


@storable
@dataclass(frozen=True, eq=False)
class Neighbours:
    """The mean of the (samples, outputs) `targets` of the `count` nearest (samples, inputs) `inputs`."""

    inputs: Array
    targets: Array
    count: int

    linear = None

    def __call__(self, rows: Array) -> Array:
        """Return (samples, outputs) for (samples, inputs)."""
        known = self.inputs.astype(float)
        distances = np.square(known).sum(axis=1) - 2 * rows @ known.T
        nearest = np.argsort(distances, kind="stable")[:, : self.count]
        return self.targets[nearest].mean(axis=1)


@storable
@dataclass(frozen=True, eq=False)
class Regression:
    """A fitted regression, as a `Predictor`.

    Attributes
    ----------
    regressor
        Predicts the target.
    actions : (actions,) str
        Those of the training.
    target
        The features that are predicted. Without it, the target is an indicator of each action.
    """

    regressor: Layers | Neighbours
    actions: Array
    target: FeatureTarget | None
    inverse_temperature: Array

    @classmethod
    def of(
        cls,
        regressor: Layers | Neighbours,
        actions: Array,
        target: FeatureTarget | None,
        scale: float = ONE_HOT_SCALE,
    ) -> Self:
        """Join a regressor with what it predicts. `scale` is the inverse temperature for indicators."""
        return cls(regressor, actions, target, temperatures(1 if target else scale))

    def decision_function(
        self, rows: Array, actions: Sequence[str], readout: Readout | None = None, novel: bool = False
    ) -> Scores:
        """Score actions by their predicted share, or by the readout's logits for the predicted features."""
        predicted = self.regressor(rows)
        if self.target and readout:
            return Scores.direct(self.target.logits(predicted, _select(readout, actions)))
        scores = self.target.similarities(predicted) if self.target else predicted
        return Scores.direct(scores @ self._choice(actions))

    def coefficients(self, actions: Sequence[str], readout: Readout | None = None) -> Array | None:
        """Return the (actions, inputs) weights of a linear regression, followed by what names its target."""
        if (weights := self.regressor.linear) is None:
            return None
        if self.target and readout:
            chosen = _select(readout, actions)
            return (self.target.logits(weights, chosen) - chosen.bias).T
        weights = weights @ self.target.prototypes.T if self.target else weights
        return (weights @ self._choice(actions)).T

    def for_batch(self, rows: Array) -> tuple[Self, Array]:
        """Return both as they are: a batch is scored as any other rows."""
        return self, rows

    def match(self, rows: Array, candidates: Features) -> Array | None:
        """Return the correlation of the predicted features with each candidate's."""
        return self.target.correlations(self.regressor(rows), candidates) if self.target else None

    def _choice(self, actions: Sequence[str]) -> Array:
        return self.actions[:, None] == np.asarray(actions)


def _select(readout: Readout, actions: Sequence[str]) -> Readout:
    return readout.select({action: action for action in actions})
