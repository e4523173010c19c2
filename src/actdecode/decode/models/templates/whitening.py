"""Templates, the noise around them, and the Mahalanobis metric of that noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from actdecode.data import Array
from actdecode.decode.models.templates.filters import Filter
from actdecode.decode.training import TrainingSet, some

MOST_RESIDUALS, MOST_VALUES = 2500, 150_000_000
"""The noise is measured on at most so many samples and values, so that the cost grows only with the data."""
FEW_VOXELS = 600
"""Up to here the covariance itself is small, so every sample is used."""
FLOOR_SAMPLES = 200


def assign_templates(training: TrainingSet, which: Array) -> Array:
    """Return the template of each sample at some positions, as codes from 0.

    A video that was seen once says nothing about noise, so such videos are pooled by action.
    """
    video, action = training.video_codes[which], training.action_codes[which]
    _, pair, repeats = np.unique(video * (action.max() + 1) + action, return_inverse=True, return_counts=True)
    return np.unique(np.where(repeats[pair] > 1, pair, len(repeats) + action), return_inverse=True)[1]


def residual_limit(voxels: int) -> int:
    """Return the most samples that the noise of so many voxels is measured on."""
    most = MOST_VALUES // max(voxels, 1)
    return most if voxels <= FEW_VOXELS else min(most, MOST_RESIDUALS)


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
    filters
        What the voxels have passed through, in order, to give the outputs.
    """

    means: Array
    residuals: Array
    video: Array
    action: Array
    count: Array
    members: dict[tuple[str, str], int]
    filters: tuple[Filter, ...] = ()

    @classmethod
    def of(cls, training: TrainingSet, which: Array, most: int) -> Self:
        """Measure the training samples at some positions, and the noise on the `most` of them."""
        stimulus, action = training.stimulus[which], training.action[which]
        template = assign_templates(training, which)
        _, first, count = np.unique(template, return_index=True, return_counts=True)
        pooled = np.bincount(template, stimulus != stimulus[first][template]) > 0
        same = np.array_equal(template, training.video_codes)  # then the decoder needs these means too
        means = training.video_means if same else training.means(which, template, robust=True)
        members = dict(
            zip(zip(stimulus.tolist(), action.tolist(), strict=True), template.tolist(), strict=True)
        )
        residuals = _residuals(training, which, template, means, most)
        return cls(means, residuals, np.where(pooled, "", stimulus[first]), action[first], count, members)

    def filtered(self, kind: type[Filter], training: TrainingSet) -> Self:
        """Fit a further filter, and return what it makes of the moments."""
        left = float(np.mean(1 / self.count))
        fitted, means, residuals = kind.fit(self.means, self.residuals, left, training.responses.space)
        return replace(self, means=means, residuals=residuals, filters=(*self.filters, fitted))

    def whitened(self, ridge: float) -> tuple[Array, Array]:
        """Return the templates times the noise's precision, as (templates, voxels), and their inner products.

        The covariance is that of the residuals, plus `ridge` times their typical eigenvalue. It is solved over
        samples or over outputs, whichever are fewer. The inner products have a mean of 1 on the diagonal.
        """
        from scipy.linalg import cho_factor, cho_solve

        kernel = self._kernel()
        kernel.flat[:: len(kernel) + 1] += ridge * self._floor
        factor = cho_factor(kernel.T, overwrite_a=True, check_finite=False)
        if self._dual:  # Woodbury's identity: each is its template less some of the residuals
            taken = cho_solve(factor, self.residuals @ self.means.T, check_finite=False)
            weights = self.means - taken.T @ self.residuals
        else:
            weights = cho_solve(factor, self.means.T, check_finite=False).T
        gram = (weights @ self.means.T).astype(float)
        scale = float(np.trace(gram)) / len(gram) or 1.0
        weights /= scale
        for step in reversed(self.filters):
            weights = step.transposed(weights)
        return weights, (gram + gram.T) / (2 * scale)

    def path(self, rows: Array) -> "MetricPath":
        """Prepare the inner products of (samples, outputs) rows and the templates, under any ridge."""
        from scipy.linalg import eigh

        power, axes = eigh(self._kernel(), driver="evd", overwrite_a=True, check_finite=False)
        keep = power > 1e-6 * power[-1]
        power, axes, both = power[keep], axes[:, keep], np.vstack([self.means, rows])
        scores = both @ self.residuals.T @ (axes / np.sqrt(power)) if self._dual else both @ axes
        return MetricPath(both @ self.means.T, scores, power / np.float32(self._floor))

    @property
    def _dual(self) -> bool:
        return len(self.residuals) < self.residuals.shape[1]

    def _kernel(self) -> Array:
        return self.residuals @ self.residuals.T if self._dual else self.residuals.T @ self.residuals

    @cached_property
    def _floor(self) -> float:
        """The noise's median eigenvalue, from a few samples. Unlike the mean, strong shared noise leaves it be."""
        samples, outputs = self.residuals.shape
        few = np.ascontiguousarray(self.residuals[:: 1 + samples // FLOOR_SAMPLES])
        power = np.linalg.eigvalsh(few @ few.T if len(few) < outputs else few.T @ few)
        if not power[-1] > 0:
            return 1.0
        crowding = max(1, samples / outputs) / max(1, len(few) / outputs)
        return max(float(np.median(power[power > 1e-5 * power[-1]])) * crowding, 1e-4 * float(power[-1]))


@dataclass(frozen=True, eq=False)
class MetricPath:
    """The templates, followed by some rows, in the eigenvectors of the noise.

    Attributes
    ----------
    plain : (templates + rows, templates)
        Their Euclidean inner products with the templates.
    scores : (templates + rows, eigenvectors)
    power : (eigenvectors,)
        The eigenvalues, relative to the typical one.
    """

    plain: Array
    scores: Array
    power: Array

    def __call__(self, ridges: Array) -> tuple[Array, Array]:
        """Return the inner products (ridges, rows, templates) and (ridges, templates, templates), as `whitened`."""
        templates = self.plain.shape[1]
        removed = self.power / (self.power + ridges.astype(np.float32)[:, None])
        products = self.plain - self.scores @ (removed[:, :, None] * self.scores[:templates].T)
        scale = np.trace(products, axis1=1, axis2=2) / templates
        products /= np.where(scale > 0, scale, 1)[:, None, None]
        return products[:, templates:], products[:, :templates]


def _residuals(training: TrainingSet, which: Array, template: Array, means: Array, most: int) -> Array:
    """Return rows whose sum of squares is the noise covariance.

    With hardly any repeats, the templates stand in for the residuals: each is mostly noise, and what many of
    them have in common tells none of them apart.
    """
    count = np.bincount(template)
    unrepeated = 2 * (len(template) - len(count)) < len(count)
    spare = some(np.flatnonzero(unrepeated | (count[template] > 1)), most)
    baselines = training.baselines(which)
    residuals = np.empty((len(spare) + len(baselines), means.shape[1]), np.float32)
    residuals[len(spare) :] = baselines
    freedom = len(spare) if unrepeated else (1 - 1 / count[template[spare]]).sum()
    for places, rows in training.blocks_of(which[spare]):
        if not unrepeated:
            rows -= means[template[spare[places]]]
        rows *= np.float32(freedom**-0.5)
        residuals[places] = rows
    return residuals
