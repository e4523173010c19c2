"""How well encoding models predicted: for each voxel, and for any region."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Space
from actdecode.data.codec import storable
from actdecode.data.findings import WHOLE
from actdecode.evaluation.statistics import t_quantile
from actdecode.fmri import Region


@storable
@dataclass(frozen=True, eq=False)
class Sums:
    """Sums over held-out videos, which add up over folds and over voxels.

    Predictions and responses are centred within each fold. Otherwise the training mean, which is high where the test
    mean is low, would make the correlations negative.

    Attributes
    ----------
    products, predicted : (layers, voxels)
        Of predictions times responses, and of squared predictions.
    measured : (voxels,)
        Of squared responses.
    signal, replicated : (voxels,)
        The part of `measured` that replicates, and the whole of it, in the folds that have replicates.
    """

    products: Array
    predicted: Array
    measured: Array
    signal: Array
    replicated: Array

    @classmethod
    def of(cls, predictions: Iterable[Array], responses: Array, signal_variance: Array) -> Self:
        """Compare each layer's (videos, voxels) predictions with one subject's responses in one fold."""
        responses, products, predicted = responses - responses.mean(axis=0), [], []
        for layer in predictions:
            layer = layer - layer.mean(axis=0)
            products.append(np.einsum("sv,sv->v", layer, responses))
            predicted.append(np.einsum("sv,sv->v", layer, layer))
        measured = np.einsum("sv,sv->v", responses, responses)
        signal = np.nan_to_num(signal_variance * (len(responses) - 1)).astype(np.float32)
        replicated = measured * np.isfinite(signal_variance)
        return cls(np.array(products), np.array(predicted), measured, signal, replicated)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def pooled(self, columns: Array) -> "Sums":
        """Return the sums over some voxels, as if they were one."""
        return Sums(*(part[..., columns].sum(axis=-1, dtype=float) for part in vars(self).values()))

    @property
    def correlation(self) -> Array:
        """Of each layer's predictions with the responses. It is 0 where either is constant."""
        scale = np.sqrt(self.predicted * self.measured)
        return self.products / np.where(scale > 1e-12, scale, np.inf)

    @property
    def explainable(self) -> Array:
        """The share of the responses' variance that replicates, or NaN without replicates."""
        return self.signal / np.where(self.replicated > 0, self.replicated, np.nan)


@dataclass(frozen=True, eq=False, repr=False)
class Encoded:
    """The result of `encode`: each tested subject's `Sums` over the voxels of their space, for some `layers`."""

    layers: tuple[str, ...]
    sums: Mapping[str, Sums]
    spaces: Mapping[str, Space]

    def __repr__(self) -> str:
        return self.table().round(3).to_string(index=False)

    @property
    def correlations(self) -> Array:
        """(layers, voxels): between predicted and held-out responses, over all subjects."""
        return self._group().correlation

    @property
    def ceiling(self) -> Array:
        """(voxels,): the correlation that a perfect model would reach.

        Where noise makes the estimate of its square negative it is negative too, so that no mean of it is inflated.
        """
        return _signed_root(self._group().explainable)

    def table(self, regions: Mapping[str, Region | Array] | None = None) -> pd.DataFrame:
        """Return a row for each ``layer`` and ``roi``: all voxels, and any regions or (voxels,) masks, by name.

        ``r`` is the correlation of predicted with held-out responses over the region's voxels and videos, as a mean
        over subjects. ``low`` and ``high`` are its 95% interval for other subjects and the same videos.
        ``normalised`` is its share of the noise ``ceiling``.
        """
        tables = []
        for name, region in {WHOLE: None, **(regions or {})}.items():
            inside = {space: _columns(region, space) for space in set(self.spaces.values())}
            columns = [inside[self.spaces[subject]] for subject in self.sums]
            pooled = [sums.pooled(own) for sums, own in zip(self.sums.values(), columns, strict=True)]
            scores = pd.DataFrame([sums.correlation for sums in pooled])
            mean, reach = scores.mean(), scores.sem() * t_quantile(len(scores) - 1)
            explainable = pd.Series([sums.explainable for sums in pooled], dtype=float)
            ceiling = float(_signed_root(explainable.mean()))
            table = {"layer": self.layers, "roi": name, "r": mean, "low": mean - reach, "high": mean + reach}
            table |= {"ceiling": ceiling, "normalised": mean / ceiling if ceiling > 0 else np.nan}
            sizes = {"voxels": round(np.mean([own.sum() for own in columns])), "subjects": len(scores)}
            tables.append(pd.DataFrame(table | sizes))
        return pd.concat(tables, ignore_index=True)

    def _group(self) -> Sums:
        if len(set(self.spaces.values())) > 1:
            raise InputError(
                "The subjects have voxels of their own. Take each one's from `sums`, or use `table`."
            )
        first, *others = self.sums.values()
        return sum(others, first)


def _columns(region: Region | Array | None, space: Space) -> Array:
    if isinstance(region, Region):
        return region.columns(space)
    columns = np.ones(len(space), bool) if region is None else np.asarray(region)
    if columns.dtype != bool or columns.shape != (len(space),):
        raise InputError(f"Give each region as a Region, or as a boolean for each of the {space}.")
    return columns


def _signed_root(squares: Array) -> Array:
    return np.sign(squares) * np.sqrt(np.abs(squares))
