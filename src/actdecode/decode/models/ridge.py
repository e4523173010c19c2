"""Ridge regression over samples or inputs, whichever are fewer, with its penalty tuned on held-out blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
from pydantic import PositiveFloat

from actdecode.data import Array
from actdecode.decode.models.base import Model, Table
from actdecode.decode.models.regression import REGRESSORS, Layers, Regression
from actdecode.decode.models.ridge_primal import primal_path
from actdecode.decode.preprocessing.gram import centre
from actdecode.decode.scores import Scores, fit_temperature
from actdecode.decode.training import TrainingSet, scored_count

PENALTIES = np.logspace(-2, 2, 7)
"""As multiples of the samples' mean squared length."""
TALL = 1.5
"""With this many times more samples than inputs, the regression is solved over the inputs."""
MOST_SCORES = 1 << 21


@dataclass
class Ridge(Model):
    """Linear regression with an intercept and a penalty on the squared weights."""

    kind = "ridge"
    supports = REGRESSORS | {"refits"}

    alpha: PositiveFloat | None = None
    """The penalty. By default it is tuned by leaving out each training subject (or run) in turn."""

    def train(self, training: TrainingSet) -> Regression:
        """Fit the regression, and its inverse temperature on the predictions for held-out blocks."""
        which = training.scored
        layers, held_out = fit_ridge(
            training.rows(which), training.targets(), training.blocks[which], self.alpha
        )
        if training.target:
            return Regression.of(layers, training.classes, training.target)
        scale, _ = fit_temperature([(Scores.direct(held_out), training.codes)])
        return Regression.of(layers, training.classes, None, scale)

    def refits(self, training: TrainingSet, tests: Array, labellings: Iterable[Array]) -> Iterator[Array]:
        """Yield the (tests, codes) scores for each labelling. The work that needs no labels is done once."""
        inputs, blocks = training.rows(training.scored), training.blocks[training.scored]
        if len(inputs) > TALL * inputs.shape[1]:
            return _primal_refits(inputs, blocks, self.alpha, tests, iter(labellings))
        mean, gram = centre(inputs, blocks)
        kernel = np.c_[(tests - mean) @ inputs.T, np.ones(len(tests), np.float32)]
        return RidgePath.of(gram, blocks, self.alpha).classify(kernel, labellings)

    def memory(self, samples: pd.DataFrame, inputs: int, tests: int, mixup: bool) -> float:
        """The scaled samples, and a few matrices over pairs of them, or of inputs, for each penalty."""
        count = scored_count(samples)
        if count > TALL * inputs:
            blocks = min(samples["subject"].nunique() * samples["run"].nunique(), 2 * count // inputs)
            return (
                16 * count * inputs + (4 * blocks + 40) * inputs**2 + 80 * count * samples["action"].nunique()
            )
        return 4 * count * inputs + (52 if self.alpha else 110) * count**2

    @staticmethod
    def describe(settings: Table, target: str) -> str:
        """Return the model's sentence for a methods section."""
        penalty = settings.get("alpha", "tuned on held-out parts of the training data")
        return f"Ridge regression (penalty {penalty}) predicted {target}."


def fit_ridge(
    inputs: Array, targets: Array, blocks: Array, alpha: float | None = None
) -> tuple[Layers, Array]:
    """Fit a ridge regression.

    Parameters
    ----------
    inputs : (samples, inputs) float32
        Work space: they are centred in place, so that no second copy of them is held.
    targets : (samples, outputs)
    blocks : (samples,) int
        Codes of what is held out whole. With one block, samples are held out one at a time.
    alpha
        The penalty. By default, the one of `PENALTIES` with the least held-out squared error.

    Returns
    -------
    The regression, and the (samples, outputs) predictions made without each sample's block.
    """
    if len(inputs) > TALL * inputs.shape[1]:
        mean, penalties = _centre_inputs(inputs, alpha)
        weights, predictions = primal_path(inputs, targets, blocks, penalties)
        best = np.square(predictions - targets).sum(axis=(1, 2)).argmin()
        weight, intercept = weights[best, :-1], weights[best, -1]
        return Layers((weight,), (intercept - mean @ weight,)), predictions[best]
    mean, gram = centre(inputs, blocks)
    dual, intercept, held_out = RidgePath.of(gram, blocks, alpha).solve(targets)
    weight = inputs.T @ dual
    return Layers((weight,), (intercept - mean @ weight,)), held_out


def _penalties(power: float, alpha: float | None) -> Array:
    """Return the penalties to try, for samples of some mean squared length."""
    return PENALTIES * (power or 1) if alpha is None else np.array([max(alpha, 1e-6 * (power or 1))])


def _centre_inputs(inputs: Array, alpha: float | None) -> tuple[Array, Array]:
    """Centre inputs in place. Return their mean, and the penalties to try."""
    mean = inputs.mean(axis=0, dtype=float).astype(np.float32)
    inputs -= mean
    return mean, _penalties(float(np.einsum("sv,sv->s", inputs, inputs).mean()), alpha)


def _primal_refits(
    inputs: Array, blocks: Array, alpha: float | None, tests: Array, labellings: Iterator[Array]
) -> Iterator[Array]:
    """Yield the tests' scores for each labelling. Several are fitted at once, as one regression's outputs."""
    mean, penalties = _centre_inputs(inputs, alpha)
    tests = np.c_[tests - mean, np.ones(len(tests), np.float32)]
    for first in labellings:
        batch = [first, *islice(labellings, MOST_SCORES // (len(first) * (first.max() + 1)))]
        codes = np.max(batch) + 1
        targets = np.eye(codes, dtype=np.float32)[np.transpose(batch)].reshape(len(first), -1)
        weights, held_out = primal_path(inputs, targets, blocks, penalties)
        errors = np.square(held_out - targets).sum(axis=1).reshape(len(penalties), -1, codes).sum(axis=2)
        for number, best in enumerate(errors.argmin(axis=0)):
            yield tests @ weights[best, :, number * codes : (number + 1) * codes]


@dataclass(frozen=True, eq=False)
class RidgePath:
    """All of ridge regression over samples that needs no targets, so that new labels cost only a few products.

    Attributes
    ----------
    duals : (penalties, samples + 1, samples)
        Maps from targets to the dual coefficients and, in the last row, the intercept.
    errors : (penalties, samples, samples)
        Maps from targets to each block's errors when it is left out of the fit.
    """

    duals: Array
    errors: Array

    @classmethod
    def of(cls, kernel: Array, blocks: Array, alpha: float | None) -> Self:
        """Prepare a (samples, samples) kernel. With one block, samples are left out one at a time."""
        from scipy.linalg import lapack

        n, power = len(kernel), float(np.trace(kernel)) / len(kernel) or 1.0
        penalties = _penalties(power, alpha)
        groups = [np.flatnonzero(blocks == block) for block in np.unique(blocks)] if blocks.any() else []
        duals = np.empty((len(penalties), n + 1, n), np.float32)
        errors = np.empty((len(penalties), n, n), np.float32)
        for dual, error, penalty in zip(duals, errors, penalties, strict=True):
            # A constant in the kernel changes nothing once the intercept is free, and keeps it well conditioned.
            shrunk = kernel + power / n
            shrunk.flat[:: n + 1] += penalty
            factor, _ = lapack.dpotrf(shrunk.T, lower=1, overwrite_a=1)
            lower, _ = lapack.dpotri(factor, lower=1, overwrite_c=1)
            inverse = lower + np.tril(lower, -1).T
            total = inverse.sum(axis=0)
            dual[-1] = total / total.sum()
            dual[:-1] = inverse - np.outer(total, total / total.sum())
            if not groups:
                error[:] = dual[:-1] / np.diag(dual)[:, None]
            for rows in groups:
                error[rows] = np.linalg.inv(dual[np.ix_(rows, rows)]) @ dual[rows]
        return cls(duals, errors)

    def solve(self, targets: Array) -> tuple[Array, Array, Array]:
        """Return the dual coefficients, intercept and held-out predictions at the best penalty."""
        errors = (self.errors.reshape(-1, len(targets)) @ targets).reshape(-1, *targets.shape)
        best = np.einsum("pso,pso->p", errors, errors).argmin()
        solution = self.duals[best] @ targets
        return solution[:-1], solution[-1], targets - errors[best]

    def classify(self, kernel: Array, labellings: Iterable[Array]) -> Iterator[Array]:
        """Yield `solve`'s scores for a (tests, samples + 1) kernel, for the one-hot targets of each labelling.

        Their squared error is a sum over the pairs of samples that share a label, which are few.
        """
        scorers = kernel @ self.duals
        pairs = np.stack([(error.T @ error).ravel() for error in self.errors], axis=1)
        for labels in labellings:
            codes = labels.astype(np.min_scalar_type(labels.max()))
            errors = pairs.take(np.flatnonzero(codes[:, None] == codes), axis=0)
            best = (np.ones(len(errors)) @ errors).argmin()
            yield scorers[best] @ np.eye(labels.max() + 1, dtype=np.float32)[labels]
