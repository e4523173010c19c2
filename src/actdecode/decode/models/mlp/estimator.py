"""The paper's three-layer perceptron, from brain components to video features."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, PositiveInt

from actdecode.data import Array, Arrays, InputError
from actdecode.decode.models.base import Model, Predictor, Table
from actdecode.decode.models.mlp.data import NetworkData
from actdecode.decode.models.regression import REGRESSORS, Layers, Regression
from actdecode.decode.training import TrainingSet, scored_count
from actdecode.store.devices import gpu_batches, pick_device, require_torch

NO_SECOND_LAYER = (
    "A multi-task MLP needs a second layer of features. Use target = 'features' and a backbone that has one, "
    "or set multitask = false."
)
DIVERGED = 1e4
"""A loss this many times that of an untrained network means that the steps overshoot."""


@dataclass
class MLP(Model):
    """Three linear layers, with BatchNorm, ReLU and dropout after the first two, trained by plain SGD."""

    kind = "mlp"
    supports = REGRESSORS | {"mixup", "together"}

    hidden: tuple[PositiveInt, PositiveInt] = (1000, 432)
    """The hidden layers' widths. With `multitask`, the second is as wide as the earlier features."""
    multitask: bool = False
    """Whether the second layer's linear output must also match an earlier layer of the video network."""
    epochs: PositiveInt = 1000
    """Passes over the training samples."""
    rate: PositiveFloat = 1e-4
    """The learning rate."""
    batch: Annotated[int, Field(ge=2)] = 16
    """Samples per step. A last batch of one sample joins the batch before it."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.4
    """The share of hidden units that is dropped for each training sample."""
    target_weight: PositiveFloat = 2.2
    """The weight of the squared error on the predicted features, which is summed over their units."""
    auxiliary_weight: PositiveFloat = 1.0
    """With `multitask`, the weight of the squared error on the earlier features."""

    def train(self, training: TrainingSet) -> Predictor:
        """Train one network, on the CPU."""
        return self.train_each([training], "cpu")[0]

    def train_each(self, sets: Sequence[TrainingSet], device: str) -> list[Predictor]:
        """Train a network on each set, all at once."""
        networks = self.descend([self._data(training) for training in sets], device)
        return [
            Regression.of(network, training.classes, training.target)
            for network, training in zip(networks, sets, strict=True)
        ]

    def check(self, samples: pd.DataFrame, regresses: bool) -> None:
        """Refuse a multi-task network that has no features to predict, and any network if torch is missing."""
        require_torch("The MLP")
        if self.multitask and not regresses:
            raise InputError(NO_SECOND_LAYER)

    def memory(self, samples: pd.DataFrame, inputs: int, tests: int, mixup: bool) -> float:
        """The samples, the first layer's weights and outputs, and the samples' inner products."""
        count = scored_count(samples)
        mixed = count * (2 if mixup else 1)
        return (
            12 * count * inputs + 24 * (inputs + mixed) * self.hidden[0] + 12 * mixed * min(count, 2 * inputs)
        )

    @staticmethod
    def describe(settings: Table, target: str) -> str:
        """Return the model's sentences for a methods section."""
        (first, second), epochs = settings["hidden"], settings["epochs"]
        layers, loss = f"hidden layers of {first:,} and {second:,} units", ""
        if settings["multitask"]:
            layers = f"{first:,} units in the first hidden layer"
            loss = (
                f" Its second hidden layer also predicted an earlier layer of the video network, with weight "
                f"{settings['auxiliary_weight']:g}."
            )
        return (
            f"A three-layer perceptron ({layers}, batch normalisation, ReLU, dropout {settings['dropout']:g}) "
            f"predicted {target}. It was trained by stochastic gradient descent on the squared error, summed "
            f"over units with weight {settings['target_weight']:g} (rate {settings['rate']:g}, batches of "
            f"{settings['batch']}, {epochs:,} epoch{'s' * (epochs > 1)}).{loss}"
        )

    def descend(self, sets: Sequence[NetworkData], device: str = "auto") -> list[Layers]:
        """Return a trained network for each set of examples. Those of one shape train side by side."""
        require_torch("The MLP")
        device = pick_device(device)
        networks: dict[NetworkData, Layers] = {}
        for shape in dict.fromkeys(data.shape for data in sets):
            alike = [data for data in sets if data.shape == shape]
            for batch in gpu_batches(alike, self._device_memory(alike[0]), device):
                networks.update(zip(batch, self._descend(batch, device), strict=True))
        return [networks[data] for data in sets]

    def _device_memory(self, data: NetworkData) -> float:
        """Return the bytes that one network trains in: the inputs, and three copies of its other arrays."""
        (samples, rows), (_, inputs), *wanted = data.shape
        units = sum(self.hidden) + sum(width for _, width in wanted)
        weights = (inputs + units) * max(self.hidden)
        return 4 * rows * inputs + 12 * (weights + samples * units + samples * min(rows, 2 * inputs))

    def _data(self, training: TrainingSet) -> NetworkData:
        wanted = [training.targets()]
        if self.multitask:
            earlier = training.target.earlier(training.sample_features()) if training.target else None
            if earlier is None:
                raise InputError(NO_SECOND_LAYER)
            wanted.append(earlier)
        return NetworkData.of(training.rows(training.scored), wanted, training.mixing, training.rng)

    def _descend(self, sets: Sequence[NetworkData], device: str) -> list[Layers]:
        from actdecode.decode.models.mlp.sgd import Trainer

        (samples, _), (_, inputs), (_, outputs), *auxiliary = sets[0].shape
        hidden = (self.hidden[0], auxiliary[0][1]) if auxiliary else self.hidden
        losses = self.target_weight, self.auxiliary_weight
        untrained = sum(
            weight * (np.square(wanted, dtype=float) + 1).sum(axis=1).max()
            for weight, wanted in zip(losses, sets[0].wanted, strict=False)
        )
        trainer = Trainer(
            [initial_weights((inputs, *hidden, outputs), data.rng) for data in sets],
            sets,
            rate=self.rate,
            batch=self.batch,
            dropout=self.dropout,
            losses=losses,
            device=device,
        )
        draw = partial(draw_epoch, samples, sum(hidden), self.dropout)
        with ThreadPoolExecutor(len(sets)) as pool:  # or a GPU would wait for the dropout masks
            for epoch in range(1, self.epochs + 1):
                orders, masks = zip(*pool.map(draw, (data.rng for data in sets)), strict=True)
                if not trainer.epoch(np.stack(orders), np.stack(masks)).max() < DIVERGED * untrained:
                    raise InputError(
                        f"The MLP's training diverged in epoch {epoch}: rate = {self.rate:g} is too high for "
                        f"these data. Try rate = {self.rate / 10:g}."
                    )
        return trainer.weights()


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
