"""What a decoder said about each test sample. Every table and figure comes from this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from actdecode.data.arrays import Array
from actdecode.data.codec import storable

MEASURES = (
    "top1",
    "top5",
    "pairwise",
    "identify",
    "top1_strict",
    "top5_strict",
    "chance",
    "chance5",
    "chance_identify",
)


WHOLE = "all"
"""The region that is all voxels."""
CEILING, RANDOM, MATCHED = "ceiling", "-random", "-matched"
"""The controls' names: a decoder, the ending of a decoder, and the ending of a region."""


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
        and ``shuffle_p`` (the p-value of its fold and subject, from shuffling their labels).
    actions
        The columns of `log_probabilities`.
    log_probabilities : (samples, actions)
        NaN where an action was not a candidate in the sample's fold, or could not be named.
    scaling
        ``subject`` if any test subject was scaled by their own unlabelled test rows; else ``strict`` or ``none``.
    details
        ``voxels`` and, after PCA, ``components``: the mean numbers that the folds used.
    """

    samples: pd.DataFrame
    actions: tuple[str, ...]
    log_probabilities: Array
    protocol: str
    scaling: str
    details: dict[str, float]
    decoder: str = "default"
    roi: str = WHOLE

    def __repr__(self) -> str:
        mean = self.scores().mean(numeric_only=True)
        accuracy = f"top-1 {mean['top1']:.1%} (chance {mean['chance']:.1%})"
        return f"Predictions({self.decoder}, {self.protocol}, {len(self.samples)} samples, {accuracy})"

    @property
    def name(self) -> tuple[str, str, str]:
        """The decoder, protocol and region."""
        return self.decoder, self.protocol, self.roi

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """`samples`, with each one's ``predicted`` action and its ``confidence``, the true action's
        ``probability`` and ``rank``, ``top1``, ``top5``, and the chance levels."""
        logs, truth = self.log_probabilities, pd.Index(self.actions).get_indexer(self.samples["action"])
        candidates = np.isfinite(logs).sum(axis=1)
        named = np.where(candidates > 0, 1.0, np.nan)
        best, own = np.nan_to_num(logs, nan=-np.inf).argmax(axis=1), logs[np.arange(len(logs)), truth]
        # Chance is what these answers would score on the subject's labels in a random order. That is one
        # over the number of candidates unless some actions are commoner than others.
        subject = pd.factorize(self.samples["subject"])[0]
        counts = np.zeros((subject.max() + 1, len(self.actions)), np.float32)
        np.add.at(counts, (subject, truth), 1)
        shares = counts[subject] * np.isfinite(logs)
        likeliest = np.take_along_axis(shares, np.argsort(-logs, axis=1)[:, :5], 1).astype(float)
        chances = named[:, None] * likeliest / np.maximum(shares.sum(axis=1, keepdims=True), 1)
        return self.samples.assign(
            predicted=np.where(candidates > 0, np.array(self.actions)[best], ""),
            confidence=np.exp(logs[np.arange(len(logs)), best]),
            probability=np.exp(own),
            rank=named * (1 + (logs > own[:, None]).sum(axis=1)),
            top1=credit(logs, truth, 1),
            top5=credit(logs, truth, 5),
            chance=chances[:, 0],
            chance5=chances.sum(axis=1),
            chance_identify=1 / self.samples["videos"].where(self.samples["videos"] > 1),
        )

    def scores(self) -> pd.DataFrame:
        """Return one row per subject, with accuracies and chance levels as fractions.

        ``balanced`` is top-1 with every action weighted alike.
        """
        outcomes = self.outcomes
        subjects = outcomes.groupby("subject", sort=False)
        scores = subjects[list(MEASURES)].mean()
        scores["balanced"] = outcomes.groupby(["subject", "action"])["top1"].mean().groupby("subject").mean()
        scores = scores.assign(samples=subjects.size(), voxels=self.details["voxels"], scaling=self.scaling)
        labels = pd.DataFrame([self.name] * len(scores), columns=["decoder", "protocol", "roi"])
        return labels.join(scores.reset_index())


def credit(scores: Array, truth: Array, top: int) -> Array:
    """Return each row's credit for having its true column among the `top` scores. Ties share it evenly.

    >>> credit(np.array([[3.0, 1, 2], [1, 1, 0]]), np.array([0, 1]), top=1)
    array([1. , 0.5])
    """
    own = scores[np.arange(len(scores)), truth][:, None]
    ties = (scores == own).sum(axis=1)
    return np.clip((top - (scores > own).sum(axis=1)) / np.where(ties, ties, np.nan), 0, 1)
