"""Testing against chance without refitting: the test labels are shuffled against fixed answers.

Where no tested sample is ever learnt from, that is an exact permutation test. In cross-validation it is too liberal,
because each pair of samples counts twice: once as training and test, and once the other way round. For scores that are
linear in the training labels, this at most doubles the variance of their sum (by the Cauchy-Schwarz inequality). So
that sum is compared with shuffles whose variance is doubled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma
from typing import Self

import numpy as np

from actdecode.data import Array, Responses
from actdecode.data.findings import ALPHA
from actdecode.evaluation.folds import Fold
from actdecode.evaluation.nulls import FEW, Null
from actdecode.evaluation.timeline import codes
from actdecode.store.digest import seeded

SHUFFLES, AT_ONCE, MOST_VALUES = 9999, 1111, 1 << 21
ENOUGH = 200
"""Shuffling stops once this many have done as well as the truth."""
MANY_UNITS, FAR = 200, 8
"""A sum over this many units is near normal. If the truth lies this many standard deviations out, no further shuffle
would reach it, and none is drawn."""


@dataclass(frozen=True, eq=False)
class Shuffler:
    """One null, on the tested samples in the order of their folds.

    Attributes
    ----------
    unit : (tested,)
    weight : (tested,)
        Gives every subject the same say.
    stratum, label : (units,)
        Each unit's stratum, in rising order, and the code of its true label.
    dependent
        Whether some tested samples are learnt from in other folds.
    symmetric
        Whether renaming the actions alike everywhere would change nothing.
    rotates
        Whether each stratum's labels are rotated rather than shuffled. Its units are then in order of time.
    """

    unit: Array
    weight: Array
    stratum: Array
    label: Array
    dependent: bool
    symmetric: bool
    rotates: bool

    @classmethod
    def of(cls, null: Null, responses: Responses, folds: Sequence[Fold]) -> Self:
        """Keep the tested part of a null. Labels are numbered in their order among the tested samples."""
        tested, learnt = np.concatenate([fold.test for fold in folds]), np.zeros(len(responses), bool)
        for fold in folds:
            learnt[fold.train] = learnt[fold.calibration] = True
        unit, stratum, first = null.numbered(tested)
        subject, label = (codes(responses.label(name)[tested]) for name in ("subject", "action"))
        dependent = bool(learnt[tested].any())
        symmetric = bool(learnt[tested].all()) and not folds[0].zero_shot
        weight = 1 / np.bincount(subject)[subject]
        return cls(unit, weight, stratum, label[first], dependent, symmetric, null.rotates)

    @property
    def few(self) -> bool:
        """Whether there are so few units that doubling the variance costs much power."""
        return len(self.stratum) - (self.stratum[-1] + 1) < FEW

    @cached_property
    def smallest_p(self) -> float:
        """One over the number of relabellings that can be told apart."""
        if self.rotates:
            return float(np.exp(-np.log(np.bincount(self.stratum)).sum()))
        counts = np.zeros((self.stratum[-1] + 1, self.label.max() + 1), int)
        np.add.at(counts, (self.stratum, self.label), 1)
        ways = _log_factorials(counts.sum(axis=1)) - _log_factorials(counts[counts > 1])
        if self.symmetric:  # actions with the same counts in every stratum can trade names unnoticed
            ways -= _log_factorials(np.unique(counts, axis=1, return_counts=True)[1])
        return float(np.exp(-max(ways, 0)))

    def p(self, values: Sequence[Array]) -> tuple[Array, Array]:
        """Test whether the sum of each of some (tested, labels) tables is higher at the true labels than at shuffled.

        Each label's mean in each stratum is taken out first, so that favouring common actions gains nothing.

        Returns
        -------
        plain : (tables,)
            The p-values as if the folds were independent.
        doubled : (tables,)
            The p-values with the shuffles' variance doubled, if the folds are dependent.
        """
        tables = np.array([self._by_unit(table) for table in values])
        units = np.arange(len(self.label))
        observed = tables[:, units, self.label].sum(axis=1)
        slack = 1e-9 * np.abs(tables).sum(axis=(1, 2)) / tables.shape[2] + 1e-12
        targets = np.array([observed, observed / 2**0.5 if self.dependent else observed]) - slack

        rng, as_good, done = seeded("shuffles"), np.zeros(targets.shape), 0
        while done < SHUFFLES and as_good.min() < ENOUGH:
            count = min(AT_ONCE, SHUFFLES - done, max(MOST_VALUES // len(units), 1))
            totals = tables[:, units, self.label[self._draw(rng, count)]].sum(axis=2)
            as_good += (totals >= targets[..., None]).sum(axis=2)
            done += count
            if len(units) >= MANY_UNITS and (targets > FAR * totals.std(axis=1)).all() and not as_good.any():
                done = SHUFFLES
        plain, doubled = (1 + as_good) / (1 + done)
        return plain, np.maximum(np.maximum(plain, doubled), self.smallest_p)

    def _draw(self, rng: np.random.Generator, count: int) -> Array:
        """Return (count, units): the unit whose label each unit takes."""
        if not self.rotates:
            return np.argsort(self.stratum + rng.random((count, len(self.stratum))), axis=1)
        sizes = np.bincount(self.stratum)
        start, size = (np.cumsum(sizes) - sizes)[self.stratum], sizes[self.stratum]
        turns = rng.integers(sizes, size=(count, len(sizes)))[:, self.stratum]
        return start + (np.arange(len(start)) - start + turns) % size

    def _by_unit(self, values: Array) -> Array:
        """Return each unit's (units, labels) weighted total, less what the mean of its stratum would give it."""
        totals, weights = _sums(values * self.weight[:, None], self.unit), np.bincount(self.unit, self.weight)
        means = _sums(totals, self.stratum) / np.bincount(self.stratum, weights)[:, None]
        return totals - weights[:, None] * means[self.stratum]


@dataclass(frozen=True)
class Shuffled:
    """The p-values of some answers.

    Attributes
    ----------
    main, others
        Under the main null, and the largest under the others.
    liberal
        Under the main null, of the hits alone, as if the folds were independent. No valid test gives much less.
    """

    main: float
    others: float
    liberal: float

    @property
    def p(self) -> float:
        """The p-value for rejecting every null."""
        return max(self.main, self.others)


def shuffle_test(shufflers: Sequence[Shuffler], hits: Array, scores: Array) -> Shuffled:
    """Test whether the decision values are higher at the true labels than at shuffled ones.

    The verdict is read as one on accuracy, so the hits must bear it out: p is at least half of theirs.

    Parameters
    ----------
    hits : (tested, labels)
        What each answer would be worth if each label were true.
    scores : (tested, labels)
        The decision values behind the answers, from `standardised`.
    """
    (liberal, _), (_, doubled) = shufflers[0].p([hits, scores])
    others = [0.0]
    for other in shufflers[1:]:
        if other.smallest_p <= ALPHA:  # a null that can never be rejected would hide every result
            plain, strict = other.p([hits, scores])
            others.append(plain.max() if other.few else max(plain[0] / 2, strict[1]))
    return Shuffled(float(max(liberal / 2, doubled)), float(max(others)), float(liberal))


def standardised(scores: Array, groups: Array) -> Array:
    """Centre each row of (tested, labels) scores, and give each group of rows the same spread. NaN becomes 0."""
    known = np.isfinite(scores)
    filled = np.where(known, scores, 0).astype(float)
    means = filled.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    centred = (filled - means) * known
    power = np.bincount(groups, np.square(centred).mean(axis=1)) / np.bincount(groups)
    return centred / np.sqrt(np.where(power > 1e-20, power, np.inf))[groups, None]


def _sums(rows: Array, groups: Array) -> Array:
    order = np.argsort(groups, kind="stable")
    return np.add.reduceat(rows[order], np.flatnonzero(np.diff(groups[order], prepend=-1)))


def _log_factorials(counts: Array) -> float:
    return sum(lgamma(count + 1) for count in counts.tolist())
