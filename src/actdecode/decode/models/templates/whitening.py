"""Templates and the noise around them, measured on some training samples."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from actdecode.data import Array, Space
from actdecode.decode.models.templates.discriminant import Discriminant
from actdecode.decode.models.templates.filters import PatchFilter, VoxelFilter
from actdecode.decode.training import TrainingSet, some

MOST_RESIDUALS, MOST_VALUES = 2500, 150_000_000
"""The noise is measured on at most so many samples and values, so that the cost grows only with the data."""
FLOOR_SAMPLES = 200
BASELINE_WEIGHT = 0.3
"""Subjects' baselines count as noise too, since inductive scaling leaves a new person's in their responses."""


@dataclass(frozen=True, eq=False)
class Moments:
    """The templates of a `Discriminant`, and a sample of the residuals around them.

    Attributes
    ----------
    means : (templates, outputs)
    residuals : (samples, outputs)
        Scaled so that their sum of squares is the noise covariance.
    video, action, count : (templates,)
        As in a `Discriminant`, with the number of samples behind each.
    members
        The template of each stimulus and action.
    """

    means: Array
    residuals: Array
    video: Array
    action: Array
    count: Array
    members: dict[tuple[str, str], int]

    @classmethod
    def of(cls, training: TrainingSet, which: Array) -> Self:
        """Measure the training samples at some positions.

        A video that was seen once says nothing about noise, so such videos are pooled by action.
        """
        stimulus, action = training.stimulus[which], training.action[which]
        video, kind = (np.unique(label, return_inverse=True)[1] for label in (stimulus, action))
        _, pair, repeats = np.unique(video * len(which) + kind, return_inverse=True, return_counts=True)
        owner = np.where(repeats[pair] > 1, pair, len(repeats) + kind)
        _, first, template, count = np.unique(
            owner, return_index=True, return_inverse=True, return_counts=True
        )
        alone = np.bincount(template, video != video[first][template]) == 0
        videos = np.where(alone, stimulus[first], "")

        means = training.means(which, template)
        spare = some(np.flatnonzero(count[template] > 1), min(MOST_RESIDUALS, MOST_VALUES // means.shape[1]))
        baselines = training.baselines(which)
        residuals = np.empty((len(spare) + len(baselines), means.shape[1]), np.float32)
        residuals[len(spare) :] = baselines * np.float32(BASELINE_WEIGHT / len(baselines) ** 0.5)
        share = np.float32((1 - 1 / count[template[spare]]).sum() or 1) ** -0.5
        for places, rows in training.blocks_of(which[spare]):
            rows -= means[template[spare[places]]]
            rows *= share
            residuals[places] = rows
        members = dict(
            zip(zip(stimulus.tolist(), action.tolist(), strict=True), template.tolist(), strict=True)
        )
        return cls(means, residuals, videos, action[first], count, members)

    def filtered(
        self, kind: type[PatchFilter | VoxelFilter], space: Space
    ) -> tuple[Self, PatchFilter | VoxelFilter]:
        """Fit a filter, and return it with what it makes of the moments."""
        fitted, means, residuals = kind.fit(self.means, self.residuals, float(np.mean(1 / self.count)), space)
        return replace(self, means=means, residuals=residuals), fitted

    @cached_property
    def _kernels(self) -> tuple[Array, Array, Array]:
        return self.residuals @ self.residuals.T, self.means @ self.means.T, self.means @ self.residuals.T

    @cached_property
    def _floor(self) -> float:
        """The noise's median eigenvalue, from a few samples. Unlike the mean, strong shared noise leaves it be."""
        kernel, outputs = self._kernels[0], self.residuals.shape[1]
        step = 1 + len(kernel) // FLOOR_SAMPLES
        power = np.linalg.eigvalsh(kernel[::step, ::step].astype(float))
        crowding = max(1, len(kernel) / outputs) / max(1, len(power) / outputs)
        return float(np.median(power[power > 1e-5 * power[-1]])) * crowding

    def whiten(self, ridge: float) -> "Whitened":
        """Take the noise covariance to be that of the residuals, plus `ridge` times their typical eigenvalue."""
        from scipy.linalg import cho_factor, cho_solve

        kernel, plain, overlap = self._kernels
        noise = np.zeros_like(overlap)
        if kernel.any():
            shrunk = kernel.copy()
            shrunk.flat[:: len(kernel) + 1] += ridge * self._floor
            factor = cho_factor(shrunk.T, overwrite_a=True, check_finite=False)
            noise = cho_solve(factor, overlap.T, check_finite=False).T
        gram = (plain - overlap @ noise.T).astype(float)
        scale = float(np.trace(gram)) / len(gram) or 1.0
        return Whitened(self, noise, scale, (gram + gram.T) / (2 * scale))


@dataclass(frozen=True, eq=False)
class Whitened:
    """Templates times the noise's precision. By Woodbury's identity, each is its mean less some residuals.

    Attributes
    ----------
    noise : (templates, samples)
        How much of each residual is taken from each mean.
    scale, gram
        What they are divided by, to give their (templates, templates) inner products a mean of 1 on the diagonal.
    """

    moments: Moments
    noise: Array
    scale: float
    gram: Array

    def weights(self) -> Array:
        """Return them as (templates, outputs)."""
        return (self.moments.means - self.noise @ self.moments.residuals) / self.scale

    def products(self, rows: Array) -> Array:
        """Return ``rows @ weights().T``, multiplied in whichever order is cheaper."""
        taken = np.linalg.multi_dot([rows, self.moments.residuals.T, self.noise.T])
        return (rows @ self.moments.means.T - taken) / self.scale

    def discriminant(self, shrinkage: float) -> Discriminant:
        """Return a model, as yet without weights, in which the share `shrinkage` of a template's power is noise."""
        moments, noise = self.moments, 1 / self.moments.count
        weights = np.zeros((len(noise), 0))
        return Discriminant(
            weights, self.gram, shrinkage * noise / noise.mean(), moments.video, moments.action
        )
