"""Uncertainty that respects both sources of sampling: which subjects, and which videos."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Predictions
from actdecode.data.metrics import Metric, find_metric
from actdecode.evaluation.timeline import codes

FEWEST_UNITS = 8
CLEAR_EFFECT = 1 / 3
"""From this share of the way from chance to a perfect score, differences between subjects count in full."""
LEVEL = 0.95
BINS = 10


@dataclass(frozen=True)
class Estimate:
    """A mean over subjects, with its 95% interval; for a difference, also its two-sided p-value."""

    mean: float
    low: float
    high: float
    p: float = float("nan")

    def __repr__(self) -> str:
        p = "" if np.isnan(self.p) else f", p={self.p:.3g}"
        return f"Estimate(mean={self.mean:.3f}, low={self.low:.3f}, high={self.high:.3f}{p})"


def interval(predictions: Predictions, measure: str = "top1") -> Estimate:
    """Return a score with its 95% interval, for a repeat of the study with new subjects and new videos.

    The standard error gives an effective number of samples for Wilson's interval, which stays within 0 and 1 and does
    not collapse at either.

    Parameters
    ----------
    measure
        The name of one of ``predictions.metrics``, or ``top1_strict`` or ``top5_strict``.

    Returns
    -------
    Estimate
        The ``mean`` over subjects, and its interval from ``low`` to ``high``.
    """
    metric, values = _measure(predictions, measure)
    if values.isna().all():
        return Estimate(np.nan, np.nan, np.nan)
    mean, error, freedom = _standard_error([predictions], values, metric)
    mean = min(max(mean, 0), 1)  # against rounding
    spread = mean * (1 - mean)
    samples = min(values.count(), spread / error**2) if min(error, spread) > 1e-9 else values.count()
    weight = t_quantile(freedom) ** 2 / samples
    centre, reach = mean + weight / 2, np.sqrt(weight * spread + weight**2 / 4)
    low, high = np.clip(np.array([centre - reach, centre + reach]) / (1 + weight), 0, 1).tolist()
    return Estimate(mean, low, high)


def compare(first: Predictions, second: Predictions, measure: str = "top1") -> Estimate:
    """Return how much better the first decoder is than the second, paired on the same test samples.

    Parameters
    ----------
    first, second
        From `evaluate` on the same responses, with the same label and protocol.
    measure
        As for `interval`.

    Returns
    -------
    Estimate
        The ``mean`` difference over subjects, its 95% interval from ``low`` to ``high``, and its two-sided ``p``.
    """
    from scipy.special import stdtr

    labels = ["subject", "stimulus", "action", "run", "fold"]
    if not first.samples[labels].equals(second.samples[labels]):
        raise InputError("A paired comparison needs two decoders on the same responses, label and protocol.")
    metric, values = _measure(first, measure)
    if (differences := values - _measure(second, measure)[1]).isna().all():
        raise InputError(f"One of these decoders has no {measure}. Without a readout, compare 'identify'.")
    mean, error, freedom = _standard_error([first, second], differences, metric)
    reach = t_quantile(freedom) * error
    p = 2 * stdtr(freedom, -abs(mean) / error) if error > 1e-9 else float(abs(mean) < 1e-9)
    return Estimate(mean, mean - reach, mean + reach, float(p))


def calibration_error(predictions: Predictions) -> float:
    """Return the mean gap between the top answer's probability and how often it is right, in ten bins."""
    outcomes = predictions.outcomes.dropna(subset="confidence")
    gaps = (outcomes["confidence"] - outcomes["top1"]).groupby(confidence_bins(outcomes)).sum()
    return float(gaps.abs().sum() / len(outcomes)) if len(outcomes) else np.nan


def confidence_bins(outcomes: pd.DataFrame) -> Array:
    """Number each outcome's tenth of ``confidence`` from 0 to 9. A certain answer is in the last.

    >>> confidence_bins(pd.DataFrame({"confidence": [0.05, 0.95, 1]}))
    array([0., 9., 9.])
    """
    return np.minimum(np.floor(outcomes["confidence"].to_numpy() * BINS), BINS - 1)


def holm(p: Array) -> Array:
    """Correct p-values for their number, by Holm's method. Missing ones stay missing, and do not count.

    >>> holm(np.array([0.01, 0.04, np.nan, 0.03]))
    array([0.03, 0.06,  nan, 0.06])
    """
    order = np.argsort(p)
    corrected = np.minimum(np.maximum.accumulate(p[order] * (np.isfinite(p).sum() - np.arange(len(p)))), 1)
    return corrected[np.argsort(order)]


def max_statistic(observed: Mapping[str, float], nulls: Mapping[str, Array]) -> dict[str, float]:
    """Correct regions' p-values by the best region under each shared relabelling (Westfall & Young 1993)."""
    scores = np.array([[observed[name], *nulls[name]] for name in nulls])
    scores = (scores - scores.mean(axis=1, keepdims=True)) / (scores.std(axis=1, keepdims=True) + 1e-12)
    return {
        name: float((scores.max(axis=0) >= z - 1e-4).mean())
        for name, z in zip(nulls, scores[:, 0], strict=True)
    }


def _measure(predictions: Predictions, measure: str) -> tuple[Metric, pd.Series]:
    name = {"top1_strict": "top1", "top5_strict": "top5"}.get(measure, measure)
    return find_metric(name, predictions.metrics), predictions.outcomes[measure]


def _standard_error(
    sources: list[Predictions], values: pd.Series, metric: Metric
) -> tuple[float, float, float]:
    """Return the mean over subjects of some values, its standard error, and the degrees of freedom of that.

    Errors are clustered two ways (Cameron, Gelbach & Miller 2011): by subject, or by fold if there is one subject,
    and by action, or by video if there are few actions. `sources` are the predictions that the values are of, or
    the two that they are the difference of.
    """
    predictions, known = sources[0], values.notna().to_numpy()
    samples, weights = predictions.samples[known], metric.weights(predictions.samples)[known]
    subject, block = codes(samples["subject"]), codes(samples["block"])
    weights = weights / np.bincount(subject, weights)[subject] / (subject.max() + 1)
    mean = float(weights @ values[known])
    errors = weights * (values[known].to_numpy() - mean)

    # A decoder that favours one action takes from the others what it gives to that, which does not move the mean.
    first, *second = (
        metric.favour(found.samples, found.log_probabilities, found.actions) for found in sources
    )
    favour = (first - sum(second))[known]
    unfavoured = errors - weights * (favour - weights @ favour)

    rows = subject if subject.any() else codes(samples["fold"])
    by_action = samples["action"].nunique() >= FEWEST_UNITS or predictions.meaning.zero_shot
    columns = codes(samples["action" if by_action else "stimulus"])
    cells = codes(rows, columns)
    within = min(max(_variance(own, cells), _variance(own, block)) for own in (errors, unfavoured))
    of_rows = max(_variance(errors, rows), within)

    levels = [weights @ found.outcomes.loc[known, [metric.name, metric.chance_name]] for found in sources]
    accuracy, chance = np.mean(levels, axis=0)
    effect, twice = 0.0, _counted_twice(accuracy)
    if subject.any():
        # Subjects can differ in an effect only as far as there is one. Near chance, their spread is sampling error.
        effect = float(np.clip((accuracy - chance) / max(1 - chance, 1e-9), 0, 1))
        of_rows = within + min(effect / CLEAR_EFFECT, 1) * (of_rows - within)
    elif len(block) >= 2 * (block.max() + 1):
        twice = 2  # the mean of a block's hits is all but linear in the decision value
    if predictions.dependence == "none":
        twice = 1

    # What folds share already shows in the spread between actions, and between subjects who have their own decoders.
    own_decoders = predictions.dependence == "within subjects" and subject.any()
    total = max(of_rows, twice * within) if own_decoders else twice * of_rows
    total += max(_variance(unfavoured, columns) - twice * within, 0)
    freedom = 1 / (effect / max(subject.max(), 1) + (1 - effect) / max(cells.max(), block.max(), 1))
    return mean, total**0.5, freedom


def _variance(errors: Array, cluster: Array) -> float:
    """Return the variance of the sum of some (samples,) errors, if only those of one cluster go together."""
    totals = np.bincount(cluster, errors)
    return float(totals @ totals * len(totals) / max(len(totals) - 1, 1))


def _counted_twice(accuracy: float) -> float:
    """Return how much larger the variance of an accuracy is because each test sample also trains other folds.

    That doubles the part of a hit's variance that is linear in the decision value. For a normal decision value, this
    part is the squared point-biserial correlation: at most 2 / pi, at an accuracy of one half.
    """
    from scipy.special import ndtri

    share = np.clip(accuracy, 0.01, 0.99)
    density = np.exp(-(ndtri(share) ** 2) / 2) / np.sqrt(2 * np.pi)
    return float(1 + density**2 / (share * (1 - share)))


def t_quantile(freedom: float) -> float:
    """Return how many standard errors a 95% interval reaches to either side, at some degrees of freedom."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + LEVEL) / 2))
