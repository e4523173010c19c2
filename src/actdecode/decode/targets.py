"""Video features as the target of a regression, and how predicted features name an action."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from actdecode.data import Array, Features, Readout
from actdecode.data.codec import storable

COSINE_SCALE = 10.0
"""Makes logits of the cosines between predicted features and each action's."""


@storable
@dataclass(frozen=True, eq=False)
class FeatureTarget:
    """Some layers of features, side by side.

    Attributes
    ----------
    layers
        Their names.
    basis : (units, outputs) or None
        The training-free head that they are narrowed through.
    centre : (outputs,)
        The training targets' mean.
    prototypes : (actions, outputs)
        The direction from the centre to each training action's targets, with the actions in sorted order.
    """

    layers: tuple[str, ...]
    basis: Array | None
    centre: Array
    prototypes: Array

    @classmethod
    def of(cls, features: Features, actions: Array, layers: Sequence[str], head: int) -> Self:
        """Measure the targets of the training samples.

        Parameters
        ----------
        features, actions
            Those of each sample.
        head
            The width to narrow the readout's layer to, or 0 to leave it whole.
        """
        names, codes = np.unique(actions, return_inverse=True)
        basis = None
        if head and features.readout and (known := names[features.readout.rows(names) >= 0].tolist()):
            basis = narrow_basis(features.readout, known, head)
        targets = _side_by_side(features, layers, basis)
        centre, one_hot = targets.mean(axis=0), np.eye(len(names), dtype=np.float32)[codes]
        return cls(tuple(layers), basis, centre, unit_rows(one_hot.T @ (targets - centre)))

    def __call__(self, features: Features) -> Array:
        """Return the (stimuli, outputs) targets."""
        return _side_by_side(features, self.layers, self.basis)

    def earlier(self, features: Features) -> Array | None:
        """Return the (stimuli, units) layer just before the target's, if there is one."""
        names = list(features.layers)
        first = names.index(self.layers[0])
        return features.layers[names[first - 1]] if first else None

    def logits(self, predicted: Array, readout: Readout) -> Array:
        """Return the readout's (samples, classes) logits for (samples, outputs) predicted targets."""
        features = predicted if self.basis is None else predicted @ self.basis.T
        return readout(features[:, -readout.weight.shape[1] :])

    def similarities(self, predicted: Array) -> Array:
        """Return (samples, actions) logits from the cosine of predicted targets with each prototype."""
        return COSINE_SCALE * unit_rows(predicted - self.centre) @ self.prototypes.T

    def correlations(self, predicted: Array, candidates: Features) -> Array:
        """Return the (samples, candidates) correlations of predicted and true targets, centred as in training."""
        pair = predicted - self.centre, self(candidates) - self.centre
        first, second = (unit_rows(side - side.mean(axis=1, keepdims=True)) for side in pair)
        return first @ second.T


def narrow_basis(readout: Readout, actions: Sequence[str], width: int) -> Array:
    """Return an orthonormal (units, width) basis that holds the actions' classifier rows, so their logits stay exact.

    This is a narrow `fc1` without fine-tuning: a departure from the paper for those who have no Kinetics clips.
    The rest of the basis is what the whole classifier uses most. It widens if the actions need more room.
    """
    weight = readout.weight.astype(float)
    basis = _span(weight[readout.rows(actions)])
    rest = _span(weight - weight @ basis @ basis.T, float(np.linalg.norm(weight)))
    return np.c_[basis, rest[:, : max(width - basis.shape[1], 0)]].astype(np.float32)


def unit_rows(rows: Array) -> Array:
    """Give each row the length 1, unless it is all zeros."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def _span(rows: Array, scale: float = 0) -> Array:
    """Return an orthonormal (units, rank) basis of some rows, from the strongest direction to the weakest."""
    _, strengths, axes = np.linalg.svd(rows, full_matrices=False)
    axes = axes[strengths > 1e-6 * (scale or strengths[0])]
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return (axes * np.sign(largest)[:, None]).T


def _side_by_side(features: Features, layers: Sequence[str], basis: Array | None) -> Array:
    joined = np.hstack([features.layer(name) for name in layers])
    return joined if basis is None else joined @ basis
