"""The default model's settings."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from actdecode.data import Array
from actdecode.decode.models.base import Model, Table
from actdecode.decode.models.templates.discriminant import Discriminant
from actdecode.decode.models.templates.inner import INNER_TEMPLATES, through
from actdecode.decode.models.templates.tuning import (
    assemble,
    tune,
    untuned_temperatures,
)
from actdecode.decode.models.templates.whitening import Moments, residual_limit
from actdecode.decode.training import ENOUGH_VALIDATION, TrainingSet

PATCH_ROWS = 700
"""The patches' patterns take as much memory as this many responses."""


@dataclass
class Templates(Model):
    """Shrinkage LDA on each video's template, in the Mahalanobis metric of the noise. There is nothing to set."""

    kind = "templates"
    supports = frozenset({"zero-shot"})

    def train(self, training: TrainingSet) -> Discriminant:
        """Tune on inner folds, then fit on all the samples. The metric is a weighted mean over the views."""
        choice, voxels = tune(training), training.responses.values.shape[1]
        moments = Moments.of(training, np.arange(len(training.responses)), residual_limit(voxels))
        weights, gram = np.zeros_like(moments.means), np.zeros((len(moments.means),) * 2)
        for view, (share, ridge) in choice.views.items():
            own_weights, own_gram = through(moments, view, training).whitened(ridge)
            own_weights *= share
            weights += own_weights
            gram += share * own_gram
        scales = choice.inverse_temperature
        return replace(
            assemble(moments, gram, choice.shrinkage, training),
            weights=weights,
            gain_per_strength=choice.gain_per_strength,
            layers=_template_features(training, moments),
            inverse_temperature=untuned_temperatures(gram) if scales is None else scales,
        )

    def memory(self, samples: pd.DataFrame, inputs: int, tests: int, mixup: bool) -> float:
        """The templates and residuals raw and filtered, the weights, and their inner products."""
        repeats = samples["stimulus"].value_counts()
        templates = int((repeats > 1).sum() + min((repeats == 1).sum(), samples["action"].nunique()))
        residuals = min(len(samples), residual_limit(inputs))
        held_out = min(len(samples) // 3, 2 * ENOUGH_VALIDATION)
        final = (
            4 * inputs * (3 * residuals + 6 * templates + PATCH_ROWS)
            + 8 * min(residuals, inputs) ** 2
            + 60 * templates**2
        )
        tuning = 12 * inputs * held_out + 400 * held_out * min(templates, INNER_TEMPLATES)
        return final + tuning

    @staticmethod
    def describe(settings: Table, target: str) -> str:
        """Return the model's sentences for a methods section."""
        return (
            "The classifier was a shrinkage linear discriminant analysis. The training responses were averaged "
            "into a template for each video (or, for videos seen only once, each action), filtered to keep what "
            "replicated between samples, and shrunk toward one another. A test response was compared with the "
            "templates in the Mahalanobis metric of the regularised noise covariance, with prior probabilities "
            "from the actions' frequencies in training. The filters, the shrinkage and the temperature of the "
            "probabilities were set on held-out parts of the training data, where those could be split. "
            "Where a group's decoder met responses that set their own scaling, their size also set the amplitude "
            "that it expected."
        )


def _template_features(training: TrainingSet, moments: Moments) -> dict[str, Array]:
    """Return each layer's (templates, features) means over the videos of each template."""
    if training.features is None:
        return {}
    member = np.arange(len(moments.count))[:, None] == np.array(list(moments.members.values()))
    average = (member / member.sum(axis=1, keepdims=True)).astype(np.float32)
    layers = training.features.take([stimulus for stimulus, _ in moments.members]).layers
    return {name: average @ layers[name] for name in sorted(layers)}
