"""Nearest-neighbour regression, the paper's simplest baseline."""

from dataclasses import dataclass

import pandas as pd
from pydantic import PositiveInt

from actdecode.decode.models.base import Model, Table
from actdecode.decode.models.regression import REGRESSORS, Neighbours, Regression
from actdecode.decode.training import TrainingSet, scored_count


@dataclass
class KNN(Model):
    """Predicts the mean target of the training samples that are nearest by Euclidean distance."""

    kind = "knn"
    supports = REGRESSORS

    neighbours: PositiveInt = 7
    """How many samples to average."""

    def train(self, training: TrainingSet) -> Regression:
        """Keep the training samples and their targets."""
        neighbours = Neighbours(training.rows(training.scored), training.targets(), self.neighbours)
        return Regression.of(neighbours, training.classes, training.target)

    def memory(self, samples: pd.DataFrame, inputs: int, tests: int, mixup: bool) -> float:
        """The samples in two precisions, and their distances from the test samples."""
        return scored_count(samples) * (24 * inputs + 32 * tests)

    @staticmethod
    def describe(settings: Table, target: str) -> str:
        """Return the model's sentence for a methods section."""
        count = settings["neighbours"]
        nearest = f"{count:,} nearest training response{'s' * (count > 1)}"
        return f"The mean over the {nearest}, by Euclidean distance, predicted {target}."
