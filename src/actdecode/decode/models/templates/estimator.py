"""The default model's settings."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from actdecode.data import Array
from actdecode.decode.models.base import Model, Table
from actdecode.decode.models.templates.discriminant import Discriminant
from actdecode.decode.models.templates.tuning import tune
from actdecode.decode.models.templates.whitening import MOST_RESIDUALS, MOST_VALUES, Moments
from actdecode.decode.training import ENOUGH_VALIDATION, INNER_FOLDS, TrainingSet


@dataclass
class Templates(Model):
    """Shrinkage LDA on each video's template, in the Mahalanobis metric of the noise. There is nothing to set."""

    kind = "templates"
    supports = frozenset({"zero-shot"})

    def train(self, training: TrainingSet) -> Discriminant:
        """Choose the filter, the shrinkages and the temperature on inner folds, then fit on all the samples."""
        choice = tune(training)
        everything = Moments.of(training, np.arange(len(training.responses)))
        moments, spatial = everything.filtered(choice.filter, training.responses.space)
        whitened = moments.whiten(choice.ridge)
        return replace(
            whitened.discriminant(choice.shrinkage),
            weights=np.ascontiguousarray(spatial.transposed(whitened.weights())),
            layers=_template_features(training, moments),
            inverse_temperature=choice.inverse_temperature,
        )

    def memory(self, samples: pd.DataFrame, inputs: int, tests: int, mixup: bool) -> float:
        """Each inner fold holds its templates and residuals raw and filtered, beside their inner products."""
        repeats = samples["stimulus"].value_counts()
        templates = int((repeats > 1).sum() + min((repeats == 1).sum(), samples["action"].nunique()))
        residuals = min(len(samples), MOST_RESIDUALS, MOST_VALUES // max(inputs, 1))
        folds = np.clip(np.ceil(INNER_FOLDS * ENOUGH_VALIDATION / len(samples)), 1, INNER_FOLDS)
        rows = (2 * folds + 1.5) * (templates + residuals) + 3 * min(len(samples), 2 * ENOUGH_VALIDATION)
        return 4 * inputs * rows + folds * (100 * templates**2 + 12 * residuals**2)

    @staticmethod
    def describe(settings: Table, target: str) -> str:
        """Return the model's sentences for a methods section."""
        return (
            "The classifier was a shrinkage linear discriminant analysis. The training responses were averaged "
            "into a template for each video (or, for videos seen only once, each action), filtered to keep what "
            "replicated between samples, and shrunk toward one another. A test response was compared with the "
            "templates in the Mahalanobis metric of the regularised noise covariance. The filter, the shrinkage "
            "and the temperature of the probabilities were chosen on held-out parts of the training data, where "
            "those could be split."
        )


def _template_features(training: TrainingSet, moments: Moments) -> dict[str, Array]:
    """Return each layer's (templates, features) means over the videos of each template."""
    if training.features is None:
        return {}
    member = np.arange(len(moments.count))[:, None] == np.array(list(moments.members.values()))
    average = (member / member.sum(axis=1, keepdims=True)).astype(np.float32)
    layers = training.features.take([stimulus for stimulus, _ in moments.members]).layers
    return {name: average @ layers[name] for name in sorted(layers)}
