"""The paper's three-layer perceptron, from brain components to video features."""

from itertools import pairwise
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from actdecode.data import Array, Arrays, InputError
from actdecode.store.settings import Settings

if TYPE_CHECKING:
    from scipy import sparse

DIVERGED = 1e4
"""A loss this many times that of an untrained network means that the steps overshoot."""


class MLP(Settings):
    """Three linear layers, with BatchNorm, ReLU and dropout after the first two, trained by plain SGD."""

    kind: Literal["mlp"] = "mlp"
    """Selects this regression."""
    hidden: tuple[PositiveInt, PositiveInt] = (1000, 432)
    """The hidden layers' widths. With `multitask`, the second is as wide as the earlier features."""
    multitask: bool = False
    """Whether the second layer's linear output must also match an earlier layer of the video network."""
    epochs: PositiveInt = 1000
    """Passes over the training samples."""
    rate: PositiveFloat = 1e-4
    """The learning rate."""
    batch: int = Field(16, ge=2)
    """Samples per step. A last batch of one sample joins the batch before it."""
    dropout: float = Field(0.4, ge=0, lt=1)
    """The share of hidden units that is dropped for each training sample."""
    target_weight: PositiveFloat = 2.2
    """The weight of the squared error on the predicted features, which is summed over their units."""
    auxiliary_weight: PositiveFloat = 1.0
    """With `multitask`, the weight of the squared error on the earlier features."""

    def fit(
        self,
        inputs: Array,
        targets: Array,
        auxiliary: Array | None,
        mixing: "sparse.csr_array | None",
        rng: np.random.Generator,
        device: str = "auto",
    ) -> Arrays:
        """Train the network, and return the plain weights that `predict` takes.

        Parameters
        ----------
        inputs : (n, d)
        targets : (n, k)
        auxiliary : (n, a) or None
            The earlier features. Used only with `multitask`.
        mixing : (m, n) or None
            The training samples, as combinations of the n rows of all three. None: the rows themselves.
        rng
            Draws the initial weights, the order of the samples and the dropout masks, on any device.
        device
            ``cpu``, ``cuda`` or ``auto``.
        """
        from scipy import sparse

        from actdecode.decode.sgd import Trainer

        mixing = sparse.csr_array(sparse.eye_array(len(inputs)) if mixing is None else mixing)
        if mixing.shape[0] < 2:
            raise InputError("The MLP needs at least two training samples. Add responses, or use ridge.")
        if self.multitask and auxiliary is None:
            raise InputError(
                "A multi-task MLP needs a second layer of features. Use a backbone that has one, or set "
                "multitask = false."
            )
        auxiliary = auxiliary if self.multitask else None
        hidden = self.hidden if auxiliary is None else (self.hidden[0], auxiliary.shape[1])
        losses = self.target_weight, self.auxiliary_weight
        untrained = sum(
            weight * (np.square(wanted, dtype=float) + 1).sum(axis=1).max()
            for weight, wanted in zip(losses, (targets, auxiliary), strict=True)
            if wanted is not None
        )
        trainer = Trainer(
            initial_weights((inputs.shape[1], *hidden, targets.shape[1]), rng),
            inputs,
            targets,
            auxiliary,
            mixing,
            rate=self.rate,
            batch=self.batch,
            dropout=self.dropout,
            losses=losses,
            device=device,
        )
        for epoch in range(1, self.epochs + 1):
            loss = trainer.epoch(*draw_epoch(mixing.shape[0], sum(hidden), self.dropout, rng))
            if not loss < DIVERGED * untrained:
                raise InputError(
                    f"The MLP's training diverged in epoch {epoch}: rate = {self.rate:g} is too high for "
                    f"these data. Try rate = {self.rate / 10:g}."
                )
        return trainer.weights()

    @staticmethod
    def predict(weights: Arrays, inputs: Array) -> Array:
        """Return the (n, k) predictions for (n, d) inputs."""
        for layer in "01":
            inputs = np.maximum(inputs @ weights[f"weight{layer}"] + weights[f"bias{layer}"], 0)
        return inputs @ weights["weight2"] + weights["bias2"]


def initial_weights(widths: tuple[int, ...], rng: np.random.Generator) -> Arrays:
    """Draw float32 layers between the given widths, from the distribution that PyTorch's ``Linear`` uses."""
    weights: Arrays = {}
    for layer, (inward, outward) in enumerate(pairwise(widths)):
        drawn = rng.uniform(-(inward**-0.5), inward**-0.5, (inward + 1, outward)).astype(np.float32)
        weights |= {f"weight{layer}": drawn[1:]} | ({f"bias{layer}": drawn[0]} if layer else {})
    return weights


def draw_epoch(samples: int, units: int, dropout: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw a (samples,) order, and the (samples, units) mask of what dropout spares."""
    # Four 16-bit draws from each 64-bit one: several times cheaper than a float for every unit.
    bits = rng.integers(1 << 64, size=(samples, -(-units // 4)), dtype=np.uint64).view(np.uint16)
    return rng.permutation(samples), bits[:, :units] >= int(dropout * (1 << 16))
