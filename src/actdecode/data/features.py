"""What a network saw in each stimulus, so that decoding never has to load a network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data.arrays import Array
from actdecode.data.codec import storable
from actdecode.data.errors import InputError, listing, suggest
from actdecode.data.names import plain_words


@storable
@dataclass(frozen=True, eq=False)
class Readout:
    """A linear classifier on one layer: ``logits = features @ weight.T + bias``.

    Attributes
    ----------
    layer
        The layer that it reads.
    classes
        The names of its outputs.
    weight : (classes, units)
    bias : (classes,)
    """

    layer: str
    classes: tuple[str, ...]
    weight: Array
    bias: Array

    def __call__(self, features: Array) -> Array:
        """Return (rows, classes) logits for (rows, units) features."""
        return features @ self.weight.T + self.bias

    def select(self, classes: Mapping[str, str]) -> Self:
        """Keep one output per action, named after the action. `classes` gives each action's class."""
        keep = self.rows(list(classes.values()))
        for (action, name), row in zip(classes.items(), keep, strict=True):
            if row < 0:
                raise InputError(
                    f"The action {action!r} needs the network's readout, which has no class {name!r}. "
                    f"{suggest(name, self.classes, cutoff=0)} Name the class in a 'kinetics' column of the "
                    "stimulus table, or give the action's stimuli the role 'calibration'."
                )
        return replace(self, classes=tuple(classes), weight=self.weight[keep], bias=self.bias[keep])

    def rows(self, names: Sequence[str] | Array) -> Array:
        """Return the output that has each name, letter case and underscores aside, or -1."""
        rows = {plain_words(name): row for row, name in enumerate(self.classes)}
        return np.array([rows.get(plain_words(name), -1) for name in names], int)

    def extended(self, other: "Readout") -> Self:
        """Add another readout's classes, in place of any that have the same names or the same weights."""
        taken = {row.tobytes() for row in other.weight}
        keep = (other.rows(self.classes) < 0) & [row.tobytes() not in taken for row in self.weight]
        classes = (*np.array(self.classes)[keep].tolist(), *other.classes)
        weight, bias = np.r_[self.weight[keep], other.weight], np.r_[self.bias[keep], other.bias]
        return replace(self, classes=classes, weight=weight, bias=bias)


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """Named layers for each stimulus, and the network's readout.

    Attributes
    ----------
    stimuli
        The stimulus of each row.
    layers : name -> (stimuli, units) float32
        From early to late. The last is the one that decoders predict, unless they name others.
    readout
        The classifier, if the network has one.
    backbone
        What made the features, for reports.
    z_scored
        The layers whose columns came in units of their own, and were z-scored. Each fit does that again on its own
        training stimuli.
    """

    stimuli: tuple[str, ...]
    layers: Mapping[str, Array]
    readout: Readout | None = None
    backbone: str = ""
    z_scored: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        layers = {name: _as_array(layer) for name, layer in self.layers.items()}
        object.__setattr__(self, "layers", layers)
        for name, layer in layers.items():
            if layer.ndim != 2 or len(layer) != len(self.stimuli) or not np.isfinite(layer).all():
                raise InputError(
                    f"The layer {name!r} must hold one row of finite numbers for each of the "
                    f"{len(self.stimuli)} stimuli. Its shape is {layer.shape}."
                )

    def __repr__(self) -> str:
        layers = ", ".join(f"{name}: {layer.shape[1]}" for name, layer in self.layers.items())
        return f"Features({len(self.stimuli)} stimuli; {layers})"

    def layer(self, name: str) -> Array:
        """Return one (stimuli, units) layer."""
        if name not in self.layers:
            raise InputError(f"The features have no layer {name!r}. {suggest(name, self.layers)}")
        return self.layers[name]

    def take(self, stimuli: Sequence[str] | Array) -> Self:
        """Keep the named stimuli, in the order given."""
        known = pd.Index(self.stimuli)
        if len(twice := known[known.duplicated()].unique()):
            raise InputError(f"The features have several rows for {listing(twice)}. Give each stimulus one.")
        rows = known.get_indexer(list(stimuli))
        if (rows < 0).any():
            raise InputError(
                f"There are no features for the stimuli {listing(np.asarray(stimuli)[rows < 0])}."
            )
        layers = {name: layer[rows] for name, layer in self.layers.items()}
        return replace(self, stimuli=tuple(map(str, stimuli)), layers=layers)

    def z_scored_on(self, stimuli: Sequence[str] | Array) -> Self:
        """Scale the `z_scored` layers by the mean and spread of some stimuli, so that no other has a say."""
        if not (names := set(self.z_scored) & set(self.layers)):
            return self
        known = self.take(np.unique(stimuli)).layers
        scaled = {name: z_score(self.layers[name], known[name]) for name in names}
        return replace(self, layers=dict(self.layers) | scaled)


def _as_array(layer: object) -> Array:
    """Take a DataFrame or nested lists as float32, and leave an array as it is."""
    return layer if isinstance(layer, np.ndarray) else np.asarray(layer, np.float32)


def z_score(rows: Array, reference: Array) -> Array:
    """Scale (rows, units) as would give some reference rows the mean 0 and the standard deviation 1, in float32.

    A column that varies there by rounding alone becomes 0.
    """
    mean, spread = reference.mean(axis=0, dtype=float), reference.std(axis=0, dtype=float)
    varies = spread > 1e-13 * np.abs(reference).max(axis=0)
    return ((rows - mean) / np.where(varies, spread, np.inf)).astype(np.float32)
