"""From a model's scores to calibrated probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from actdecode.data import Array

SPREADS = np.log([0.02, 30])
"""The least and the most that logits may spread over the actions."""
LEAST_LOGIT = -700
"""Below this, a float's exponential is zero."""
NOVEL_SHARPNESS = 0.6
"""The share of the sharpness that is left for new videos, where the training data cannot measure it."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """Scores for ways of seeing each action, such as each of its videos.

    Attributes
    ----------
    scores : (samples, ways)
    action : (ways,) int
        Each way's action, in rising order. Every action has at least one.
    """

    scores: Array
    action: Array

    @classmethod
    def direct(cls, scores: Array) -> Self:
        """Take (samples, actions) scores as they are."""
        return cls(scores, np.arange(scores.shape[1]))

    def log_probabilities(self, sharpness: float) -> Array:
        """Return (samples, actions). Actions are equally likely beforehand, however many ways they have."""
        logits = sharpness * self.scores.astype(float)
        logits -= logits.max(axis=1, keepdims=True)
        ways, weights = np.bincount(self.action), np.exp(np.maximum(logits, LEAST_LOGIT))
        if len(ways) < len(self.action):
            cells = self.action + len(ways) * np.arange(len(logits))[:, None]
            weights = np.bincount(cells.ravel(), weights.ravel()).reshape(-1, len(ways)) / ways
            logits = np.log(weights)
        return logits - np.log(weights.sum(axis=1, keepdims=True))


def fit_sharpness(trials: list[tuple[Evidence, Array]]) -> tuple[float, float]:
    """Return the sharpness that best fits held-out evidence and its true actions, and its log loss.

    As in Platt scaling, the truth is given a doubt of one in the number of samples, so that a few samples
    that are all right do not buy certainty.
    """
    from scipy.optimize import minimize_scalar

    samples = sum(len(truth) for _, truth in trials)
    doubt = 1 / (samples + 2)

    def loss(sharpness: float) -> float:
        total = 0.0
        for evidence, truth in trials:
            logs = evidence.log_probabilities(sharpness)
            total -= (1 - doubt) * logs[np.arange(len(truth)), truth].sum() + doubt * logs.mean(axis=1).sum()
        return total / samples

    spread = float(np.mean([evidence.scores.std(axis=1).mean() for evidence, _ in trials])) or 1.0
    best = minimize_scalar(lambda power: loss(np.exp(power) / spread), bounds=SPREADS, options={"xatol": 0.1})
    return float(np.exp(best.x) / spread), float(best.fun)
