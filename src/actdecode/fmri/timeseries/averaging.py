"""The work on one run's series: finding missing volumes, cleaning, scaling and averaging."""

from dataclasses import dataclass

import numpy as np

from actdecode.data import Array, InputError
from actdecode.data.codec import storable
from actdecode.fmri.glm import Scaling
from actdecode.fmri.glm.design import basis, drifts

FEWEST_VOLUMES = 4
FLAT = 1e-6
"""A voxel whose SD is below this share of its size varies only by rounding."""


@storable
@dataclass(frozen=True, eq=False)
class Averages:
    """What is kept of one run.

    Attributes
    ----------
    means : (samples, voxels) float32
        NaN for a voxel that is constant or not finite in the run.
    present : (volumes,) bool
        Which volumes hold data.
    volumes : (volumes, voxels) float16, or None
        The z-scored series, if it was asked for. NaN where a volume is missing.
    """

    means: Array
    present: Array
    volumes: Array | None


@dataclass(frozen=True, eq=False)
class Cleaning:
    """What is removed from a run, and the unit of what is left.

    Attributes
    ----------
    high_pass
        In Hz. With 0, not even a linear trend is removed, unless there are `confounds`.
    confounds : (volumes, columns), or None
    """

    tr: float
    scaling: Scaling
    high_pass: float = 0
    confounds: Array | None = None


def average(series: Array, spans: Array, cleaning: Cleaning, keep_volumes: bool, name: str) -> Averages:
    """Clean and scale a run by itself, and average the volumes of each sample.

    Parameters
    ----------
    series : (volumes, voxels) float32
        It is overwritten.
    spans : (samples, 2)
        The first volume of each sample, and the one after its last.
    name
        The run, for messages.
    """
    present = present_volumes(series)
    if present.sum() < FEWEST_VOLUMES:
        raise InputError(
            f"{name} has no data: nearly all its volumes are constant or NaN. Leave the run out."
        )
    kept = series if present.all() else series[present]
    kept[:, ~np.isfinite(kept).all(axis=0)] = 0
    mean = kept.mean(axis=0, dtype=float).astype(np.float32)
    kept -= mean
    if (nuisance := _nuisance(cleaning, present)) is not None:
        kept -= nuisance @ (nuisance.T @ kept)
    spread = np.sqrt(np.einsum("tv,tv->v", kept, kept) / len(kept))
    spread[spread <= FLAT * np.abs(mean)] = np.nan
    kept /= spread

    volumes = np.flatnonzero(present)
    members = ((spans[:, :1] <= volumes) & (volumes < spans[:, 1:])).astype(np.float32)
    means = (members / members.sum(axis=1, keepdims=True).clip(1)) @ kept
    if cleaning.scaling == "zscore":
        means /= spread_of_mean(members.sum(axis=1, keepdims=True), len(kept), _autocorrelation(kept))
    elif cleaning.scaling == "none":
        means = means * spread + mean
    else:
        if (mean <= spread).mean() > 0.5:
            raise InputError(f'{name} has had its mean removed, so scaling = "percent" has no meaning.')
        means *= 100 * spread / np.where(mean > 0, mean, np.nan)
    if not keep_volumes:
        return Averages(means, present, None)
    scaled = np.full(series.shape, np.nan, np.float16)
    scaled[present] = kept
    return Averages(means, present, scaled)


def spread_of_mean(volumes: Array, total: int, autocorrelation: float) -> Array:
    """Return the SD of the mean of so many consecutive volumes, in a z-scored run of `total` volumes of AR(1) noise.

    A long event's mean is smaller than a short one's. Unless that is undone, its size alone can name the event.

    >>> spread_of_mean(np.array([1, 4]), 10**9, 0).round(3)
    array([1. , 0.5])
    """
    n, r = np.maximum(volumes, 1), autocorrelation
    variance = (1 + r) / (1 - r) / n - 2 * r * (1 - r**n) / (n * (1 - r)) ** 2
    # Taking out the run's mean takes more from a stretch that is much of the run.
    return np.sqrt(variance * np.maximum(1 - n / total, 0.1))


def _autocorrelation(series: Array) -> float:
    """Return the mean correlation of a z-scored (volumes, voxels) series from one volume to the next."""
    products = np.einsum("tv,tv->v", series[1:], series[:-1]) / len(series)
    known = products[np.isfinite(products)]
    return float(known.mean().clip(0, 0.95)) if len(known) else 0.0


def present_volumes(series: Array) -> Array:
    """Say which volumes of a (volumes, voxels) series hold data.

    A volume does not if it is mostly NaN, has one value throughout, or is the same as a neighbour. Those are the
    ways in which scans are censored, and padded to a common length.
    """
    finite = np.isfinite(series)
    counts = finite.sum(axis=1)
    flat = np.fmin.reduce(series, axis=1) == np.fmax.reduce(series, axis=1)
    repeats = ((series[1:] == series[:-1]) | ~finite[1:]).all(axis=1) & (counts[1:] == counts[:-1])
    repeated = np.r_[False, repeats] | np.r_[repeats, False]
    return (2 * counts > counts.max()) & ~repeated & ~(flat & (counts > 1))


def _nuisance(cleaning: Cleaning, present: Array) -> Array | None:
    """Return an orthonormal (present volumes, k) basis of what is to be removed besides the mean."""
    if not cleaning.high_pass and cleaning.confounds is None:
        return None
    columns = drifts(cleaning.tr * np.arange(len(present)), cleaning.high_pass)
    if cleaning.confounds is not None:
        columns = np.column_stack([columns, cleaning.confounds])
    return basis(columns[present] - columns[present].mean(axis=0)).astype(np.float32)
