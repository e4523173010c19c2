"""Principal components, found in sample space, since samples are far fewer than voxels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from actdecode.data import Array
from actdecode.data.codec import storable
from actdecode.decode.preprocessing.gram import centre

NEGLIGIBLE = 1e-6
"""A component with less than this share of the first one's variance is float32's rounding."""


@storable
@dataclass(frozen=True, eq=False)
class Components:
    """Unwhitened principal components, held as mixtures of the centred training rows.

    Attributes
    ----------
    mean : (voxels,)
    rows : (samples, voxels)
    mixtures : (samples, components)
    """

    mean: Array
    rows: Array
    mixtures: Array

    @classmethod
    def fit(cls, rows: Array, groups: Array, most: int) -> tuple[Self, Array]:
        """Return up to `most` components, capped at the rank, and the rows' scores. The rest is as in `centre`."""
        mean, gram = centre(rows, groups)
        power, axes = np.linalg.eigh(gram)
        keep = np.flatnonzero(power > NEGLIGIBLE * power[-1])[::-1][:most]
        if not len(keep):  # the rows are all the same: one component, of zeros
            return cls(mean, rows, np.zeros((len(rows), 1), np.float32)), np.zeros((len(rows), 1), np.float32)
        axes, lengths = axes[:, keep], np.sqrt(power[keep])
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(keep))])  # the same on every machine
        return cls(mean, rows, (axes / lengths).astype(np.float32)), (axes * lengths).astype(np.float32)

    def __len__(self) -> int:
        return self.mixtures.shape[1]

    def __call__(self, rows: Array) -> Array:
        """Return (rows, components) scores for (rows, voxels)."""
        return (rows - self.mean) @ self.rows.T @ self.mixtures

    def transposed(self, weights: Array) -> Array:
        """Return the (rows, voxels) weights that act as some (rows, components) weights do after the PCA."""
        return weights @ self.mixtures.T @ self.rows
