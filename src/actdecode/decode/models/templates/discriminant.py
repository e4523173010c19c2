"""The default model once it is fitted: a linear discriminant with one Gaussian for each template."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from actdecode.data import Array, Features, Readout
from actdecode.data.codec import storable
from actdecode.decode.models.templates.prior import directions, krige, meanings
from actdecode.decode.scores import Scores

UNSAID = 0.15
"""What an action's videos share beyond the meaning of its name, relative to what is each video's own. The data
overrule this wherever an action has two training videos."""
GAIN_RANGE = (0.5, 1.5)
"""A batch's own gain, relative to the group's."""


@storable
@dataclass(frozen=True)
class Shrinkage:
    """How little the templates are taken at face value.

    Attributes
    ----------
    noise
        The share of an average template's power that is taken to be noise.
    gain
        How much of its template a response is expected to show.
    equalising
        From 0 to 1: how far the templates are brought to one length. At 1 the classifier correlates, which
        amounts to fitting a gain to each response.
    """

    noise: float
    gain: float
    equalising: float

    def with_less_noise(self, share: float) -> "Shrinkage":
        """Return the shrinkage for templates that have only a `share` of the noise, through more samples."""
        signal = self.gain / (1 + self.noise)  # the share of a typical template that a new response repeats
        signal /= signal + (1 - signal) * share
        return replace(self, noise=self.noise * share, gain=signal * (1 + self.noise * share))


def log_likelihoods(
    products: Array, gram: Array, mixtures: Array, gain: Array | float, equalising: Array | float
) -> Array:
    """Return (..., samples, columns) Gaussian log-likelihoods of mixtures of templates, up to a factor.

    Parameters
    ----------
    products, gram : (..., samples, templates), (..., templates, templates)
        The samples' and the templates' inner products with the templates.
    mixtures : (..., templates, columns)
    gain, equalising
        As in `Shrinkage`.
    """
    power = np.maximum((mixtures * (gram @ mixtures)).sum(axis=-2, keepdims=True), 1e-12)
    stretch = (power.mean(axis=-1, keepdims=True) / power) ** (equalising / 2)
    return stretch * (products @ mixtures) - gain / 2 * stretch**2 * power


@storable
@dataclass(frozen=True, eq=False)
class Discriminant:
    """One template for each video that was seen more than once, and one for all of an action's other videos.

    Every expected response, zero-shot ones too, is a mixture of the templates. So a row's inner products with
    the templates are all that the decision function needs.

    Attributes
    ----------
    weights : (templates, voxels)
        A row's inner products with the templates, in the Mahalanobis metric, are ``row @ weights.T``.
    gram : (templates, templates)
        The templates' own inner products, with a mean of 1 on the diagonal.
    noise : (templates,)
        How much of each diagonal entry is taken to be noise.
    video, action : (templates,) str
        The video is empty for a template that pools several.
    layers : name -> (templates, features)
        The videos' features, if there are any.
    log_prior : (actions,) or None
        How common each action is. Decoders of format 1 have none, and treat pooled templates as videos.
    gain_per_strength
        A person's gain as a multiple of their `strength`. None unless the templates are a group's.
    """

    weights: Array
    gram: Array
    noise: Array
    video: Array
    action: Array
    layers: dict[str, Array] = field(default_factory=dict)
    inverse_temperature: Array = field(default_factory=lambda: np.ones((2, 2)))
    shrinkage: Shrinkage = Shrinkage(1, 0.75, 0)
    log_prior: Array | None = None
    gain_per_strength: float | None = None
    _zero_shot: dict[object, Array] = field(default_factory=dict, init=False)

    @cached_property
    def actions(self) -> Array:
        """The (actions,) names, in sorted order."""
        return np.unique(self.action)

    @cached_property
    def denoised(self) -> Array:
        """(templates, templates): each one's posterior mean, as a mixture of all, with `gram` as the prior."""
        return np.linalg.solve(self.gram + np.diag(self.noise), self.gram)

    def take(self, keep: Array) -> "Discriminant":
        """Keep the templates at some positions, among which every action has one."""
        rows = {name: getattr(self, name)[keep] for name in ("weights", "noise", "video", "action")}
        return replace(self, gram=self.gram[np.ix_(keep, keep)], layers={}, **rows)

    def decision_function(
        self, rows: Array, actions: Sequence[str], readout: Readout | None = None, novel: bool = False
    ) -> Scores:
        """Score actions, by their own videos or, for `novel` videos, by what their names have in common."""
        return self.from_products(rows @ self.weights.T, actions, readout, novel)

    def from_products(
        self, products: Array, actions: Sequence[str], readout: Readout | None = None, novel: bool = False
    ) -> Scores:
        """Return `decision_function` from the rows' (samples, templates) inner products with the templates."""
        mixtures, action = self._expected(actions, readout, novel)
        known = np.asarray(actions)[:, None] == self.actions
        prior = 0 if self.log_prior is None else known @ self.log_prior
        return Scores(self._log_likelihood(products, mixtures, known.any()), action, prior)

    def coefficients(self, actions: Sequence[str], readout: Readout | None = None) -> Array:
        """Return (actions, voxels) weights: the mean of those of each action's templates."""
        mixtures, action = self._expected(actions, readout, novel=False)
        slopes = log_likelihoods(np.eye(len(self.gram)), self.gram, mixtures, 0, self.shrinkage.equalising)
        member = action == np.arange(len(actions))[:, None]
        return (member / member.sum(axis=1, keepdims=True)) @ slopes.T @ self.weights

    def match(self, rows: Array, candidates: Features) -> Array | None:
        """Score videos by their own templates, or else by the templates that their features predict."""
        own = self.video[:, None] == np.array(candidates.stimuli)
        mixtures = self.denoised @ (own / np.maximum(own.sum(axis=0), 1))
        if (unseen := ~own.any(axis=0)).any():
            if not self.layers:
                return None
            known = [directions(layer, layer) for layer in self.layers.values()]
            asked = [directions(candidates.layer(name)[unseen], layer) for name, layer in self.layers.items()]
            crosses = [first @ second.T for first, second in zip(known, asked, strict=True)]
            mixtures[:, unseen] = krige(self.gram, [layer @ layer.T for layer in known], crosses)
        return self._log_likelihood(rows @ self.weights.T, mixtures, own.any())

    def strength(self, products: Array) -> float:
        """Return how large some responses are beside the templates, from their (samples, templates) inner products."""
        own = np.square(self.denoised.T @ self.gram @ self.denoised).mean()
        return float(np.sqrt(np.square(products @ self.denoised).mean() / (own or 1)))

    def for_batch(self, rows: Array) -> tuple["Batch", Array]:
        """Return the rows' inner products with the templates, and the model that reads those.

        People differ in how strongly they show the group's patterns, so the batch sets its own gain.
        """
        products, gain = rows @ self.weights.T, self.shrinkage.gain
        if self.gain_per_strength:
            gain *= float(np.clip(self.gain_per_strength * self.strength(products) / gain, *GAIN_RANGE))
        given = {part.name: getattr(self, part.name) for part in fields(self) if part.init}
        given.update(
            weights=np.eye(len(self.gram), dtype=np.float32), shrinkage=replace(self.shrinkage, gain=gain)
        )
        batch = Batch(**given)
        vars(batch).update(denoised=self.denoised, _zero_shot=self._zero_shot)  # neither is worked out twice
        return batch, products

    def _expected(self, actions: Sequence[str], readout: Readout | None, novel: bool) -> tuple[Array, Array]:
        """Return the (templates, columns) mixtures that the actions may evoke, and each column's action."""
        seen = np.asarray(actions)[:, None] == self.action
        if novel:  # a template that pools all of an action's videos already stands for a new one
            alone = seen.sum(axis=1, keepdims=True) == 1
            seen &= alone & (self.video == "") & (self.log_prior is not None)
        action, templates = np.nonzero(seen)
        mixtures = self.denoised[:, templates]
        if len(rest := np.flatnonzero(~seen.any(axis=1))):
            named = self._by_name(tuple(actions[number] for number in rest.tolist()), readout)
            action, mixtures = np.r_[action, rest], np.c_[mixtures, named]
        order = np.argsort(action, kind="stable")
        return mixtures[:, order], action[order]

    def _by_name(self, actions: tuple[str, ...], readout: Readout | None) -> Array:
        """Return the (templates, actions) mixtures that predict the template of a new video of each action."""
        if (actions, readout) not in self._zero_shot:
            kernels = [self.action[:, None] == self.action]
            crosses = [self.action[:, None] == np.array(actions)]
            start = [1.0]
            if readout is not None:
                known, asked = (meanings(names, readout, self.action) for names in (self.action, actions))
                kernels.append(known @ known.T)
                crosses.append(known @ asked.T)
                start = [UNSAID, 1.0]
            self._zero_shot[actions, readout] = self.denoised @ krige(self.gram, kernels, crosses, start)
        return self._zero_shot[actions, readout]

    def _log_likelihood(self, products: Array, mixtures: Array, any_known: bool) -> Array:
        return log_likelihoods(products, self.gram, mixtures, self.shrinkage.gain, self.shrinkage.equalising)


class Batch(Discriminant):
    """A `Discriminant` for responses that were centred on their own mean, and so lost what they had in common.

    Where every candidate is predicted rather than known, the predictions are centred alike.
    """

    def _log_likelihood(self, products: Array, mixtures: Array, any_known: bool) -> Array:
        if not any_known:
            products, mixtures = (
                products - products.mean(axis=0),
                mixtures - mixtures.mean(axis=1, keepdims=True),
            )
        return super()._log_likelihood(products, mixtures, any_known)
