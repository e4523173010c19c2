"""From a model's decision function to calibrated probabilities, by temperature scaling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from actdecode.data import Array

LOG_SPREADS = np.log([0.02, 30])
"""The least and the most that logits may spread over the actions."""
LEAST_LOGIT = -700
"""Below this, a float's exponential is zero."""
RANKING_SCALES = np.geomspace(0.3, 100, 11).tolist()
"""The sharpest are for actions that lie along a line, where neighbours differ little beside the whole spread."""
RANKING_FLOOR = 2.0
"""Times chance, and up to 0.1, this is added to each probability in `ranking_loss`: a bad miss then costs
little more than a plain one."""
NEW_VIDEO_FACTOR = 0.6
"""The share of the inverse temperature that is left for new videos, where the training set cannot measure it."""


@dataclass(frozen=True, eq=False)
class Scores:
    """A decision function, with a column for each way of seeing an action, such as each of its videos.

    Attributes
    ----------
    values : (samples, columns)
    action : (columns,) int
        Each column's action, in rising order. Every action has at least one column.
    log_prior : (actions,) or float
        How likely each action is beforehand, up to a constant.
    """

    values: Array
    action: Array
    log_prior: Array | float = 0

    @classmethod
    def direct(cls, values: Array) -> Self:
        """Take (samples, actions) scores as they are."""
        return cls(values, np.arange(values.shape[1]))

    def log_probabilities(self, inverse_temperature: float) -> Array:
        """Return the (samples, actions) log softmax, in which an action's likelihood is its columns' mean."""
        logits = inverse_temperature * self.values.astype(float)
        logits -= logits.max(axis=1, keepdims=True)
        likelihoods, columns = np.exp(np.maximum(logits, LEAST_LOGIT)), np.bincount(self.action)
        if len(columns) < len(self.action):
            cells = self.action + len(columns) * np.arange(len(logits))[:, None]
            likelihoods = np.bincount(cells.ravel(), likelihoods.ravel()).reshape(-1, len(columns)) / columns
            logits = np.log(likelihoods)
        total = (likelihoods * np.exp(self.log_prior)).sum(axis=1, keepdims=True)
        return logits + self.log_prior - np.log(total)


HeldOut = tuple[Scores, Array]
"""The scores of samples that were left out of a fit, and their (samples,) true actions as codes."""


def fit_temperature(folds: Sequence[HeldOut]) -> tuple[float, float]:
    """Return the inverse temperature with the least log loss on held-out samples, and that loss.

    As in Platt scaling, the labels are smoothed by one in the number of samples, so that a few samples that
    are all right do not buy certainty.
    """
    from scipy.optimize import minimize_scalar

    samples = sum(len(truth) for _, truth in folds)
    smoothing = 1 / (samples + 2)
    spread = float(np.mean([scores.values.std(axis=1).mean() for scores, _ in folds])) or 1.0

    def loss(log_spread: float) -> float:
        total = 0.0
        for scores, truth in folds:
            logs = scores.log_probabilities(np.exp(log_spread) / spread)
            total -= (1 - smoothing) * logs[np.arange(len(truth)), truth].sum()
            total -= smoothing * logs.mean(axis=1).sum()
        return total / samples

    best = minimize_scalar(loss, bounds=LOG_SPREADS, options={"xatol": 0.1})
    return float(np.exp(best.x) / spread), float(best.fun)


def ranking_loss(scores: Array, truth: Array) -> Array:
    """Return a summed log loss that follows accuracy closely, at each of a range of temperatures.

    Each sample's scores are standardised, and no one sample can cost much, so that outliers decide nothing.

    Parameters
    ----------
    scores : (actions, ..., samples)
    truth : (samples,) int

    Returns
    -------
    (..., temperatures)
    """
    variance, actions = scores.var(axis=0), len(scores)
    variance = ((actions - 1) * variance + 4 * variance.mean(axis=-1, keepdims=True)) / (actions + 3)
    logits = (scores - scores.max(axis=0)) / np.sqrt(variance + np.float32(1e-20))
    true = np.take_along_axis(logits, np.broadcast_to(truth, logits[:1].shape), axis=0)[0]
    losses = []
    for scale in RANKING_SCALES:
        scaled = np.maximum(scale * logits, -70)  # any less would make numbers that are slow to compute with
        probability = np.exp(scale * true) / np.exp(scaled, out=scaled).sum(axis=0)
        losses.append(-np.log(probability + min(RANKING_FLOOR / actions, 0.1)).sum(axis=-1))
    return np.stack(losses, axis=-1)


def temperatures(
    transductive: float, inductive: float | None = None, new_videos: float = NEW_VIDEO_FACTOR
) -> Array:
    """Return the (2, 2) table of inverse temperatures, by [inductive scaling, new videos]."""
    return np.outer([transductive, inductive or transductive], [1, new_videos])
