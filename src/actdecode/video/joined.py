"""Several backbones as one: their layers side by side, and one readout that averages theirs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import ConfigDict, Discriminator, Field, RootModel, Tag, model_validator

from actdecode.data import Array, Features, InputError, Readout, listing
from actdecode.video.backbone import Backbone

JOINT = "joint"


class Backbones(RootModel[Annotated[tuple[Backbone, ...], Field(min_length=1)]]):
    """The backbones of a study's ``[[features]]`` tables."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="after")
    def _named_apart(self) -> Self:
        if repeated := [name for name, count in Counter(map(_name, self.root)).items() if count > 1]:
            raise ValueError(
                f"several backbones are called {listing(repeated)}. Give each a 'name' of its own"
            )
        return self

    @property
    def named(self) -> dict[str, Backbone]:
        """Each backbone, by the name that its layers start with."""
        return {_name(backbone): backbone for backbone in self.root}

    @property
    def backbone(self) -> str:
        """What the backbones are, in one line."""
        return " + ".join(backbone.backbone for backbone in self.root)

    @property
    def open_vocabulary(self) -> bool:
        """Never: their joint readout is made for the study's own actions."""
        return False


Network = Annotated[
    Annotated[Backbone, Tag("backbone")] | Annotated[Backbones, Tag("backbones")],
    Discriminator(lambda value: "backbones" if isinstance(value, list | tuple | Backbones) else "backbone"),
]
"""One backbone, or a list of them."""


def each_backbone(network: Backbone | Backbones) -> tuple[Backbone, ...]:
    """Return the backbones of one or several."""
    return network.root if isinstance(network, Backbones) else (network,)


def _name(backbone: Backbone) -> str:
    name = Path(backbone.backbone).name
    return backbone.name or (f"{name} {backbone.text}" if backbone.text else name)


def join_features(parts: Mapping[str, Features], actions: Sequence[str] = ()) -> Features:
    """Put the features of several backbones side by side.

    Parameters
    ----------
    parts
        Features of the same stimuli, by a name for each backbone.
    actions
        The actions to be named. Only the readouts that know most of them are joined.

    Returns
    -------
    Features
        With each part's layers as ``NAME/LAYER``, and last a layer ``joint``. That joins the layers that the
        readouts read, and its readout gives the mean of their logits. If there is no readout, it joins each
        part's last layer, with rows of length 1.
    """
    if not parts:
        raise InputError("There are no features to join.")
    stimuli = next(iter(parts.values())).stimuli
    parts = {name: features.take(stimuli) for name, features in parts.items()}
    layers = {f"{name}/{layer}": part.layers[layer] for name, part in parts.items() for layer in part.layers}
    readouts = {f"{name}/{part.readout.layer}": part.readout for name, part in parts.items() if part.readout}
    if readouts := _widest(readouts, actions):
        layers[JOINT], readout = _averaged([layers[name] for name in readouts], list(readouts.values()))
    else:
        last = [list(part.layers.values())[-1] for part in parts.values()]
        lengths = [np.linalg.norm(layer, axis=1, keepdims=True).clip(1e-12) for layer in last]
        layers[JOINT] = np.hstack([x / length for x, length in zip(last, lengths, strict=True)])
        readout = None
    z_scored = tuple(f"{name}/{layer}" for name, part in parts.items() for layer in part.z_scored)
    return Features(
        stimuli, layers, readout, "; and ".join(part.backbone for part in parts.values()), z_scored
    )


def _widest(readouts: dict[str, Readout], actions: Sequence[str]) -> dict[str, Readout]:
    """Keep the readout that knows most of the actions and those that know the same, each with those alone."""
    known = {
        name: [action for action in actions or readout.classes if readout.rows([action])[0] >= 0]
        for name, readout in readouts.items()
    }
    most = max(known.values(), key=len, default=[])
    return {
        name: readout.select(dict(zip(most, most, strict=True)))
        for name, readout in readouts.items()
        if most and (readout.rows(most) >= 0).all()
    }


def _averaged(layers: list[Array], readouts: list[Readout]) -> tuple[Array, Readout]:
    """Return the layers as one, and the readout of it whose logits are the mean of theirs.

    Each layer is stretched and its weights shrunk alike, which leaves its logits as they were, until the
    classes lie equally far apart in each. So every network has an equal say in which actions are alike.
    """
    spreads = [float(np.linalg.norm(r.weight - r.weight.mean(axis=0))) or 1.0 for r in readouts]
    stretches = [spread / float(np.linalg.norm(spreads)) for spread in spreads]
    layer = np.hstack([x * stretch for x, stretch in zip(layers, stretches, strict=True)])
    weight = np.hstack([r.weight / stretch for r, stretch in zip(readouts, stretches, strict=True)])
    bias = np.mean([readout.bias for readout in readouts], axis=0)
    return layer, Readout(JOINT, readouts[0].classes, weight / len(readouts), bias)
