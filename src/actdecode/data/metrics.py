"""What counts as a right answer, and what chance would score. `check`, `run` and the report all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from actdecode.data.arrays import Array
from actdecode.data.errors import InputError, suggest
from actdecode.data.names import split_actions


class Metric:
    """A score for each test sample. To add one, subclass this, name it, and write `credit`.

    Attributes
    ----------
    name
        Its column in the tables.
    title
        Its heading in the report.
    """

    name: str
    title: str

    @property
    def chance_name(self) -> str:
        """The column of its chance level."""
        return f"chance_{self.name}"

    def credit(self, log_probabilities: Array, actions: Sequence[str]) -> Array:
        """Say what each answer would be worth, from 0 to 1, if each action were the true one.

        Parameters
        ----------
        log_probabilities : (samples, actions)
            NaN where an action was not a candidate.
        actions
            The names of the columns.

        Returns
        -------
        (samples, actions)
        """
        raise NotImplementedError

    def weights(self, samples: pd.DataFrame) -> Array:
        """Return each sample's (samples,) weight in its subject's mean."""
        return np.ones(len(samples))

    def favour(self, samples: pd.DataFrame, log_probabilities: Array, actions: Sequence[str]) -> Array:
        """Return (samples,): what the answers to other labels would be worth, on average, if they had this one."""
        label, labels = pd.factorize(samples["action"])
        shown, candidates = membership(labels, actions), np.isfinite(log_probabilities)
        credit = by_label(np.where(candidates, self.credit(log_probabilities, actions), 0), shown)
        others = (by_label(candidates, shown) > 0) & (label[:, None] != np.arange(len(labels)))
        return ((credit * others).sum(axis=0) / np.maximum(others.sum(axis=0), 1))[label]

    def score(
        self, samples: pd.DataFrame, log_probabilities: Array, actions: Sequence[str]
    ) -> tuple[Array, Array]:
        """Return each sample's value and its chance level, both (samples,).

        Chance is what the same answer would score if the subject's labels were shuffled. That is one over the
        number of candidates, unless some actions are commoner than others.
        """
        label, labels = pd.factorize(samples["action"])
        shown = membership(labels, actions)
        candidates = np.isfinite(log_probabilities)
        credit = by_label(np.where(candidates, self.credit(log_probabilities, actions), 0), shown)

        subject = pd.factorize(samples["subject"])[0]
        counts = label_counts(subject, label, len(labels), self.weights(samples))
        chance = chance_level(credit, counts[subject] * by_label(candidates, shown))
        value = np.where(np.isnan(chance), np.nan, credit[np.arange(len(label)), label])
        return value.astype(float), chance


@dataclass(frozen=True)
class TopK(Metric):
    """Whether the true action is among the first `k` answers. Ties share the credit."""

    k: int

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"top{self.k}"

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"Top-{self.k}"

    @property
    def chance_name(self) -> str:
        return "chance" if self.k == 1 else f"chance{self.k}"

    def credit(self, log_probabilities: Array, actions: Sequence[str] = ()) -> Array:
        """
        >>> TopK(1).credit(np.array([[3.0, 1, 2], [1, 1, 0]]))
        array([[1. , 0. , 0. ],
               [0.5, 0.5, 0. ]], dtype=float32)
        """
        scores = np.where(np.isnan(log_probabilities), -np.inf, log_probabilities)
        last = min(self.k, scores.shape[1])
        threshold = np.partition(scores, -last, axis=1)[:, [-last]]
        above, tied = scores > threshold, scores == threshold
        places_left = last - above.sum(axis=1, keepdims=True)
        return above + tied * (places_left / tied.sum(axis=1, keepdims=True)).astype(np.float32)


class Balanced(Metric):
    """Top-1 accuracy with every action weighted alike."""

    name, title = "balanced", "Balanced"

    def credit(self, log_probabilities: Array, actions: Sequence[str]) -> Array:
        return TOP1.credit(log_probabilities)

    def weights(self, samples: pd.DataFrame) -> Array:
        return 1 / samples.groupby(["subject", "action"])["action"].transform("size").to_numpy()


@dataclass(frozen=True)
class Recorded(Metric):
    """A score whose values are already a column of the samples, as is its chance level."""

    name: str
    title: str

    def weights(self, samples: pd.DataFrame) -> Array:
        return np.asarray(samples.get(f"weight_{self.name}", super().weights(samples)))

    def favour(self, samples: pd.DataFrame, log_probabilities: Array, actions: Sequence[str]) -> Array:
        return np.zeros(len(samples))

    def score(
        self, samples: pd.DataFrame, log_probabilities: Array, actions: Sequence[str]
    ) -> tuple[Array, Array]:
        return samples[self.name].to_numpy(), samples[self.chance_name].to_numpy()


TOP1, TOP5 = TopK(1), TopK(5)
METRICS = (TOP1, TOP5, Recorded("pairwise", "Pairwise"), Recorded("identify", "Identify"), Balanced())
"""What every experiment is scored by."""


def find_metric(name: str, known: Sequence[Metric]) -> Metric:
    """Return the metric of some name."""
    named = {metric.name: metric for metric in known}
    if name not in named:
        raise InputError(f"There is no measure {name!r}. {suggest(name, named)}")
    return named[name]


def label_counts(subject: Array, label: Array, labels: int, weights: Array | float = 1) -> Array:
    """Count the labels that each subject's answers are compared with for their chance level.

    They are the subject's own. But shuffling changes nothing for a subject who has only one label, as a patient has
    one diagnosis, so such a subject gets everyone's.

    Parameters
    ----------
    subject, label : (samples,) int
        Codes from 0.
    labels
        The number of labels.
    weights : (samples,)

    Returns
    -------
    (subjects, labels)
    """
    counts = np.zeros((subject.max() + 1, labels), np.float32)
    np.add.at(counts, (subject, label), weights)
    has_one_label = (counts > 0).sum(axis=1) == 1
    counts[has_one_label] = counts.sum(axis=0)
    return counts


def chance_level(credit: Array, counts: Array) -> Array:
    """Return the (samples,) means of (samples, labels) credit, weighted by the labels' counts. NaN if all are 0."""
    total = counts.sum(axis=1, dtype=float)
    return (credit * counts).sum(axis=1, dtype=float) / np.where(total > 0, total, np.nan)


def membership(labels: Sequence[str] | Array | pd.Index, actions: Sequence[str]) -> Array:
    """Return (labels, actions) booleans: which actions each label names. A label such as ``a;b`` names two."""
    columns = {action: column for column, action in enumerate(actions)}
    shown = np.zeros((len(labels), len(actions)), bool)
    for row, label in enumerate(labels):
        names = [label] if label in columns else split_actions(label)
        shown[row, [columns[name] for name in names if name in columns]] = True
    return shown


def by_label(credit: Array, shown: Array) -> Array:
    """Turn (samples, actions) credit into (samples, labels). A label with several actions is hit by any of them."""
    if shown.sum(axis=1).max() <= 1:
        return credit[:, shown.argmax(axis=1)] * shown.any(axis=1)
    return np.minimum(credit.astype(np.float32) @ shown.T.astype(np.float32), 1)
