"""The default decoder once it is fitted: a bank of noise-whitened templates, and the ways to mix them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from actdecode.data import Array, Arrays, Features, Readout
from actdecode.data.arrays import nest, unnest
from actdecode.decode.evidence import Evidence
from actdecode.decode.prior import directions, krige, meanings

EXPECTED_GAIN = 0.75
"""How much of a template a new person's response is expected to show."""
UNSAID = 0.15
"""What an action's videos share beyond the meaning of its name, relative to what is each video's own. The data
overrule this wherever an action has two training videos."""


@dataclass(frozen=True, eq=False)
class Bank:
    """One template per unit: a video that was seen more than once, or else all of an action's other videos.

    Attributes
    ----------
    weights : (units, voxels)
        A row's inner products with the templates, in the noise's metric, are ``row @ weights.T``.
    gram : (units, units)
        The templates' own inner products, with a mean of 1 on the diagonal.
    noise : (units,)
        How much of each diagonal entry is taken to be noise.
    video, action : (units,) str
        The video is empty for a unit that pools several.
    layers : name -> (units, features)
        The videos' features, if there are any.
    """

    weights: Array
    gram: Array
    noise: Array
    video: Array
    action: Array
    layers: dict[str, Array] = field(default_factory=dict)
    sharpness: Array = field(default_factory=lambda: np.ones((2, 2)))
    _mixtures: dict[object, Array] = field(default_factory=dict, init=False)

    @cached_property
    def denoised(self) -> Array:
        """(units, units): each template's posterior mean, as a mixture of all, with `gram` as the prior."""
        return np.linalg.solve(self.gram + np.diag(self.noise), self.gram)

    def evidence(self, rows: Array, actions: Sequence[str], readout: Readout | None, novel: bool) -> Evidence:
        """Score actions, by their own videos or, for `novel` videos, by what their names have in common."""
        return self.weigh(rows @ self.weights.T, actions, readout, novel)

    def weigh(
        self, products: Array, actions: Sequence[str], readout: Readout | None, novel: bool
    ) -> Evidence:
        """Return `evidence` from the rows' (samples, units) inner products with the templates."""
        seen = (np.asarray(actions)[:, None] == self.action) & (not novel)
        action, units = np.nonzero(seen)
        mixtures = self.denoised[:, units]
        if len(rest := np.flatnonzero(~seen.any(axis=1))):
            named = self._by_name(tuple(actions[number] for number in rest.tolist()), readout)
            action, mixtures = np.r_[action, rest], np.c_[mixtures, named]
        order = np.argsort(action, kind="stable")
        return Evidence(self._likelihood(products, mixtures[:, order]), action[order])

    def match(self, rows: Array, candidates: Features) -> Array | None:
        """Score videos by their own templates, or else by the templates that their features predict."""
        own = self.video[:, None] == np.array(candidates.stimuli)
        mixtures = self.denoised @ own
        if (unseen := ~own.any(axis=0)).any():
            if not self.layers:
                return None
            known = [directions(layer, layer) for layer in self.layers.values()]
            asked = [directions(candidates.layer(name)[unseen], layer) for name, layer in self.layers.items()]
            crosses = [first @ second.T for first, second in zip(known, asked, strict=True)]
            mixtures[:, unseen] = krige(self.gram, [layer @ layer.T for layer in known], crosses)
        return self._likelihood(rows @ self.weights.T, mixtures)

    def _by_name(self, actions: tuple[str, ...], readout: Readout | None) -> Array:
        """Return the (units, actions) mixtures that predict the template of a new video of each action."""
        if (actions, readout) not in self._mixtures:
            same = self.action[:, None] == np.array(actions)
            kernels, crosses = [self.action[:, None] == self.action], [same]
            start = [1.0]
            if readout is not None:
                known, asked = (meanings(names, readout, self.action) for names in (self.action, actions))
                kernels.append(known @ known.T)
                crosses.append(known @ asked.T)
                start = [UNSAID, 1.0]
            self._mixtures[actions, readout] = self.denoised @ krige(self.gram, kernels, crosses, start)
        return self._mixtures[actions, readout]

    def _likelihood(self, products: Array, mixtures: Array) -> Array:
        """Return the Gaussian log-likelihood of each mixture of templates, up to a factor."""
        return products @ mixtures - EXPECTED_GAIN / 2 * np.einsum("ut,ut->t", mixtures, self.gram @ mixtures)

    def to_arrays(self) -> Arrays:
        """Return all that was fitted, as plain arrays."""
        names = ("weights", "gram", "noise", "video", "action", "sharpness")
        return {name: getattr(self, name) for name in names} | nest("layers", self.layers)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Undo `to_arrays`."""
        plain = {name: array for name, array in arrays.items() if "/" not in name}
        return cls(layers=dict(sorted(unnest("layers", arrays).items())), **plain)
