"""Choosing the template model's settings by log loss on held-out parts of the training set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from actdecode.data import Array, Readout
from actdecode.decode.models.templates.discriminant import Discriminant
from actdecode.decode.models.templates.filters import PatchFilter, VoxelFilter
from actdecode.decode.models.templates.whitening import Moments, Whitened
from actdecode.decode.scores import NEW_VIDEO_FACTOR, HeldOut, fit_temperature, temperatures
from actdecode.decode.training import TrainingSet

FILTERS = (VoxelFilter, PatchFilter)
SHRINKAGES = (0.1, 0.7, 3.0)
"""The first of each is used where the training data cannot be split."""
RIDGES = (0.5, 1.5, 4.0, 12.0)
"""Where the search starts, for 1, 2, 3 or more training subjects. Between subjects the residuals also hold
signal, which is not to be whitened away."""
RIDGE_STEP, MOST_STEPS = 3.5, 4
UNTUNED_INVERSE_TEMPERATURE = 4.0


@dataclass(frozen=True)
class Choice:
    """The spatial filter, the shrinkage of the covariance (`ridge`) and of the templates, and the temperature."""

    filter: type[PatchFilter | VoxelFilter]
    ridge: float
    shrinkage: float
    inverse_temperature: Array


@dataclass(frozen=True, eq=False)
class _Fold:
    """An inner fold, seen through one filter."""

    training: TrainingSet
    valid: Array
    moments: Moments
    filter: PatchFilter | VoxelFilter

    @cached_property
    def scaled(self) -> Array:
        return self.filter(self.training.rows(self.valid))

    def inductive(self) -> Array:
        return self.filter(self.training.group(self.training.responses.values[self.valid]))

    def held_out(self, model: Discriminant, products: Array) -> HeldOut:
        truth = np.searchsorted(model.actions, self.training.action[self.valid])
        return model.from_products(products, model.actions.tolist()), truth

    def held_out_videos(self, model: Discriminant, products: Array, readout: Readout | None) -> HeldOut:
        """Drop one template of each action that has several, and score the samples that then have none."""
        actions, first, count = np.unique(model.action, return_index=True, return_counts=True)
        keep = np.setdiff1d(np.arange(len(model.action)), first[count > 1])
        labels = zip(self.training.stimulus[self.valid], self.training.action[self.valid], strict=True)
        novel = ~np.isin([self.moments.members.get(label, -1) for label in labels], keep)
        scores = model.take(keep).from_products(
            products[np.ix_(novel, keep)], actions.tolist(), readout, True
        )
        return scores, np.searchsorted(actions, self.training.action[self.valid][novel])


@dataclass(frozen=True, eq=False)
class _Candidate:
    """Some settings, with the inner folds' templates and how well they did."""

    folds: list[_Fold]
    ridge: float
    shrinkage: float
    whitened: list[Whitened]
    inverse_temperature: float
    loss: float


def tune(training: TrainingSet) -> Choice:
    """Return the settings with the least inner log loss, found one setting at a time."""
    space, start = training.responses.space, RIDGES[: len(training.scalers)][-1]
    splits = [(Moments.of(training, fit), valid) for fit, valid in training.inner_folds()]
    if not splits:
        return Choice(FILTERS[0], start, SHRINKAGES[0], temperatures(UNTUNED_INVERSE_TEMPERATURE))

    views = (
        [_Fold(training, valid, *raw.filtered(kind, space)) for raw, valid in splits] for kind in FILTERS
    )
    candidates = (candidate for folds in views for candidate in _try(folds, start, SHRINKAGES))
    best = min(candidates, key=lambda candidate: candidate.loss)
    for step in (1 / RIDGE_STEP, RIDGE_STEP):
        for _ in range(MOST_STEPS if best.ridge == start else 0):
            (candidate,) = _try(best.folds, best.ridge * step, (best.shrinkage,))
            if candidate.loss >= best.loss:
                break
            best = candidate
    return Choice(type(best.folds[0].filter), best.ridge, best.shrinkage, _temperatures(best, training))


def _try(folds: list[_Fold], ridge: float, shrinkages: tuple[float, ...]) -> list[_Candidate]:
    whitened = [fold.moments.whiten(ridge) for fold in folds]
    products = [templates.products(fold.scaled) for fold, templates in zip(folds, whitened, strict=True)]
    candidates = []
    for shrinkage in shrinkages:
        models = [templates.discriminant(shrinkage) for templates in whitened]
        held_out = list(map(_Fold.held_out, folds, models, products))
        candidates.append(_Candidate(folds, ridge, shrinkage, whitened, *fit_temperature(held_out)))
    return candidates


def _temperatures(best: _Candidate, training: TrainingSet) -> Array:
    """Return the (2, 2) inverse temperatures, by [inductive scaling, new videos]."""
    readout = training.features.readout if training.features else None
    inductive, novel = [], []
    for fold, templates in zip(best.folds, best.whitened, strict=True):
        model = templates.discriminant(best.shrinkage)
        by_group, by_own = np.split(templates.products(np.r_[fold.inductive(), fold.scaled]), 2)
        inductive.append(fold.held_out(model, by_group))
        novel.append(fold.held_out_videos(model, by_own, readout))
    factor = NEW_VIDEO_FACTOR
    if 4 * sum(len(truth) for _, truth in novel) >= sum(len(fold.valid) for fold in best.folds):
        factor = fit_temperature([fold for fold in novel if len(fold[1])])[0] / best.inverse_temperature
    return temperatures(best.inverse_temperature, fit_temperature(inductive)[0], factor)
