"""Nearest-neighbour regression, the paper's simplest baseline."""

from typing import Literal

import numpy as np
from pydantic import PositiveInt

from actdecode.data import Array, Arrays
from actdecode.store.settings import Settings


class KNN(Settings):
    """Predicts the mean target of the training samples that are nearest by Euclidean distance."""

    kind: Literal["knn"] = "knn"
    """Selects this model."""
    neighbours: PositiveInt = 7
    """How many samples to average."""

    def predict(self, weights: Arrays, inputs: Array) -> Array:
        """Return (samples, outputs), given the training ``inputs`` and ``targets`` as the weights."""
        known = weights["inputs"].astype(float)
        distances = np.square(known).sum(axis=1) - 2 * inputs @ known.T
        return weights["targets"][np.argsort(distances, kind="stable")[:, : self.neighbours]].mean(axis=1)
