"""Ridge-regularised multiset canonical correlation analysis, on each subject's principal components.

With :math:`Z_i` for subject i's (moments, components) scores, the shared response :math:`S` holds the leading
eigenvectors of :math:`\\sum_i Z_i (Z_i^T Z_i + \\lambda_i I)^{-1} Z_i^T`: the time courses that everyone's voxels
predict best. A moment that a subject lacks is a row of zeros.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from actdecode.data import Array

MOST_COMPONENTS = 120
MOST_DIMENSIONS = 50
FEWEST_DIMENSIONS = 3
RIDGES = (3.0, 1.0, 10.0, 30.0)
"""Penalties, as multiples of the variance of a subject's median component. The first finds the shared response."""
HELD_OUT = 0.25
"""The share of the film on which the penalty and the number of dimensions are chosen."""
VOLUMES_PER_OBSERVATION = 4
"""About how many volumes it takes for one independent observation."""
SPARE_COLUMNS, POWER_STEPS = 10, 2


def principal_axes(volumes: Array) -> Array:
    """Return the (voxels, components) main axes of (volumes, voxels) series."""
    count = min(MOST_COMPONENTS, volumes.shape[1], max(len(volumes) // 3, 1))
    power, axes = _leading(volumes.T, count)
    return axes[:, power > 1e-7 * power.max()]


def shared_response(scores: Sequence[Array], dimensions: int) -> tuple[Array, list[Array]]:
    """Return the (moments, dimensions) shared response, and for each subject what the others make of it.

    A subject's own noise is part of the shared response, so they are fitted to the second.
    """
    whitened = [_whitened(own) for own in scores]
    stacked = np.hstack(whitened)
    power, courses = _leading(stacked, min(dimensions, *stacked.shape))
    courses = courses * np.float32(np.sqrt(len(courses)))
    if len(scores) == 1:
        return courses, [courses]
    power = power.clip(1e-6).astype(np.float32)
    return courses, [courses - own @ (own.T @ courses) / power for own in whitened]


def ridge_weights(scores: Array, targets: Array, ridge: float) -> Array:
    """Return the (components, dimensions) weights that predict (moments, dimensions) targets from scores."""
    return np.linalg.solve(_penalised(scores.T @ scores, ridge), scores.T @ targets).astype(np.float32)


def tune(scores: Sequence[Array]) -> tuple[float, int]:
    """Return the penalty and the number of dimensions under which subjects agree best on the end of the film.

    The dimensions are as many as correlate between subjects there by two standard errors.
    """
    cut = round((1 - HELD_OUT) * len(scores[0]))
    if len(scores) < 2:
        return RIDGES[0], MOST_DIMENSIONS // 2
    _, targets = shared_response([own[:cut] for own in scores], MOST_DIMENSIONS)
    moments = [
        (own[:cut].T @ own[:cut], own[:cut].T @ target) for own, target in zip(scores, targets, strict=True)
    ]
    agreement = {}
    for ridge in RIDGES:
        weights = [
            np.linalg.solve(_penalised(gram, ridge), cross).astype(np.float32) for gram, cross in moments
        ]
        agreement[ridge] = _agreement(
            np.array([own[cut:] @ w for own, w in zip(scores, weights, strict=True)])
        )
    best = max(RIDGES, key=lambda ridge: np.square(agreement[ridge].clip(0)).sum())
    error = np.sqrt(VOLUMES_PER_OBSERVATION / ((len(scores[0]) - cut) * len(scores)))
    return best, max(int((agreement[best] > 2 * error).sum()), FEWEST_DIMENSIONS)


def _agreement(courses: Array) -> Array:
    """Return the (dimensions,) mean correlation of each of (subjects, moments, dimensions) with the others' sum."""
    courses = courses - courses.mean(axis=1, keepdims=True)
    others = courses.sum(axis=0) - courses
    sizes = np.linalg.norm(courses, axis=1) * np.linalg.norm(others, axis=1)
    return ((courses * others).sum(axis=1) / sizes.clip(1e-12)).mean(axis=0)


def _penalised(gram: Array, ridge: float) -> Array:
    return gram + (ridge * np.median(gram.diagonal()) or 1) * np.eye(len(gram))


def _whitened(scores: Array) -> Array:
    """Return the scores times the inverse root of their penalised covariance."""
    root = np.linalg.cholesky(_penalised(scores.T @ scores, RIDGES[0]))
    return scores @ linalg.lapack.dtrtri(root, lower=1)[0].T.astype(np.float32)


def _leading(matrix: Array, count: int) -> tuple[Array, Array]:
    """Return a matrix's largest squared singular values and their left vectors, by randomised subspace iteration."""
    start = np.random.default_rng(0).standard_normal((matrix.shape[1], count + SPARE_COLUMNS), np.float32)
    span = linalg.qr(matrix @ start, mode="economic")[0]
    for _ in range(POWER_STEPS):
        span = linalg.qr(matrix @ (matrix.T @ span), mode="economic")[0]
    reduced = span.T @ matrix
    power, axes = np.linalg.eigh((reduced @ reduced.T).astype(float))
    return power[::-1][:count].clip(0), span @ axes[:, ::-1][:, :count].astype(np.float32)
