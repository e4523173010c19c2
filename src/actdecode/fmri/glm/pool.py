"""Joining the betas of several runs, and damping what the design can hardly measure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from actdecode.data import Array


class Estimate(NamedTuple):
    """Betas, and how well their design measures them.

    Attributes
    ----------
    betas : (conditions, voxels)
    covariance : (conditions, conditions)
        The covariance of least-squares betas under white noise of variance 1.
    alone : (conditions,)
        The variance that each would have if it were the only regressor beside the mean.
    """

    betas: Array
    covariance: Array
    alone: Array

    def part(self, rows: Array) -> "Estimate":
        """Keep some conditions. The others count as nuisance."""
        return Estimate(self.betas[rows], self.covariance[np.ix_(rows, rows)], self.alone[rows])

    @property
    def inflation(self) -> Array:
        """(conditions,) how many times the other regressors multiply the variance of each beta."""
        return self.covariance.diagonal() / self.alone

    @property
    def efficiency(self) -> float:
        """One over the mean variance of the difference between two betas, or of the beta if there is one."""
        count, total = len(self.alone), self.covariance.trace()
        return float(1 / total if count == 1 else (count - 1) / 2 / (total - self.covariance.sum() / count))


def pool(estimates: Sequence[Estimate], targets: Sequence[Array], max_inflation: float) -> Estimate:
    """Return the betas of one GLM over several runs, or over one.

    Weighting by each run's precision matrix lets one run's order of events make up for another's; a plain
    mean would inherit the noise of the worst. No weight depends on the data.

    Parameters
    ----------
    estimates
        One for each run.
    targets
        For each run, the (conditions,) rows of the result that its betas belong to.
    max_inflation
        Contrasts whose variance is inflated more than this many times are damped.
    """
    size = 1 + max(target.max() for target in targets)
    precision, best, groups = np.zeros((size, size)), np.zeros(size), np.arange(size)
    evidence = np.zeros((size, estimates[0].betas.shape[1]), np.float32)
    for (betas, covariance, alone), target in zip(estimates, targets, strict=True):
        weights = np.linalg.inv(covariance)
        precision[np.ix_(target, target)] += weights
        best[target] += 1 / alone
        evidence[target] += weights.astype(np.float32) @ betas
        groups[np.isin(groups, groups[target])] = groups[target[0]]
    # Conditions that no chain of runs links, such as two sets of videos, must not touch each other.
    for rows in (np.flatnonzero(groups == group) for group in np.unique(groups)):
        inverse = _damped_inverse(precision[np.ix_(rows, rows)], best[rows], max_inflation)
        evidence[rows] = inverse.astype(np.float32) @ evidence[rows]
    return Estimate(evidence, np.linalg.inv(precision), 1 / best)


def _damped_inverse(precision: Array, best: Array, max_inflation: float) -> Array:
    """Invert a precision matrix, with a limit on the gain of any contrast between the conditions.

    When each video is shown once, with no gaps, a slow change over the trials looks just like scanner drift.
    Least squares then amplifies noise a thousandfold. Such contrasts are drawn towards zero, and so the betas
    towards their mean. All other contrasts, and the mean itself, are left as least squares has them.
    """
    common = precision.sum(axis=1)
    without_mean = np.eye(len(common)) - np.outer(common, np.ones(len(common))) / common.sum()
    scale = 1 / np.sqrt(best)
    sizes, contrasts = np.linalg.eigh(scale[:, None] * (without_mean @ precision) * scale)
    contrasts = without_mean.T @ (scale[:, None] * contrasts)
    return contrasts / np.maximum(sizes, 1 / max_inflation) @ contrasts.T + 1 / common.sum()
