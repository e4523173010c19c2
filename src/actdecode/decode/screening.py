"""Checks that new responses are like those that a decoder learnt from, since it would answer anything."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from actdecode.data import Array, InputError
from actdecode.decode.placing import require_coverage
from actdecode.decode.preprocessing.scaling import Scaler

FEWEST_TO_POOL = 8
"""This many responses are also judged together, by tighter limits."""
FEWEST_VOXELS = 10
"""With fewer, an ordinary response can be of any size by chance."""
REPEATS = 4
"""A value is a filler if a response holds it this many times more often than any other."""


class Limits(NamedTuple):
    """The most that a level may be off, in standard deviations, and the least and most size, as ratios."""

    offset: float
    smallest: float
    largest: float


ALONE, TOGETHER = Limits(6, 1 / 20, 8), Limits(2.5, 1 / 4, 4)
UNSCALED_SLACK = 10
"""A decoder that does not scale knows only the spread of its templates, from which noise was averaged away."""


@dataclass(frozen=True, eq=False)
class Expected:
    """What a decoder knows of ordinary responses.

    Attributes
    ----------
    scaler
        Each voxel's usual mean and spread.
    varies : (voxels,) bool
        The voxels that were not constant in training. The others carry nothing, so nothing is asked of them.
    slack
        How much further from the mean than usual a response may be.
    """

    scaler: Scaler
    varies: Array
    slack: float = 1

    @classmethod
    def of(cls, scaler: Scaler | None, templates: Array) -> Self:
        """Describe the responses behind (videos, voxels) templates, which the `scaler` scaled if there is one."""
        varies = np.ptp(templates, axis=0) > 0
        if scaler is None:
            return cls(Scaler.fit(templates), varies, UNSCALED_SLACK)
        # One action may be much stronger than the rest, and a person may see only that one.
        strongest = np.sqrt(np.square(templates).mean(axis=1).max())
        return cls(scaler, varies, max(1, strongest / 2))


def screen(rows: Array, expected: Expected, batch: bool) -> Array:
    """Return new responses with their few missing voxels filled in, or refuse them.

    Parameters
    ----------
    rows : (samples, voxels)
        At the decoder's voxels, not yet scaled, with NaN where they have none.
    batch
        Whether they will be scaled by their own mean and spread, so that any units will do.
    """
    missing = ~np.isfinite(rows)
    judged = rows[:, expected.varies]
    missing[:, expected.varies] |= _filled(judged)
    require_coverage(missing[:, expected.varies], "NaN, zero or one constant")
    if batch:
        present = np.maximum((~missing).sum(axis=0), 1)
        own_mean = np.where(missing, 0, rows).sum(axis=0) / present
        return np.where(missing, own_mean, rows).astype(np.float32)
    if judged.shape[1] >= FEWEST_VOXELS:
        _require_usual_units(np.where(missing, np.nan, rows)[:, expected.varies], expected)
    return np.where(missing, expected.scaler.mean, rows)


def _filled(rows: Array) -> Array:
    """Return (samples, voxels) booleans for the values that a program wrote in place of data."""
    filled = np.zeros(rows.shape, bool)
    if rows.shape[1] < FEWEST_VOXELS:
        return filled
    for row, found in zip(rows, filled, strict=True):
        values, counts = np.unique(row[np.isfinite(row) & (row != 0)], return_counts=True)
        runner_up, most = np.sort([1, 1, *counts[counts > 1]])[-2:]
        if most > REPEATS * runner_up:
            found |= row == values[counts.argmax()]
        # Among whole numbers, zero is a value like any other.
        if 2 * len(values) > counts.sum() or (row == 0).sum() > REPEATS * runner_up:
            found |= row == 0
    constant = (rows == rows[0]).all(axis=0)
    if len(rows) >= FEWEST_TO_POOL and not (constant | ~np.isfinite(rows[0])).all():
        filled |= constant
    return filled


def _require_usual_units(rows: Array, expected: Expected) -> None:
    mean, spread = expected.scaler.mean[expected.varies], expected.scaler.spread[expected.varies]
    scaled = (rows.astype(float) - mean) / spread
    offset = np.nanmean(scaled, axis=1)
    variance = np.nanvar(scaled, axis=1)
    # Values near zero can lie an ordinary distance from the mean, so their own size is judged too.
    power = np.nanmean(np.square(rows / spread, dtype=float), axis=1) / np.mean(1 + (mean / spread) ** 2)
    trials = [
        (f"Response {n + 1} is", ALONE, *row)
        for n, row in enumerate(zip(offset, variance, power, strict=True))
    ]
    if len(rows) >= FEWEST_TO_POOL:
        trials.insert(0, ("The responses are", TOGETHER, offset.mean(), variance.mean(), power.mean()))
    for who, limits, level, scatter, size in trials:
        if abs(level) > limits.offset * expected.slack:
            side = "above" if level > 0 else "below"
            cause = f"{abs(level):,.1f} standard deviations {side} the level of"
        elif np.sqrt(scatter) > limits.largest * expected.slack:
            cause = f"{np.sqrt(scatter):,.1f} times as far from the usual pattern as"
        elif np.sqrt(size) < limits.smallest:
            cause = f"only {np.sqrt(size):.2g} times the size of"
        else:
            continue
        raise InputError(
            f"{who} {cause} the decoder's training data, and may be in other units or on another baseline. "
            "Give betas that were estimated and scaled in the same way. Or calibrate the decoder on this "
            "person's responses, or use --batch on a whole, varied session."
        )
