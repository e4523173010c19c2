"""Setting the template model from held-out parts of the training set.

A few inner folds tell nearby settings apart poorly, so the best one is not picked. Each setting is averaged over
its candidates, weighted by their likelihood on the held-out samples.
"""

from dataclasses import dataclass

import numpy as np

from actdecode.data import Array
from actdecode.decode.models.templates.discriminant import Discriminant, Shrinkage
from actdecode.decode.models.templates.filters import (
    ENOUGH_RESIDUALS,
    HighPass,
    PatchFilter,
    Sharpening,
    Smoothing,
    VoxelFilter,
)
from actdecode.decode.models.templates.inner import (
    InnerFold,
    View,
    inductive_sample,
    inner_folds,
    relative_noise,
)
from actdecode.decode.models.templates.whitening import (
    Moments,
    assign_templates,
    residual_limit,
)
from actdecode.decode.scores import NEW_VIDEO_FACTOR, HeldOut, fit_temperature, temperatures
from actdecode.decode.training import TrainingSet

BY_VOXEL: View = (VoxelFilter, HighPass)
SMOOTHED: View = (HighPass, Smoothing, VoxelFilter)
SHARPENED: View = (VoxelFilter, Sharpening)
BY_PATCH: View = (HighPass, PatchFilter)

RIDGES = np.geomspace(0.1, 100, 6)
USUAL_RIDGES, RIDGE_SPREAD = (1.0, 2.0, 4.0, 8.0), 2.0
"""The prior on the ridge, for 1, 2, 3 or more training subjects, and its spread in natural logs. Between subjects
the residuals also hold signal, which is not to be whitened away."""
SHRINKAGES = np.array([0.002, 0.25, 0.9, 3.0, 10.0])
GAINS = np.array([(1, 1), (0.3, 0), (0.5, 0), (0.75, 0), (1, 0)], np.float32)
"""Pairs of a `Shrinkage`'s gain and equalising. The first is correlation, and the last is plain LDA."""
GAIN_PRIOR = np.array([1.8, 1, 1, 1, 3])
"""Plain LDA is the likeliest of them beforehand: it is right wherever the model is."""
FIRST_GAINS = np.array([(1, 1), (0.7, 0)], np.float32)
"""Those under which the views are compared."""
GAIN_PER_STRENGTH = 0.85
"""A person's gain, as a share of their responses' size. The rest of that size is noise."""
FEWEST_FOR_PATCHES = 12
"""Patches learn their patterns from the templates. With fewer than these, even smoothing does better."""
GROUP = 4
"""What so many brains have in common is smooth, and they give the patches enough to learn it from."""
LEAST_WEIGHT = 0.15
"""A view with less weight than this is not worth its time."""
CHEAP = 6e9
"""Views are blended if a covariance over voxels takes fewer multiplications than this. Otherwise one is chosen."""
VOXEL_WEIGHT = 0.4
"""The least weight of `BY_VOXEL` in a blend. It assumes the least, and so carries over best to new videos."""
FEWEST_NOVEL = 100
"""The held-out samples that it takes to measure a temperature of their own for new videos."""
MOST_EVIDENCE = 150
"""The most independent samples that the held-out ones count as. They count half, since they share their runs."""
UNTUNED_VIEWS: dict[View, tuple[float, float]] = {BY_VOXEL: (0.5, 7.0), (HighPass,): (0.5, 7.0)}
UNTUNED_SHRINKAGE = Shrinkage(noise=0.02, gain=1, equalising=1)
"""With one sample of each action, the model correlates, and whitens only the strongest shared patterns."""
UNTUNED_SEPARATION, SHARPEST_UNTUNED = 2.5, 25.0
"""With nothing to hold out, the true action is expected to stand this many standard deviations above the others."""


@dataclass(frozen=True)
class Choice:
    """The model's settings. `views` gives each view's weight in the metric, and its ridge."""

    views: dict[View, tuple[float, float]]
    shrinkage: Shrinkage
    inverse_temperature: Array | None = None
    gain_per_strength: float | None = None


def assemble(moments: Moments, gram: Array, shrinkage: Shrinkage, training: TrainingSet) -> Discriminant:
    """Return the model for some templates' inner products, as yet without weights."""
    noise = shrinkage.noise * relative_noise(moments.count)
    prior = training.log_prior(np.unique(moments.action))
    weights = np.zeros((len(gram), 0))
    return Discriminant(
        weights, gram, noise, moments.video, moments.action, shrinkage=shrinkage, log_prior=prior
    )


def tune(training: TrainingSet) -> Choice:
    """Weigh the views and set their ridges; then set the shrinkage of the templates; then the temperatures."""
    samples, voxels = training.responses.values.shape
    residuals = min(samples, residual_limit(voxels))
    cheap = residuals * voxels * min(residuals, voxels) < CHEAP
    views = _views(training, residuals, cheap)
    if not (folds := inner_folds(training, views)):
        return Choice(UNTUNED_VIEWS, UNTUNED_SHRINKAGE)

    weights, ridges = _weigh_views(folds, USUAL_RIDGES[: len(training.scalers)][-1])
    if not cheap:
        weights = np.eye(len(views))[weights.argmax()]
    elif weights[0] < VOXEL_WEIGHT:
        weights = np.r_[VOXEL_WEIGHT, (1 - VOXEL_WEIGHT) * weights[1:] / weights[1:].sum()]
    metrics = [fold.metric(weights, ridges) for fold in folds]
    shrinkage = _shrinkage(folds, metrics)
    # Half of a ridge, as it were, makes up for sampling error, and so is rightly relative to the typical
    # eigenvalue, which falls as samples are added. The other half keeps signal from being whitened away.
    ridges *= np.sqrt(residuals / folds[0].residuals)
    settings = zip(views, weights.tolist(), ridges.tolist(), strict=True)
    blend = {view: (weight, ridge) for view, weight, ridge in settings if weight}
    final = shrinkage.with_less_noise(float(np.mean([fold.share for fold in folds])))
    relative = GAIN_PER_STRENGTH if len(training.scalers) > 1 else None
    return Choice(blend, final, _temperatures(folds, metrics, shrinkage, training), relative)


def untuned_temperatures(gram: Array) -> Array:
    """Guess the inverse temperatures from how far different templates' inner products scatter."""
    scatter = gram[np.triu_indices(len(gram), 1)].std() if len(gram) > 3 else 1
    return temperatures(UNTUNED_SEPARATION / max(scatter, UNTUNED_SEPARATION / SHARPEST_UNTUNED))


def held_out_loss(training: TrainingSet) -> float:
    """Return the inner folds' loss in the first view alone, to compare ways of preparing a training set."""
    folds = inner_folds(training, [BY_VOXEL])
    losses = [fold.losses(*fold.paths[0](RIDGES[1::2]), SHRINKAGES[1:2], FIRST_GAINS) for fold in folds]
    return float(np.sum(losses, axis=0).min())


def _views(training: TrainingSet, residuals: int, cheap: bool) -> list[View]:
    """Return the views that are worth trying, given the number of residuals that the whole fit will have."""
    templates = assign_templates(training, np.arange(len(training.responses))).max() + 1
    if templates < FEWEST_FOR_PATCHES:
        views = [BY_VOXEL, SHARPENED, SMOOTHED]
    elif len(training.scalers) < GROUP:
        views = [BY_VOXEL, SHARPENED, SMOOTHED, BY_PATCH]
    else:
        views = [BY_VOXEL, SHARPENED, BY_PATCH] if cheap else [BY_PATCH]
    return [
        tuple(kind for kind in view if kind is not HighPass or residuals < ENOUGH_RESIDUALS) for view in views
    ]


def _weigh_views(folds: list[InnerFold], usual: float) -> tuple[Array, Array]:
    """Return each view's weight and ridge."""
    losses = [
        np.array([fold.losses(*path(RIDGES), SHRINKAGES[1:2], FIRST_GAINS) for path in fold.paths])
        for fold in folds
    ]
    prior = np.exp(-0.5 * np.square(np.log(RIDGES / usual) / RIDGE_SPREAD))
    posterior = _likelihood(folds, losses).sum(axis=1) * prior
    ridges = np.exp(posterior @ np.log(RIDGES) / posterior.sum(axis=1))
    weights = posterior.sum(axis=1) / posterior.sum()
    weights[weights < LEAST_WEIGHT] = 0
    return weights / weights.sum(), ridges


def _shrinkage(folds: list[InnerFold], metrics: list[tuple[Array, Array]]) -> Shrinkage:
    """Return the shrinkage of the inner folds' templates, in the metrics that were chosen for them."""
    losses = [fold.losses(*metric, SHRINKAGES, GAINS) for fold, metric in zip(folds, metrics, strict=True)]
    posterior = _likelihood(folds, losses) * GAIN_PRIOR[:, None]
    noise = np.average(np.sqrt(SHRINKAGES), weights=posterior.sum(axis=0)) ** 2
    (gains, equalising), weights = GAINS.T, posterior.sum(axis=1)
    # A correlation is the same at any gain, so it has no say in the gain.
    gain = np.exp(np.average(np.log(gains), weights=weights * (1 - equalising)))
    return Shrinkage(float(noise), float(gain), float(np.average(equalising, weights=weights)))


def _likelihood(folds: list[InnerFold], losses: list[Array]) -> Array:
    """Return the candidates' relative likelihoods, from each fold's (..., temperatures) losses."""
    samples = sum(len(fold.valid) for fold in folds)
    loss = np.sum(losses, axis=0, dtype=float) * min(0.5, MOST_EVIDENCE / samples)
    return np.exp(np.maximum(loss.min() - loss, -700)).sum(axis=-1)


def _temperatures(
    folds: list[InnerFold], metrics: list[tuple[Array, Array]], shrinkage: Shrinkage, training: TrainingSet
) -> Array:
    """Return the (2, 2) inverse temperatures, by [inductive scaling, new videos]."""
    transductive, inductive, novel = [], [], []
    held_out = sum(len(fold.valid) for fold in folds)
    for fold, (products, gram) in zip(folds, metrics, strict=True):
        model = assemble(fold.moments, gram[0].astype(float), shrinkage, training)
        by_own, by_group = np.split(products[0], [len(fold.valid)])
        transductive.append((model.from_products(by_own, model.actions.tolist()), fold.truth))
        inductive.append(
            (model.from_products(by_group, model.actions.tolist()), inductive_sample(fold.truth))
        )
        if len(model.actions) < len(model.action) and held_out >= FEWEST_NOVEL:
            novel.append(_held_out_videos(fold, model, by_own, training))
    scale, factor = fit_temperature(transductive)[0], NEW_VIDEO_FACTOR
    if 4 * sum(len(truth) for _, truth in novel) >= held_out:
        factor = fit_temperature([fold for fold in novel if len(fold[1])])[0] / scale
    elif 2 * (folds[0].moments.video == "").sum() > len(folds[0].moments.video):
        factor = 1  # the held-out videos were new already
    return temperatures(scale, fit_temperature(inductive)[0], factor)


def _held_out_videos(fold: InnerFold, model: Discriminant, products: Array, training: TrainingSet) -> HeldOut:
    """Drop one template of each action that has several, and score the samples that then have none."""
    actions, first, count = np.unique(model.action, return_index=True, return_counts=True)
    keep = np.setdiff1d(np.arange(len(model.action)), first[count > 1])
    labels = zip(training.stimulus[fold.valid], training.action[fold.valid], strict=True)
    novel = ~np.isin([fold.moments.members.get(label, -1) for label in labels], keep)
    readout = training.features.readout if training.features else None
    scores = model.take(keep).from_products(products[np.ix_(novel, keep)], actions.tolist(), readout, True)
    return scores, fold.truth[novel]
