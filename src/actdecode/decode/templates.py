"""The default model: denoised, noise-whitened templates, tuned on held-out training subjects."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from actdecode.data import Array, Readout
from actdecode.decode.bank import Bank
from actdecode.decode.evidence import NOVEL_SHARPNESS, Evidence, fit_sharpness
from actdecode.decode.filters import PatchFilter, VoxelFilter
from actdecode.decode.training import Training
from actdecode.decode.whitening import Estimate, Whitened
from actdecode.store.settings import Settings

FILTERS = (VoxelFilter, PatchFilter)
DOUBTS = (0.1, 0.7, 3.0)
"""The first of each is used where the training data cannot be split."""
RIDGES = (0.5, 1.5, 4.0, 12.0)
"""Where the search starts, for 1, 2, 3 or more training subjects. Between subjects the residuals also hold
signal, which is not to be whitened away."""
RIDGE_STEP, MOST_STEPS = 3.5, 4

UNTUNED_SHARPNESS = 4.0


class Templates(Settings):
    """Compares a response with each video's template, in the metric of the noise. There is nothing to set."""

    kind: Literal["templates"] = "templates"
    """Selects this model."""

    def fit(self, training: Training) -> Bank:
        """Choose the filter, the shrinkage and the sharpness on inner folds, then fit on all the samples."""
        kind, ridge, doubt, sharpness = _tune(training)
        everything = Estimate.of(training, np.arange(len(training.responses)))
        estimate, fitted = everything.filtered(kind, training.responses.space)
        whitened = estimate.whiten(ridge)
        weights, layers = (
            np.ascontiguousarray(fitted.transposed(whitened.weights())),
            _unit_features(training, estimate),
        )
        return replace(whitened.bank(doubt), weights=weights, layers=layers, sharpness=sharpness)


@dataclass(frozen=True, eq=False)
class _Fold:
    """An inner fold, seen through one filter."""

    training: Training
    valid: Array
    estimate: Estimate
    filter: PatchFilter | VoxelFilter

    @cached_property
    def scaled(self) -> Array:
        return self.filter(self.training.rows(self.valid))

    def strict(self) -> Array:
        return self.filter(self.training.group(self.training.responses.values[self.valid]))

    def trial(self, bank: Bank, products: Array) -> tuple[Evidence, Array]:
        actions = np.unique(bank.action)
        truth = np.searchsorted(actions, self.training.action[self.valid])
        return bank.weigh(products, actions.tolist(), None, novel=False), truth

    def novel_trial(self, bank: Bank, products: Array, readout: Readout | None) -> tuple[Evidence, Array]:
        """Drop one template of each action that has several, and score the samples that then have none."""
        actions, first, count = np.unique(bank.action, return_index=True, return_counts=True)
        keep = np.setdiff1d(np.arange(len(bank.action)), first[count > 1])
        units = [self.estimate.members.get(stimulus, -1) for stimulus in self.training.stimulus[self.valid]]
        novel = ~np.isin(units, keep)
        rest = Bank(
            bank.weights[keep],
            bank.gram[np.ix_(keep, keep)],
            bank.noise[keep],
            bank.video[keep],
            bank.action[keep],
        )
        truth = np.searchsorted(actions, self.training.action[self.valid][novel])
        return rest.weigh(products[np.ix_(novel, keep)], actions.tolist(), readout, novel=True), truth


@dataclass(frozen=True, eq=False)
class _Candidate:
    """Some settings, with the inner folds' templates and how well they did."""

    folds: list[_Fold]
    ridge: float
    doubt: float
    whitened: list[Whitened]
    sharpness: float
    loss: float


def _tune(training: Training) -> tuple[type[PatchFilter | VoxelFilter], float, float, Array]:
    """Return the filter, ridge, doubt and sharpness with the least inner log loss, one setting at a time."""
    space, start = training.responses.space, RIDGES[: len(training.scalers)][-1]
    splits = [(Estimate.of(training, fit), valid) for fit, valid in training.inner_folds()]
    if not splits:
        return FILTERS[0], start, DOUBTS[0], UNTUNED_SHARPNESS * np.array([[1, NOVEL_SHARPNESS]] * 2)

    views = (
        [_Fold(training, valid, *raw.filtered(kind, space)) for raw, valid in splits] for kind in FILTERS
    )
    best = min(
        (c for folds in views for c in _try(folds, start, DOUBTS)), key=lambda candidate: candidate.loss
    )
    for step in (1 / RIDGE_STEP, RIDGE_STEP):
        for _ in range(MOST_STEPS if best.ridge == start else 0):
            (candidate,) = _try(best.folds, best.ridge * step, (best.doubt,))
            if candidate.loss >= best.loss:
                break
            best = candidate
    return type(best.folds[0].filter), best.ridge, best.doubt, _sharpness(best, training)


def _try(folds: list[_Fold], ridge: float, doubts: tuple[float, ...]) -> list[_Candidate]:
    whitened = [fold.estimate.whiten(ridge) for fold in folds]
    products = [templates.products(fold.scaled) for fold, templates in zip(folds, whitened, strict=True)]
    candidates = []
    for doubt in doubts:
        trials = list(map(_Fold.trial, folds, [templates.bank(doubt) for templates in whitened], products))
        candidates.append(_Candidate(folds, ridge, doubt, whitened, *fit_sharpness(trials)))
    return candidates


def _sharpness(best: _Candidate, training: Training) -> Array:
    """Return the (2, 2) sharpness, by [strict scaling, new videos]."""
    readout = training.features.readout if training.features else None
    trials, novel = [], []
    for fold, templates in zip(best.folds, best.whitened, strict=True):
        bank = templates.bank(best.doubt)
        strict, scaled = np.split(templates.products(np.r_[fold.strict(), fold.scaled]), 2)
        trials.append(fold.trial(bank, strict))
        novel.append(fold.novel_trial(bank, scaled, readout))
    enough = sum(len(truth) for _, truth in novel) * 4 >= sum(len(fold.valid) for fold in best.folds)
    share = fit_sharpness([t for t in novel if len(t[1])])[0] / best.sharpness if enough else NOVEL_SHARPNESS
    return np.outer([best.sharpness, fit_sharpness(trials)[0]], [1, share])


def _unit_features(training: Training, estimate: Estimate) -> dict[str, Array]:
    """Return each layer's (units, features) means over the videos of each unit."""
    if training.features is None:
        return {}
    member = np.arange(len(estimate.count))[:, None] == np.array(list(estimate.members.values()))
    average = (member / member.sum(axis=1, keepdims=True)).astype(np.float32)
    layers = training.features.take(list(estimate.members)).layers
    return {name: average @ layers[name] for name in sorted(layers)}
