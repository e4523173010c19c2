"""Whether the brain responds when the events say that it should."""

import math

import numpy as np

from actdecode.data import Array
from actdecode.fmri.glm.design import Design, Events, Hrf, regressors
from actdecode.fmri.glm.fit import remove, whiten, whitened, yule_walker

STEP = 0.5
SHIFTS = np.arange(-16, 16 + STEP, STEP)
"""The seconds that are added to the onsets, on trial."""
MOST_VOXELS = 4000
TOP = 0.03
"""The share of the voxels that are taken to respond."""
NATURAL = 2.5
"""Seconds of lag that people, regions and the order of slices account for."""
LEAST_SPREAD = 0.9
"""About how much a curve varies on noise that voxels share. Few runs say too little of their own spread."""
EVIDENCE = 4.0
"""The standard errors by which a shift must fit better than none."""


def timing_curve(series: Array, design: Design, times: Array, events: Events, hrf: Hrf = "spm") -> Array:
    """Return, for each of `SHIFTS`, the mean z of the voxels that follow the shifted events best.

    All events form one regressor, so no label is used.

    Parameters
    ----------
    series : (voxels, volumes)
    design
        Only its nuisance is used.
    times : (volumes,)
        When each volume was taken, in seconds.
    """
    sample = series[:: math.ceil(len(series) / MOST_VOXELS)]
    sample = remove(sample - sample.mean(axis=1, keepdims=True), design.nuisance)
    fine = np.arange(times[0] - SHIFTS[-1], times[-1] - SHIFTS[0] + STEP, STEP)
    response = regressors(fine, events._replace(column=np.zeros_like(events.column)), hrf, oversampling=5)
    shifted = np.column_stack([np.interp(times - shift, fine, response[:, 0]) for shift in SHIFTS])

    # The noise is estimated without the events, so that their stated timing has no advantage.
    coefficients = np.median(yule_walker(sample, 2), axis=0)
    white = whitened(Design(shifted, design.nuisance), coefficients)
    match = _unit(white.clean(white.task)).T @ _unit(white.clean(whiten(sample.T, coefficients)))
    top = max(1, round(TOP * len(sample)))
    return np.partition(match, -top, axis=1)[:, -top:].mean(axis=1) * np.sqrt(len(times))


def best_shift(curves: Array) -> float:
    """Return the seconds to add to the onsets, given (runs, shifts) curves: zero unless they agree."""
    gains = curves - curves[:, SHIFTS == 0]
    mean = gains.mean(axis=0)
    # A regular design fits as well a whole cycle away: of shifts that nearly tie, take the smallest.
    peaks = (mean >= np.roll(mean, 1)) & (mean >= np.roll(mean, -1)) & (mean >= 0.9 * mean.max())
    best = min(np.flatnonzero(peaks), key=lambda peak: abs(SHIFTS[peak]))
    error = max(gains[:, best].std(), LEAST_SPREAD) / np.sqrt(len(curves))
    return float(SHIFTS[best]) if abs(SHIFTS[best]) > NATURAL and mean[best] > EVIDENCE * error else 0.0


def _unit(columns: Array) -> Array:
    return (columns / (np.linalg.norm(columns, axis=0) + np.finfo(np.float32).tiny)).astype(np.float32)
