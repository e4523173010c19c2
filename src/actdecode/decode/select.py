"""Keeping the voxels whose responses replicate between two halves of the data (Tarhan & Konkle 2019)."""

from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from actdecode.data import Array, Responses
from actdecode.decode.preprocessing.reliability import (
    FEWEST_VOXELS,
    USUAL_CUTOFF,
    Kind,
    find_splits,
    knee,
    pattern_reliability,
    split_halves,
    voxel_reliability,
)
from actdecode.store.settings import Settings


class Reliable(Settings):
    """Keeps the voxels whose response profile over conditions replicates in the training data."""

    cutoff: Annotated[float, Field(ge=-1, lt=1)] | Literal["auto"] = USUAL_CUTOFF
    """The correlation that a voxel must exceed. ``auto``: where the patterns' reliability levels off."""
    kind: Kind = "auto"
    """``within-set`` compares repeats of the same videos, and ``cross-set`` different videos of the same
    actions. ``both`` keeps the voxels that pass either. ``auto`` is ``both``, or else the one kind that the
    training data allow."""
    at_least: PositiveInt = FEWEST_VOXELS
    """If fewer voxels pass, this many of the most reliable are kept."""

    def __init__(self, cutoff: float | Literal["auto"] = USUAL_CUTOFF, **settings: Any) -> None:
        super().__init__(**{"cutoff": cutoff, **settings})

    def check(self, samples: pd.DataFrame) -> tuple[str, ...]:
        """Return the kinds that training samples with these labels give, or say why they fall short."""
        return tuple(find_splits(samples, self.kind))

    def columns(self, train: Responses) -> Array:
        """Return the (voxels,) mask of what to keep. Pass a fold's training responses and nothing else."""
        margin = np.full(len(train.space), -np.inf)
        for halves in split_halves(train, self.kind).values():
            reliability = voxel_reliability(halves)
            cutoff = knee(pattern_reliability(halves, reliability)) if self.cutoff == "auto" else self.cutoff
            margin = np.maximum(margin, reliability - cutoff)
        keep = margin > 0
        keep[np.argsort(-margin, kind="stable")[: self.at_least]] = True
        return keep


def reliability_map(responses: Responses, kind: Kind = "auto") -> Array:
    """Return the group's (voxels,) split-half correlation; of two kinds, the higher. Constant voxels get 0.

    For display: selecting voxels with a map of all the data would leak the test data.
    """
    return np.max([voxel_reliability(halves) for halves in split_halves(responses, kind).values()], axis=0)


def cutoff_curve(responses: Responses, kind: Kind = "auto") -> pd.DataFrame:
    """Return, for each ``kind`` and ``cutoff``, the ``voxels`` that pass and their patterns' ``reliability``.

    ``chosen`` marks the automatic cutoff. The reliability is NaN where too few voxels pass to measure it.
    """
    curves = []
    for name, halves in split_halves(responses, kind).items():
        curve = pattern_reliability(halves, voxel_reliability(halves))
        curves.append(curve.assign(kind=name, chosen=curve["cutoff"] == knee(curve)))
    return pd.concat(curves, ignore_index=True)[["kind", "cutoff", "voxels", "reliability", "chosen"]]
