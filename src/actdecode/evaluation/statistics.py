"""Uncertainty that respects both sources of sampling: which subjects, and which videos."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Predictions
from actdecode.store.digest import seeded

RESAMPLES = 2000
FEWEST_UNITS = 8
LEVEL = 0.95
BINS = 10


@dataclass(frozen=True)
class Estimate:
    """A mean over subjects, with its 95% interval; for a difference, also its two-sided p-value."""

    mean: float
    low: float
    high: float
    p: float = float("nan")


def interval(predictions: Predictions, measure: str = "top1") -> Estimate:
    """Return an accuracy with its interval for new subjects and new videos.

    The bootstrap's standard error gives an effective number of samples for Wilson's interval, which stays
    within 0 and 1 and does not collapse at either.
    """
    outcomes = predictions.outcomes
    if outcomes[measure].isna().all():
        return Estimate(np.nan, np.nan, np.nan)
    mean, error, freedom = _bootstrap(predictions, outcomes[measure])
    samples = min(len(outcomes), mean * (1 - mean) / error**2) if error > 1e-9 else len(outcomes)
    weight = _quantile(freedom) ** 2 / samples
    centre, reach = mean + weight / 2, np.sqrt(weight * mean * (1 - mean) + weight**2 / 4)
    return Estimate(mean, max((centre - reach) / (1 + weight), 0), min((centre + reach) / (1 + weight), 1))


def compare(first: Predictions, second: Predictions, measure: str = "top1") -> Estimate:
    """Return how much better the first decoder is than the second, paired on the same test samples."""
    from scipy.special import stdtr

    labels = ["subject", "stimulus", "run", "fold"]
    if not first.samples[labels].equals(second.samples[labels]):
        raise InputError("A paired comparison needs two decoders on the same responses and protocol.")
    if (first.outcomes[measure] - second.outcomes[measure]).isna().all():
        raise InputError(f"One of these decoders has no {measure}. Without a readout, compare 'identify'.")
    mean, error, freedom = _bootstrap(first, first.outcomes[measure] - second.outcomes[measure])
    reach = _quantile(freedom) * error
    p = 2 * stdtr(freedom, -abs(mean) / error) if error > 1e-9 else float(abs(mean) < 1e-9)
    return Estimate(mean, mean - reach, mean + reach, float(p))


def p_bound(predictions: Predictions) -> float:
    """Return a conservative p-value for beating chance, which needs no refitting.

    Each fold's shuffle test is exact, but the folds share training data. Twice their median is a valid
    p-value however they depend on each other (Rüger 1978).
    """
    values = predictions.samples.groupby(["fold", "subject"])["shuffle_p"].first().dropna()
    return float(min(2 * np.quantile(values, 0.5, method="inverted_cdf"), 1)) if len(values) else np.nan


def calibration_error(predictions: Predictions) -> float:
    """Return the mean gap between the top answer's probability and how often it is right, in ten bins."""
    outcomes = predictions.outcomes.dropna(subset="confidence")
    gaps = (outcomes["confidence"] - outcomes["top1"]).groupby(np.floor(outcomes["confidence"] * BINS)).sum()
    return float(gaps.abs().sum() / len(outcomes)) if len(outcomes) else np.nan


def holm(p: Array) -> Array:
    """Correct p-values for their number, by Holm's method.

    >>> holm(np.array([0.01, 0.04, 0.03]))
    array([0.03, 0.06, 0.06])
    """
    order = np.argsort(p)
    corrected = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return corrected[np.argsort(order)]


def max_statistic(observed: Mapping[str, float], nulls: Mapping[str, Array]) -> dict[str, float]:
    """Correct regions' p-values by the best region under each shared relabelling (Westfall & Young 1993)."""
    scores = np.array([[observed[name], *nulls[name]] for name in nulls])
    scores = (scores - scores.mean(axis=1, keepdims=True)) / (scores.std(axis=1, keepdims=True) + 1e-12)
    return {
        name: float((scores.max(axis=0) >= z - 1e-9).mean())
        for name, z in zip(nulls, scores[:, 0], strict=True)
    }


def _bootstrap(predictions: Predictions, values: pd.Series) -> tuple[float, float, int]:
    """Return the mean over subjects, its standard error and degrees of freedom, resampling both ways.

    An action's videos succeed or fail together, so they are resampled together, if there are enough actions.
    """
    samples = predictions.samples
    for labels in (["action"], ["stimulus"], ["stimulus", "run"]):
        unit = samples.groupby(labels).ngroup()
        if unit.max() + 1 >= FEWEST_UNITS or predictions.protocol == "new-action":
            break
    cells = values.groupby([samples["subject"], unit])
    total, count = (table.unstack(fill_value=0).to_numpy(float) for table in (cells.sum(), cells.count()))
    rng = seeded("bootstrap")
    people, units = (rng.multinomial(n, np.full(n, 1 / n), RESAMPLES) for n in total.shape)
    seen = units @ count.T
    people = people * (seen > 0)
    means = (people * (units @ total.T) / np.maximum(seen, 1)).sum(axis=1) / np.maximum(people.sum(axis=1), 1)
    levels = min((n for n in total.shape if n > 1), default=2)
    mean = float(np.mean(total.sum(axis=1) / np.maximum(count.sum(axis=1), 1)))
    return mean, float(means.std()), levels - 1


def _quantile(freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + LEVEL) / 2))
