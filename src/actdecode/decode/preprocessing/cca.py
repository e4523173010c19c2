"""Ridge-regularised multiset canonical correlation analysis, on each subject's principal components.

With :math:`Z_i` for subject i's (moments, components) scores, the shared response :math:`S` holds the leading
eigenvectors of :math:`\\sum_i Z_i (Z_i^T Z_i + \\lambda_i I)^{-1} Z_i^T`: the time courses that everyone's voxels
predict best. A moment that a subject lacks is a row of zeros.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from actdecode.data import Array

MOST_COMPONENTS = 100
MOST_DIMENSIONS = 40
FEWEST_DIMENSIONS = 3
RIDGES = (3.0, 1.0, 10.0, 30.0)
"""Penalties, as multiples of the variance of a subject's median component. The first finds the shared response."""
LEAST_PENALTY = 1e-4
"""As a share of the largest variance, which keeps rounding error from being fitted."""
BLOCKS = 4
"""The stretches of the film that are left out in turn."""
HELD_OUT = 0.25
"""The share of the film on which the penalty and the number of dimensions are chosen."""
VOLUMES_PER_OBSERVATION = 4
"""About how many volumes it takes for one independent observation."""
SPARE_COLUMNS, POWER_STEPS = 8, 2


def principal_axes(volumes: Array) -> Array:
    """Return the (voxels, components) main axes of (volumes, voxels) series."""
    count = min(MOST_COMPONENTS, volumes.shape[1], max(len(volumes) // 3, 1))
    power, axes = _leading(volumes.T, count)
    return axes[:, power > 1e-7 * power.max()]


@dataclass(frozen=True, eq=False)
class Subject:
    """One subject's (moments, components) scores, and what follows from them alone, which folds can share."""

    scores: Array

    @cached_property
    def gram(self) -> Array:
        """(components, components) inner products."""
        return self.scores.T @ self.scores

    @cached_property
    def whitened(self) -> Array:
        """The scores times the inverse root of their penalised covariance."""
        root = np.linalg.cholesky(_penalised(self.gram, RIDGES[0]))
        return self.scores @ linalg.lapack.strtri(root, lower=1)[0].T

    @cached_property
    def early(self) -> "Subject":
        """The same, without the end of the film."""
        return Subject(self.scores[: round((1 - HELD_OUT) * len(self.scores))])

    @cached_property
    def blocks(self) -> list[tuple[slice, Array]]:
        """Stretches that each hold an equal share of the moments that the subject has, with their `gram`."""
        seen = np.flatnonzero(self.scores.any(axis=1))
        edges = [0, *seen[len(seen) * np.arange(1, BLOCKS) // BLOCKS].tolist(), len(self.scores)]
        return [(rows, self.scores[rows].T @ self.scores[rows]) for rows in map(slice, edges, edges[1:])]

    def regress(self, target: Array, ridge: float) -> tuple[Array, list[tuple[slice, Array]]]:
        """Return (components, dimensions) ridge weights for a (moments, dimensions) target.

        Also return each of the `blocks`, with the weights of a fit that leaves it out.
        """
        crosses = [self.scores[rows].T @ target[rows] for rows, _ in self.blocks]
        total = np.sum(crosses, axis=0)
        held_out = [
            (rows, _solve(self.gram - gram, total - cross, ridge))
            for (rows, gram), cross in zip(self.blocks, crosses, strict=True)
        ]
        return _solve(self.gram, total, ridge), held_out


def shared_response(subjects: Sequence[Subject], dimensions: int) -> tuple[Array, list[Array]]:
    """Return the (moments, dimensions) shared response, and for each subject what the others make of it.

    A subject's own noise is part of the shared response, so they are fitted to the second.
    """
    stacked = np.hstack([subject.whitened for subject in subjects])
    power, courses = _leading(stacked, min(dimensions, *stacked.shape))
    courses = courses * np.float32(np.sqrt(len(courses)))
    if len(subjects) == 1:
        return courses, [courses]
    shares = courses / power.clip(1e-6).astype(np.float32)
    return courses, [courses - own.whitened @ (own.whitened.T @ shares) for own in subjects]


def tune(subjects: Sequence[Subject]) -> tuple[float, int]:
    """Return the penalty and the number of dimensions under which subjects agree best on the end of the film.

    The dimensions are as many as correlate between subjects there by two standard errors.
    """
    if len(subjects) < 2:
        return RIDGES[0], MOST_DIMENSIONS // 2
    early = [subject.early for subject in subjects]
    late = [subject.scores[len(early[0].scores) :] for subject in subjects]
    targets = shared_response(early, MOST_DIMENSIONS)[1]
    crosses = [own.scores.T @ target for own, target in zip(early, targets, strict=True)]
    agreement = {}
    for ridge in RIDGES:
        weights = [_solve(own.gram, cross, ridge) for own, cross in zip(early, crosses, strict=True)]
        agreement[ridge] = _agreement(np.array(list(map(np.matmul, late, weights))))
    best = max(RIDGES, key=lambda ridge: np.square(agreement[ridge].clip(0)).sum())
    error = np.sqrt(VOLUMES_PER_OBSERVATION / (len(late[0]) * len(subjects)))
    return best, max(int((agreement[best] > 2 * error).sum()), FEWEST_DIMENSIONS)


def _agreement(courses: Array) -> Array:
    """Return the (dimensions,) mean correlation of each of (subjects, moments, dimensions) with the others' sum."""
    courses = courses - courses.mean(axis=1, keepdims=True)
    others = courses.sum(axis=0) - courses
    sizes = np.linalg.norm(courses, axis=1) * np.linalg.norm(others, axis=1)
    return ((courses * others).sum(axis=1) / sizes.clip(1e-12)).mean(axis=0)


def _penalised(gram: Array, ridge: float) -> Array:
    power = gram.diagonal()
    penalty = max(ridge * np.median(power), LEAST_PENALTY * power.max()) or 1
    return gram + np.float32(penalty) * np.eye(len(gram), dtype=np.float32)


def _solve(gram: Array, cross: Array, ridge: float) -> Array:
    factor = linalg.cho_factor(_penalised(gram, ridge), check_finite=False)
    return linalg.cho_solve(factor, cross, check_finite=False)


def _leading(matrix: Array, count: int) -> tuple[Array, Array]:
    """Return a matrix's largest squared singular values and their left vectors, by randomised subspace iteration."""
    start = np.random.default_rng(0).standard_normal((matrix.shape[1], count + SPARE_COLUMNS), np.float32)
    span = linalg.qr(matrix @ start, mode="economic", check_finite=False)[0]
    for _ in range(POWER_STEPS):
        span = linalg.qr(matrix @ (span.T @ matrix).T, mode="economic", check_finite=False)[0]
    reduced = span.T @ matrix
    power, axes = np.linalg.eigh((reduced @ reduced.T).astype(float))
    return power[::-1][:count].clip(0), span @ axes[:, ::-1][:, :count].astype(np.float32)
