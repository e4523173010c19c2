"""Templates and the noise around them, measured on some training samples."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from actdecode.data import Array, Space
from actdecode.decode.bank import Bank
from actdecode.decode.filters import PatchFilter, VoxelFilter
from actdecode.decode.training import Training

MOST_RESIDUALS = 2500
"""The noise is measured on at most this many samples, so that the cost grows only in step with the data."""
FLOOR_SAMPLES = 200
BASELINE_WEIGHT = 0.3
"""Subjects' baselines count as noise too, since strict scaling leaves a new person's in their responses."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """The mean response to each unit of a `Bank`, and a sample of what is left over.

    Attributes
    ----------
    means : (units, outputs)
    residuals : (samples, outputs)
        Scaled so that their sum of squares is the noise covariance.
    video, action, count : (units,)
        As in a `Bank`, with the number of samples behind each.
    members
        The unit of each stimulus.
    """

    means: Array
    residuals: Array
    video: Array
    action: Array
    count: Array
    members: dict[str, int]

    @classmethod
    def of(cls, training: Training, which: Array) -> Self:
        """Measure the training samples at some positions.

        A video that was seen once says nothing about noise, so such videos are pooled by action.
        """
        stimulus, action = training.stimulus[which], training.action[which]
        _, video, repeats = np.unique(stimulus, return_inverse=True, return_counts=True)
        pooled = len(repeats) + np.unique(action, return_inverse=True)[1]
        _, first, unit, count = np.unique(np.where(repeats[video] > 1, video, pooled), True, True, True)
        alone = np.bincount(unit, video != video[first][unit]) == 0
        videos = np.where(alone, stimulus[first], "")

        means = training.means(which, unit)
        spare = np.flatnonzero(count[unit] > 1)
        if len(spare) > MOST_RESIDUALS:
            spare = np.sort(np.random.default_rng(0).choice(spare, MOST_RESIDUALS, replace=False))
        residuals = training.rows(which[spare])
        for residual, number in zip(residuals, unit[spare], strict=True):
            residual -= means[number]
        residuals /= np.float32(np.sqrt((1 - 1 / count[unit[spare]]).sum()) or 1)
        baselines = training.baselines(which)
        residuals = np.r_[residuals, baselines * np.float32(BASELINE_WEIGHT / len(baselines) ** 0.5)]
        return cls(
            means,
            residuals,
            videos,
            action[first],
            count,
            dict(zip(stimulus.tolist(), unit.tolist(), strict=True)),
        )

    def filtered(
        self, kind: type[PatchFilter | VoxelFilter], space: Space
    ) -> tuple[Self, PatchFilter | VoxelFilter]:
        """Fit a filter, and return it with what it makes of the estimate."""
        fitted = kind.fit(self.means, self.residuals, float(np.mean(1 / self.count)), space)
        return replace(self, means=fitted(self.means), residuals=fitted(self.residuals)), fitted

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        return self.residuals @ self.residuals.T, self.residuals @ self.means.T

    @cached_property
    def _floor(self) -> float:
        """The noise's median eigenvalue, from a few samples. Unlike the mean, strong shared noise leaves it be."""
        kernel, outputs = self._products[0], self.residuals.shape[1]
        step = 1 + len(kernel) // FLOOR_SAMPLES
        power = np.linalg.eigvalsh(kernel[::step, ::step].astype(float))
        crowding = max(1, len(kernel) / outputs) / max(1, len(power) / outputs)
        return float(np.median(power[power > 1e-5 * power[-1]])) * crowding

    def whiten(self, ridge: float) -> tuple[Array, Array]:
        """Return the (units, outputs) templates times the noise's precision, and their inner products.

        The noise covariance is that of the residuals, plus `ridge` times their typical eigenvalue. By
        Woodbury's identity, the solve is over samples rather than voxels.
        """
        from scipy.linalg import cho_factor, cho_solve

        kernel, overlap = self._products
        weights = self.means
        if kernel.any():
            shrunk = kernel.copy()
            shrunk.flat[:: len(kernel) + 1] += ridge * self._floor
            factor = cho_factor(shrunk.T, overwrite_a=True, check_finite=False)
            weights = weights - cho_solve(factor, overlap, check_finite=False).T @ self.residuals
        gram = (weights @ self.means.T).astype(float)
        scale = float(np.trace(gram)) / len(gram) or 1.0
        return weights / scale, (gram + gram.T) / (2 * scale)

    def bank(self, weights: Array, gram: Array, doubt: float) -> Bank:
        """Return the bank in which the share `doubt` of an average template's power counts as noise."""
        noise = 1 / self.count
        return Bank(weights, gram, doubt * noise / noise.mean(), self.video, self.action)
