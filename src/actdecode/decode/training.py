"""What a model is given to learn from, and how it may split that for tuning."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from actdecode.data import Array, Features, Responses
from actdecode.decode.scale import Scaler

BLOCK = 1 << 19
"""The values that are scaled at a time."""
INNER_FOLDS = 4
ENOUGH_VALIDATION = 300
"""Inner folds stop once they have held out this many samples, which is plenty for a few settings."""


@dataclass(frozen=True, eq=False)
class Training:
    """Training responses that are scaled as they are read, so that no scaled copy of them all is held.

    Attributes
    ----------
    responses
        As they came.
    scalers
        Each subject's own.
    features
        Those of the training stimuli, and no others.
    """

    responses: Responses
    scalers: Mapping[str, Scaler]
    features: Features | None

    @cached_property
    def group(self) -> Scaler:
        """The scaler for a person who is not known."""
        return Scaler.average(self.scalers.values())

    @cached_property
    def subject(self) -> Array:
        """(samples,) text."""
        return self.responses.label("subject")

    @cached_property
    def stimulus(self) -> Array:
        """(samples,) text."""
        return self.responses.label("stimulus")

    @cached_property
    def action(self) -> Array:
        """(samples,) text."""
        return self.responses.label("action")

    @cached_property
    def scored(self) -> Array:
        """The positions of the samples that are not there only for calibration."""
        return np.flatnonzero(self.responses.label("role") != "calibration")

    @cached_property
    def blocks(self) -> Array:
        """(samples,) codes of what tuning holds out whole: subjects, or else one subject's runs or sets."""
        for name in ("subject", "run", "set"):
            codes = np.unique(self.responses.label(name), return_inverse=True)[1]
            if codes.any():
                break
        return codes

    def blocks_of(self, which: Array) -> Iterator[tuple[Array, Array]]:
        """Yield places in `which` and their samples, each scaled as its subject, a cache's worth at a time."""
        subjects, step = self.subject[which], max(1, BLOCK // self.responses.values.shape[1])
        for subject in np.unique(subjects):
            own, scaler = np.flatnonzero(subjects == subject), self.scalers[subject]
            for places in np.split(own, range(step, len(own), step)):
                yield places, scaler(self.responses.values[which[places]])

    def rows(self, which: Array) -> Array:
        """Return the samples at some positions, each scaled as its subject."""
        scaled = np.empty((len(which), self.responses.values.shape[1]), np.float32)
        for places, rows in self.blocks_of(which):
            scaled[places] = rows
        return scaled

    def means(self, which: Array, codes: Array) -> Array:
        """Return the (codes, voxels) means of the scaled samples at some positions, by their code."""
        counts = np.bincount(codes).astype(np.float32)
        total = np.zeros((len(counts), self.responses.values.shape[1]), np.float32)
        for places, rows in self.blocks_of(which):
            for code, row in zip(codes[places], rows, strict=True):
                total[code] += row
        total /= counts[:, None]
        return total

    def baselines(self, which: Array) -> Array:
        """Return the (subjects, voxels) scaled differences between some samples' subjects' means and their average."""
        means = np.array([self.scalers[subject].mean for subject in np.unique(self.subject[which])])
        return (means - means.mean(axis=0)) / self.group.spread

    def inner_folds(self) -> Iterator[tuple[Array, Array]]:
        """Yield the positions to fit on and to validate on. There are none if there is only one block."""
        held = 0
        for fold in range(min(INNER_FOLDS, self.blocks.max() + 1) if self.blocks.any() else 0):
            out = self.blocks % INNER_FOLDS == fold
            valid = out & np.isin(self.action, self.action[~out])
            if valid.any():
                yield np.flatnonzero(~out), some(np.flatnonzero(valid), 2 * ENOUGH_VALIDATION)
            held += valid.sum()
            if held >= ENOUGH_VALIDATION:
                return


def some(positions: Array, most: int) -> Array:
    """Return the positions in order; if there are more than `most`, a fixed random choice of them."""
    if len(positions) <= most:
        return positions
    return np.sort(np.random.default_rng(0).choice(positions, most, replace=False))
