"""Least squares with autoregressive noise, for all the voxels of a run at once."""

from dataclasses import replace
from typing import Literal

import numpy as np

from actdecode.data import Array
from actdecode.fmri.glm.design import Design, basis

Scaling = Literal["zscore", "percent", "none"]

AR_STEP = 0.06
"""Voxels whose AR coefficients round to the same multiples of this share one whitened design."""
BLOCK = 1024
"""Voxels at a time: few enough to stay in the CPU's cache."""


def fit(series: Array, design: Design, ar_order: int = 2, scaling: Scaling = "zscore") -> Array:
    """Estimate the response of each voxel to each condition.

    Each voxel's noise is estimated from its least-squares residuals, and the model is fitted again after
    whitening. Betas are linear in the data, so voxels with like noise need only one matrix product.

    Parameters
    ----------
    series : (voxels, volumes) float32
    ar_order
        The order of the noise model. 0 is ordinary least squares.
    scaling
        The unit of the betas: the SD of the voxel once the nuisance is removed, a hundredth of its mean, or
        that of the data.

    Returns
    -------
    betas : (conditions, voxels) float32
        NaN for a voxel that has no such unit.
    """
    model = basis(design.model).astype(np.float32)
    cleaned = np.empty(series.shape, np.float32)
    coefficients = np.empty((len(series), ar_order))
    unit = np.ones(len(series), np.float32)
    for start in range(0, len(series), BLOCK):
        rows = slice(start, start + BLOCK)
        mean = series[rows].mean(axis=1, keepdims=True)
        cleaned[rows] = block = remove(series[rows] - mean, design.nuisance)
        coefficients[rows] = yule_walker(remove(block, model), ar_order)
        if scaling == "zscore":
            unit[rows] = np.sqrt(np.vecdot(block, block) / block.shape[1])
        elif scaling == "percent":
            unit[rows] = mean[:, 0] / 100

    betas = np.empty((len(series), design.task.shape[1]), np.float32)
    for voxels in _alike(coefficients):
        betas[voxels] = cleaned[voxels] @ _estimator(design, coefficients[voxels].mean(axis=0))
    return (betas / np.where(unit > 0, unit, np.nan)[:, None]).T


def remove(series: Array, orthonormal: Array) -> Array:
    """Return (voxels, volumes) series less their projection on (volumes, k) orthonormal columns."""
    orthonormal = orthonormal.astype(series.dtype, copy=False)
    return series - (series @ orthonormal) @ orthonormal.T


def yule_walker(noise: Array, order: int) -> Array:
    """Return the (voxels, order) autoregressive coefficients of (voxels, volumes) series with mean zero."""
    volumes = noise.shape[1]
    lags = np.arange(order + 1)
    covariance = np.column_stack([np.vecdot(noise[:, lag:], noise[:, : volumes - lag]) for lag in lags])
    covariance = covariance / (volumes - lags)
    covariance[:, 0] += np.finfo(np.float32).tiny  # A series with no noise at all counts as white.
    toeplitz = covariance[:, np.abs(lags[:-1, None] - lags[:-1])]
    return np.linalg.solve(toeplitz, covariance[:, 1:, None])[..., 0]


def whiten(columns: Array, coefficients: Array) -> Array:
    """Return (volumes, n) columns less what their past predicts."""
    white = columns.copy()
    for lag, coefficient in enumerate(coefficients.astype(columns.dtype), start=1):
        white[lag:] -= coefficient * columns[:-lag]
    return white


def whitened(design: Design, coefficients: Array) -> Design:
    """Return the design that goes with whitened data."""
    nuisance = np.linalg.qr(whiten(design.nuisance, coefficients))[0]
    return replace(design, task=whiten(design.task, coefficients), nuisance=nuisance)


def _estimator(design: Design, coefficients: Array) -> Array:
    """Return the (volumes, conditions) matrix that whitens a series and fits it, in one step."""
    weights = whitened(design, coefficients).estimator().T
    # The transpose of a filter is that filter, run backwards in time.
    return whiten(weights[::-1], coefficients)[::-1].astype(np.float32)


def _alike(coefficients: Array) -> list[Array]:
    """Group voxels by their rounded coefficients."""
    cells = np.rint(coefficients / AR_STEP).clip(-127, 127).astype(np.int64)
    keys = cells @ 256 ** np.arange(cells.shape[1])
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
