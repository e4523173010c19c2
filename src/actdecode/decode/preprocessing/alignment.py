"""Functional alignment: mapping one person's responses onto the group's, from videos that both saw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Responses, Space
from actdecode.data.codec import storable
from actdecode.decode.preprocessing.patches import cover
from actdecode.decode.preprocessing.scaling import Scaler

FEWEST_VIDEOS = 4
PATCH_SIZE = 800
PATCH_CORE = 0.4
RIDGE = 0.015
"""As a share of the calibration responses' mean squared length in a patch."""
STRENGTHS = np.array([0, 0.35, 0.7, 1, 1.7, 3])
"""How much of the fitted map may be used. With few or noisy calibration videos, less is better."""
INTERCEPT = 100.0
"""A constant in each kernel, relative to its diagonal, that leaves the intercept all but free."""
SHARED_DIMENSIONS = 100
LEADING_SHARE = 1 / 3
"""The share of the group's principal components that count as leading."""
GLOBAL_POWER = 5
"""Without anatomy, `agreement` alone says which voxels to trust, so it is raised to this power."""


@storable
@dataclass(frozen=True, eq=False)
class Alignment:
    """Kernel ridge regressions from patches of a person's voxels to the group's.

    Attributes
    ----------
    source : (videos, voxels)
        The person's calibration responses.
    inward, window : (patches, size)
        Each patch's columns of the person's space, and their weights, which fall off from its centre and rise
        with their `agreement`.
    outward : (patches, size)
        Its columns of the group's space.
    duals : (patches, videos, size)
        Its dual coefficients, weighted so that overlapping patches add up to their weighted mean.
    offset : (group's voxels,)
    local : () bool
        Whether the map is a correction to the response itself, in a space that both sides share.
    """

    source: Array
    inward: Array
    window: Array
    outward: Array
    duals: Array
    offset: Array
    local: Array

    @classmethod
    def fit(
        cls,
        source: Array,
        target: Array,
        space: Space | None,
        judge: Callable[[Array], float] | None = None,
        least: float = 0,
    ) -> tuple[Self, Array]:
        """Return the map between two (videos, voxels) arrays, and each video's image under a fit without it.

        With a `space` that both share, each patch corrects what anatomy gives for it (local ridge). With
        none, all of one side's voxels map to all of the other's. `judge` gives the summed log loss of such
        images, and the map is used as strongly as that supports, or at the `least`.
        """
        if space is None:
            inward, outward = np.arange(source.shape[1])[None], np.arange(target.shape[1])[None]
            window, share, wanted = (
                agreement(source, target, GLOBAL_POWER)[None],
                np.ones(outward.shape),
                target,
            )
        else:
            inward, distance = cover(space, PATCH_SIZE, PATCH_CORE)
            outward, window, wanted = (
                inward,
                np.exp(-2 * np.square(distance, dtype=np.float32)),
                target - source,
            )
            share = window / np.bincount(inward.ravel(), window.ravel())[inward]
            window = window * agreement(source, target)[inward]
        videos, mean = len(source), wanted.mean(axis=0)
        wanted = wanted - mean
        duals = np.empty((len(inward), videos, outward.shape[1]), np.float32)
        wanted, known = np.asfortranarray(wanted), np.asfortranarray(source)  # columns are gathered faster
        offset, error = np.zeros_like(mean), np.zeros_like(wanted)
        typical = np.square(source).mean() * window.sum(axis=1).mean() or 1
        for patch, (ins, outs) in enumerate(zip(inward, outward, strict=True)):
            kernel = ((known[:, ins] * window[patch]) @ known[:, ins].T).astype(float)
            power = (np.trace(kernel) / videos + typical) / 2
            inverse = np.linalg.inv(kernel + power * (INTERCEPT + RIDGE * np.eye(videos)))
            duals[patch] = dual = (wanted[:, outs].T @ inverse.T).T * share[patch]
            offset[outs] += power * INTERCEPT * dual.sum(axis=0)
            error[:, outs] += dual / np.diag(inverse)[:, None]

        def held_out(strength: float) -> Array:
            return target - strength * error - (1 - strength) * wanted * videos / (videos - 1)

        strength = 1.0
        if judge:
            losses = np.array([judge(held_out(option)) for option in STRENGTHS.tolist()])
            strength = max(least, float(np.average(STRENGTHS, weights=np.exp(losses.min() - losses))))
        fitted = cls(
            source,
            inward,
            window,
            outward,
            strength * duals,
            mean + strength * offset,
            np.array(space is not None),
        )
        return fitted, held_out(strength)

    def __call__(self, rows: Array) -> Array:
        """Return (samples, group's voxels) for the person's scaled (samples, voxels)."""
        # A patch is gathered faster from rows than from columns.
        given, source = rows.T.copy(), self.source.T.copy()
        mapped = given + self.offset[:, None] if self.local else np.tile(self.offset[:, None], len(rows))
        for ins, window, outs, dual in zip(self.inward, self.window, self.outward, self.duals, strict=True):
            mapped[outs] += dual.T @ ((source[ins] * window[:, None]).T @ given[ins])
        return mapped.T.copy()


def agreement(source: Array, target: Array, power: float = 1) -> Array:
    """Return (voxels,) weights, with a mean of 1, for how far each voxel is tuned as the group's are.

    That is the share of its variance over the videos which lies in the group's leading components. Both arrays are
    (videos, voxels of their own).
    """
    source, target = source - source.mean(axis=0), target - target.mean(axis=0)
    axes = np.linalg.eigh(target @ target.T)[1][:, -max(1, round(LEADING_SHARE * len(target))) :]
    explained = np.square(axes.T @ source).sum(axis=0) / np.maximum(np.square(source).sum(axis=0), 1e-12)
    weights = explained**power
    return (weights / (weights.mean() or 1)).astype(np.float32)


def by_video(rows: Array, stimuli: Array) -> tuple[Array, Array]:
    """Return the distinct stimuli and their (stimuli, voxels) mean rows."""
    videos, codes = np.unique(stimuli, return_inverse=True)
    return videos, pd.DataFrame(rows, copy=False).groupby(codes).mean().to_numpy(np.float32)


def require_videos(samples: pd.DataFrame) -> None:
    """Refuse to align subjects who saw too few videos."""
    for subject, seen in samples.groupby("subject")["stimulus"].nunique().items():
        if seen < FEWEST_VIDEOS:
            raise InputError(f"Alignment needs {FEWEST_VIDEOS} or more videos, but {subject!r} saw {seen}.")


def share_space(responses: Responses) -> Responses:
    """Move subjects who each have their own voxels into one space: the main axes of how videos differ.

    A response is mapped by an alignment that never saw its video, as a new person's responses will be.
    """
    require_videos(responses.samples)
    videos = np.unique(responses.label("stimulus"))
    likeness, pairs, people = np.zeros((len(videos),) * 2), np.zeros((len(videos),) * 2), []
    for subject in responses.subjects:
        own = responses.subject(subject)
        seen, means = by_video(Scaler.fit(own.values)(own.values), own.label("stimulus"))
        places, kernel = np.searchsorted(videos, seen), means @ means.T
        likeness[np.ix_(places, places)] += kernel * len(kernel) / (np.trace(kernel) or 1)
        pairs[np.ix_(places, places)] += 1
        people.append((own.samples, places, means))
    power, axes = np.linalg.eigh(likeness / np.maximum(pairs, 1))
    signal = np.maximum(power - np.quantile(power, 0.1), 0)  # the weakest axes show the noise's level
    shared = (axes * np.sqrt(signal))[:, -SHARED_DIMENSIONS:].astype(np.float32)
    values = np.vstack([Alignment.fit(means, shared[places], None)[1] for _, places, means in people])
    labels = pd.concat(
        [samples.drop_duplicates("stimulus").sort_values("stimulus") for samples, _, _ in people]
    )
    return Responses.of(values, Space.bare(shared.shape[1]), **labels.assign(run="").to_dict("series"))
