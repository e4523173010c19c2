"""The paper's three-layer perceptron, from brain components to video features."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from actdecode.data import Array, Arrays, InputError
from actdecode.decode.lesson import Lesson
from actdecode.store.devices import pick_device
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

    def lesson(
        self,
        inputs: Array,
        targets: Array,
        auxiliary: Array | None,
        mixing: "sparse.csr_array | None",
        rng: np.random.Generator,
    ) -> Lesson:
        """Check what a network is to learn. Only `multitask` uses the `auxiliary`; no `mixing` mixes nothing."""
        from scipy import sparse

        mixing = sparse.csr_array(sparse.eye_array(len(inputs)) if mixing is None else mixing)
        if mixing.shape[0] < 2:
            raise InputError("The MLP needs at least two training samples. Add responses, or use ridge.")
        if not self.multitask:
            return Lesson(inputs, (targets,), mixing, rng)
        if auxiliary is None:
            raise InputError(
                "A multi-task MLP needs a second layer of features. Use a backbone that has one, or set "
                "multitask = false."
            )
        return Lesson(inputs, (targets, auxiliary), mixing, rng)

    def train(self, lessons: Sequence[Lesson], device: str = "auto") -> list[Arrays]:
        """Train a network on each lesson, those of one shape at once. Return the weights that `predict` takes."""
        weights: dict[Lesson, Arrays] = {}
        for shape in dict.fromkeys(lesson.shape for lesson in lessons):
            alike = [lesson for lesson in lessons if lesson.shape == shape]
            weights.update(zip(alike, self._train(alike, pick_device(device)), strict=True))
        return [weights[lesson] for lesson in lessons]

    def _train(self, lessons: Sequence[Lesson], device: str) -> list[Arrays]:
        from actdecode.decode.sgd import Trainer

        (samples, _), (_, inputs), (_, outputs), *auxiliary = lessons[0].shape
        hidden = (self.hidden[0], auxiliary[0][1]) if auxiliary else self.hidden
        losses = self.target_weight, self.auxiliary_weight
        untrained = sum(
            weight * (np.square(wanted, dtype=float) + 1).sum(axis=1).max()
            for weight, wanted in zip(losses, lessons[0].wanted, strict=False)
        )
        trainer = Trainer(
            [initial_weights((inputs, *hidden, outputs), lesson.rng) for lesson in lessons],
            lessons,
            rate=self.rate,
            batch=self.batch,
            dropout=self.dropout,
            losses=losses,
            device=device,
        )
        draw = partial(draw_epoch, samples, sum(hidden), self.dropout)
        with ThreadPoolExecutor(len(lessons)) as pool:  # or a GPU would wait for the dropout masks
            for epoch in range(1, self.epochs + 1):
                orders, masks = zip(*pool.map(draw, (lesson.rng for lesson in lessons)), strict=True)
                if not trainer.epoch(np.stack(orders), np.stack(masks)).max() < DIVERGED * untrained:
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
