"""The template model's inner folds, in which many candidate settings are scored at once."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from actdecode.data import Array
from actdecode.decode.models.templates.discriminant import log_likelihoods
from actdecode.decode.models.templates.filters import (
    Filter,
)
from actdecode.decode.models.templates.whitening import (
    FEW_VOXELS,
    MetricPath,
    Moments,
    assign_templates,
    residual_limit,
)
from actdecode.decode.scores import ranking_loss
from actdecode.decode.training import ENOUGH_VALIDATION, TrainingSet, some

View = tuple[type[Filter], ...]
"""Filters that are applied in turn."""

INNER_TEMPLATES, INNER_RESIDUALS = 400, (300, 800)
MANY_VOXELS, ENOUGH_IF_MANY = 3000, 150
"""Inner folds use at most so many templates and residuals, and with many voxels they hold out fewer samples."""


@dataclass(frozen=True, eq=False)
class InnerFold:
    """One split of the training set.

    Attributes
    ----------
    valid, truth : (samples,) int
        The held-out samples' positions, and their actions' places among the templates' sorted actions.
    moments
        The templates' labels.
    paths
        One for each view. Its rows are the held-out samples, and then some of them under inductive scaling.
    residuals, share
        How many samples the noise was measured on, and the share of their videos' samples that the templates had.
    """

    valid: Array
    moments: Moments
    paths: list[MetricPath]
    truth: Array
    residuals: int
    share: float

    @classmethod
    def of(cls, training: TrainingSet, fit: Array, valid: Array, views: list[View]) -> Self:
        """Fit each view on the samples at the positions `fit`."""
        voxels = training.responses.values.shape[1]
        most = residual_limit(voxels)
        most = (
            most
            if voxels <= FEW_VOXELS
            else min(most, int(np.clip(len(training.responses) // 5, *INNER_RESIDUALS)))
        )
        moments, paths = Moments.of(training, fit, most), []
        inductive = training.group(training.responses.values[inductive_sample(valid)])
        rows = np.vstack([training.rows(valid), inductive])
        for view in views:
            seen = through(moments, view, training)
            paths.append(seen.path(reduce(lambda rows, step: step(rows), seen.filters, rows)))
        truth = np.searchsorted(np.unique(moments.action), training.action[valid])
        share = len(fit) / np.isin(training.video_codes, training.video_codes[np.r_[fit, valid]]).sum()
        labels = replace(moments, means=np.empty((0, 0)), residuals=np.empty((0, 0)))
        return cls(valid, labels, paths, truth, min(len(fit), most), float(share))

    def losses(self, products: Array, gram: Array, shrinkages: Array, gains: Array) -> Array:
        """Return the `ranking_loss` of (gains, candidates), which differ in their metric or in their shrinkage."""
        noise = shrinkages[:, None, None] * np.diag(relative_noise(self.moments.count))
        mixtures = np.linalg.solve(gram + noise, gram).astype(np.float32)
        gain, equalising = gains.T[:, :, None, None, None]
        scores = log_likelihoods(products[:, : len(self.valid)], gram, mixtures, gain, equalising)
        return ranking_loss(_best_of_each(np.moveaxis(scores, -1, 0), self.moments.action), self.truth)

    def metric(self, weights: Array, ridges: Array) -> tuple[Array, Array]:
        """Return what a `MetricPath` gives for one ridge, in a blend of the views."""
        used = np.flatnonzero(weights)
        pairs = [self.paths[view](ridges[view, None]) for view in used]
        products, gram = (
            np.average(side, axis=0, weights=weights[used]) for side in zip(*pairs, strict=True)
        )
        return products.astype(np.float32), gram.astype(np.float32)


def through(moments: Moments, view: View, training: TrainingSet) -> Moments:
    """Return moments as a view sees them."""
    for kind in view:
        moments = moments.filtered(kind, training)
    return moments


def relative_noise(count: Array) -> Array:
    """Return the noise of templates with these numbers of samples, relative to their average."""
    return (1 / count) / np.mean(1 / count)


def inner_folds(training: TrainingSet, views: list[View]) -> list[InnerFold]:
    """Return the inner folds, each fitted in every view."""
    template = assign_templates(training, np.arange(len(training.responses)))
    chosen = np.flatnonzero(np.isin(template, some(np.unique(template), INNER_TEMPLATES)))
    enough = ENOUGH_VALIDATION if training.responses.values.shape[1] <= MANY_VOXELS else ENOUGH_IF_MANY
    return [InnerFold.of(training, fit, valid, views) for fit, valid in training.inner_folds(chosen, enough)]


def _best_of_each(scores: Array, action: Array) -> Array:
    """Return each action's highest scores, (actions, ...), from its templates' (templates, ...)."""
    _, first, codes = np.unique(action, return_index=True, return_inverse=True)
    best = scores[first]
    for template in np.setdiff1d(np.arange(len(action)), first):
        np.maximum(best[codes[template]], scores[template], out=best[codes[template]])
    return best


def inductive_sample(held_out: Array) -> Array:
    """Return those of the held-out samples that are also scaled inductively. One temperature needs few."""
    return held_out[some(np.arange(len(held_out)), 80)]
