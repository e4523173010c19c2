"""The paper's kind of decoder: regress from the brain to a target, then read the action off the target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from actdecode.data import Array, Arrays, Features, Readout
from actdecode.data.arrays import nest, unnest
from actdecode.decode.evidence import NOVEL_SHARPNESS, Evidence, fit_sharpness
from actdecode.decode.head import narrow_basis
from actdecode.decode.knn import KNN
from actdecode.decode.lesson import Lesson
from actdecode.decode.mlp import MLP
from actdecode.decode.pca import Components
from actdecode.decode.prior import unit_rows
from actdecode.decode.ridge import Ridge
from actdecode.decode.training import Training

if TYPE_CHECKING:
    from actdecode.decode.decoder import Decoder

ONE_HOT_SHARPNESS = 5.0
"""For predicted shares of each action, where there are no held-out predictions to fit a sharpness to."""
COSINE_SHARPNESS = 10.0


@dataclass(frozen=True, eq=False)
class Regression:
    """A fitted regression.

    Attributes
    ----------
    method, weights
        What predicts the target, from the `components` if there are any.
    actions : (actions,) str
        Those of the training. Unless there are `layers`, the target has one output for each.
    layers : (layers,) str
        The layers of features that stand side by side in the target.
    basis : (units, outputs) or None
        The training-free head that the features were narrowed through.
    centre, prototypes : (outputs,), (actions, outputs)
        The training targets' mean, and the direction from there to each action's.
    """

    method: Ridge | KNN | MLP
    weights: Arrays
    components: Components | None
    actions: Array
    layers: Array
    basis: Array | None
    centre: Array
    prototypes: Array
    sharpness: Array

    @classmethod
    def fit(
        cls, decoder: "Decoder", training: Training, rng: np.random.Generator
    ) -> tuple[Self, Lesson | None]:
        """Fit on the samples whose actions can be scored, as the paper does.

        An MLP comes with no weights but with its lesson, so that several can be trained at once.
        """
        method, which, lesson = decoder.model, training.scored, None
        assert isinstance(method, Ridge | KNN | MLP)
        inputs, components, basis, auxiliary = training.rows(which), None, None, None
        if decoder.components:
            components, inputs = Components.fit(inputs, training.blocks[which], decoder.components)
        actions, truth = np.unique(training.action[which], return_inverse=True)
        targets = one_hot = np.eye(len(actions), dtype=np.float32)[truth]
        layers = np.array([], str)
        if training.features is not None:
            features = training.features.take(training.stimulus[which])
            basis = _head(decoder, features, actions.tolist())
            layers = np.array(decoder.target_layers(features))
            targets = _side_by_side(features, layers, basis)
            earlier = list(features.layers)[: list(features.layers).index(layers[0])]
            auxiliary = features.layers[earlier[-1]] if earlier else None

        sharpness = ONE_HOT_SHARPNESS if training.features is None else 1.0
        weights: Arrays = {}
        if isinstance(method, MLP):
            labels = training.subject[which], training.action[which]
            mixing = decoder.mixup and decoder.mixup.mixing(*labels, rng)
            lesson = method.lesson(inputs, targets, auxiliary, mixing, rng)
        elif isinstance(method, KNN):
            weights = {"inputs": inputs, "targets": targets}
        else:
            weights, held_out = method.fit(inputs, targets, training.blocks[which])
            if training.features is None:
                sharpness = fit_sharpness([(Evidence.direct(held_out), truth)])[0]
        centre = targets.mean(axis=0)
        prototypes = unit_rows(one_hot.T @ (targets - centre))
        factors = np.outer([sharpness] * 2, [1, NOVEL_SHARPNESS])
        return cls(method, weights, components, actions, layers, basis, centre, prototypes, factors), lesson

    def predict(self, rows: Array) -> Array:
        """Return the (samples, outputs) target."""
        return self.method.predict(self.weights, self.components(rows) if self.components else rows)

    def evidence(self, rows: Array, actions: Sequence[str], readout: Readout | None, novel: bool) -> Evidence:
        """Score actions by their predicted share, or by the readout's logits for the predicted features."""
        predicted = self.predict(rows)
        if not len(self.layers):
            return Evidence.direct(predicted @ (self.actions[:, None] == np.asarray(actions)))
        if readout is None:
            prototypes = (np.asarray(actions)[:, None] == self.actions) @ self.prototypes
            return Evidence.direct(COSINE_SHARPNESS * unit_rows(predicted - self.centre) @ prototypes.T)
        predicted = predicted if self.basis is None else predicted @ self.basis.T
        chosen = readout.select(dict(zip(actions, actions, strict=True)))
        return Evidence.direct(chosen(predicted[:, -readout.weight.shape[1] :]))

    def match(self, rows: Array, candidates: Features) -> Array | None:
        """Return the correlation of the predicted features with each candidate's, both centred as in training."""
        if not len(self.layers):
            return None
        pair = (
            self.predict(rows) - self.centre,
            _side_by_side(candidates, self.layers, self.basis) - self.centre,
        )
        predicted, true = (unit_rows(side - side.mean(axis=1, keepdims=True)) for side in pair)
        return predicted @ true.T

    def to_arrays(self) -> Arrays:
        """Return all that was fitted, as plain arrays."""
        arrays = {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        return (
            arrays
            | nest("weights", self.weights)
            | nest("pca", vars(self.components) if self.components else {})
        )

    @classmethod
    def from_arrays(cls, method: Ridge | KNN | MLP, arrays: Arrays) -> Self:
        """Undo `to_arrays`."""
        components = Components(**pca) if (pca := unnest("pca", arrays)) else None
        plain = {name: arrays[name] for name in ("actions", "layers", "centre", "prototypes", "sharpness")}
        return cls(method, unnest("weights", arrays), components, basis=arrays.get("basis"), **plain)


def _head(decoder: "Decoder", features: Features, actions: list[str]) -> Array | None:
    """Return the basis to narrow the target through, if it is the readout's layer and wider than asked."""
    if features.readout is None or decoder.naming(features) != "head":
        return None
    known = np.array(actions)[features.readout.rows(actions) >= 0].tolist()
    return narrow_basis(features.readout, known, decoder.head) if known else None


def _side_by_side(features: Features, layers: Array, basis: Array | None) -> Array:
    joined = np.hstack([features.layer(name) for name in layers])
    return joined if basis is None else joined @ basis
