"""Principal components, found in sample space, since samples are far fewer than voxels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from actdecode.data import Array, InputError
from actdecode.decode.gram import centre

NEGLIGIBLE = 1e-6
"""A component with less than this share of the first one's variance is float32's rounding."""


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
        if not len(keep):
            raise InputError("The training responses are all the same, so they have no principal components.")
        axes, lengths = axes[:, keep], np.sqrt(power[keep])
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(keep))])  # the same on every machine
        return cls(mean, rows, (axes / lengths).astype(np.float32)), (axes * lengths).astype(np.float32)

    def __len__(self) -> int:
        return self.mixtures.shape[1]

    def __call__(self, rows: Array) -> Array:
        """Return (rows, components) scores for (rows, voxels)."""
        return (rows - self.mean) @ self.rows.T @ self.mixtures
