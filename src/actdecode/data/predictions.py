"""What a decoder said about each test sample. Every table and figure comes from this."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from actdecode.data.arrays import Array
from actdecode.data.codec import storable
from actdecode.data.findings import CEILING, MATCHED, RANDOM, Meaning, Significance, Tags
from actdecode.data.metrics import METRICS, Metric, Recorded, membership


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """One decoder's answers under one protocol, in one region.

    Attributes
    ----------
    samples
        One row per test sample: ``subject``, ``stimulus``, ``action``, ``run`` and ``fold``; ``pairwise``
        (the share of the fold's other videos that its own beat) and ``identify`` (whether it beat them all)
        with the number of ``videos``; ``top1_strict`` and ``top5_strict`` (its scores with strict scaling);
        and ``block``, which numbers the groups of samples whose errors may go together.
    actions
        The columns of `log_probabilities`.
    log_probabilities : (samples, actions)
        NaN where an action was not a candidate in the sample's fold, or could not be named.
    scaling
        ``subject`` if any test subject was scaled by their own unlabelled test rows; else ``strict`` or ``none``.
    details
        ``voxels`` and, after PCA, ``components``: the mean numbers that the folds used. After alignment on a
        film, also ``shared_dimensions`` and ``time_bins``.
    tags
        The decoder, protocol, region, control and label.
    meaning
        The protocol in words.
    significance
        The test against chance, with its ``p`` and ``verdict``.
    dependence
        Whether test samples also trained other folds: ``across subjects``, only ``within subjects``, or ``none``.
    own_metrics
        The title of each metric that the user added, by name. Their values are columns of `samples`.
    """

    samples: pd.DataFrame
    actions: tuple[str, ...]
    log_probabilities: Array
    scaling: str
    details: dict[str, float]
    tags: Tags
    meaning: Meaning
    significance: Significance = field(default_factory=Significance)
    dependence: str = "across subjects"
    own_metrics: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        mean = self.scores().mean(numeric_only=True)
        accuracy = f"top-1 {mean['top1']:.1%} (chance {mean['chance']:.1%}), {self.significance.verdict}"
        return f"Predictions({self.decoder}, {self.protocol}, {len(self.samples)} samples, {accuracy})"

    @property
    def protocol(self) -> str:
        """The protocol's name."""
        return self.tags.protocol

    @property
    def decoder(self) -> str:
        """The decoder's name in the tables, where controls are ``ceiling`` and ``NAME-random``."""
        controls = {"ceiling": CEILING, "random-features": self.tags.decoder + RANDOM}
        return controls.get(self.tags.control, self.tags.decoder)

    @property
    def roi(self) -> str:
        """The region's name in the tables, where controls are ``NAME-matched``."""
        return self.tags.region + (MATCHED if self.tags.control == "size-matched" else "")

    @property
    def name(self) -> tuple[str, str, str]:
        """The decoder, protocol and region."""
        return self.decoder, self.protocol, self.roi

    def tagged(self, **tags: Any) -> Self:
        """Return the same predictions with some of their `tags` changed."""
        return replace(self, tags=replace(self.tags, **tags))

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """All that the predictions are scored by."""
        return (*METRICS, *(Recorded(name, title) for name, title in self.own_metrics.items()))

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """`samples`, with each one's ``predicted`` action and its ``confidence``, the true action's
        ``probability`` and ``rank``, and every metric with its chance level.

        Of several true actions, the best placed counts.
        """
        videos = self.samples["videos"].where(self.samples["videos"] > 1)
        samples = self.samples.assign(chance_identify=1 / videos, chance_pairwise=0.5)
        logs = np.where(np.isnan(self.log_probabilities), -np.inf, self.log_probabilities)
        named = np.isfinite(logs).any(axis=1)
        label, labels = pd.factorize(samples["action"])
        own = np.where(membership(labels, self.actions)[label], logs, -np.inf).max(axis=1)
        columns = {
            "predicted": np.where(named, np.array(self.actions)[logs.argmax(axis=1)], ""),
            "confidence": np.where(named, np.exp(logs.max(axis=1)), np.nan),
            "probability": np.where(named, np.exp(own), np.nan),
            "rank": np.where(named, 1 + (logs > own[:, None]).sum(axis=1), np.nan),
        }
        for metric in self.metrics:
            value, chance = metric.score(samples, self.log_probabilities, self.actions)
            columns |= {metric.name: value, metric.chance_name: chance}
        return samples.assign(**columns)

    def scores(self) -> pd.DataFrame:
        """Return one row per subject, with accuracies and chance levels as fractions.

        ``balanced`` is top-1 with every action weighted alike.
        """
        outcomes, values, chances = self.outcomes, {}, {}
        subject, subjects = pd.factorize(outcomes["subject"])
        for metric in self.metrics:
            weights = metric.weights(outcomes)
            values[metric.name] = _means(outcomes[metric.name], weights, subject)
            chances[metric.chance_name] = _means(outcomes[metric.chance_name], weights, subject)
        strict = {name: _means(outcomes[name], 1, subject) for name in ("top1_strict", "top5_strict")}
        labels = {"decoder": self.decoder, "protocol": self.protocol, "roi": self.roi, "subject": subjects}
        sizes = {"samples": np.bincount(subject), "voxels": self.details["voxels"], "scaling": self.scaling}
        return pd.DataFrame(labels | values | strict | chances | sizes)


def _means(values: pd.Series, weights: Array | float, groups: Array) -> Array:
    """Return each group's weighted mean of the values that are not missing."""
    total = np.bincount(groups, values.fillna(0) * weights)
    weight = np.bincount(groups, values.notna() * weights)
    return total / np.where(weight > 0, weight, np.nan)
