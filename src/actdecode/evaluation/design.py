"""A protocol applied to some responses: all that is settled before any decoder is fitted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Responses
from actdecode.data.findings import ALPHA, Meaning
from actdecode.data.metrics import Metric, membership
from actdecode.evaluation.confounds import find_confound
from actdecode.evaluation.folds import Fold, make_folds
from actdecode.evaluation.nulls import Null
from actdecode.evaluation.partitions import Folds
from actdecode.evaluation.protocols import Protocol, preset
from actdecode.evaluation.repeats import refuse_copies, refuse_twins
from actdecode.evaluation.shuffling import Shuffler
from actdecode.evaluation.timeline import Timeline

Siblings = tuple[Fold, ...]
"""Folds with the same training samples and candidates, such as those that calibrate one subject on different videos."""


@dataclass(frozen=True, eq=False)
class Design:
    """Checked folds, with their nulls and their words. It holds for every decoder and region.

    Attributes
    ----------
    name
        The protocol's.
    responses
        With the roles that the protocol gives them. Without values, the checks that need those are skipped.
    timeline
        When each of the responses was measured.
    """

    name: str
    protocol: Protocol
    responses: Responses
    folds: list[Fold]
    timeline: Timeline

    @classmethod
    def of(
        cls,
        responses: Responses,
        protocol: str | Protocol,
        settings: Folds | None = None,
        name: str = "",
        twins: Sequence[tuple[str, str]] = (),
    ) -> Self:
        """Split the responses, or say why they cannot support the protocol.

        Parameters
        ----------
        protocol
            A `Protocol`, or the name of a preset.
        settings
            How finely it splits the data.
        name
            What tables and messages call it. By default, the protocol's own words.
        twins
            The pairs of stimuli that share footage.
        """
        name = name or str(protocol)
        protocol = protocol if isinstance(protocol, Protocol) else preset(protocol)
        responses.require_labels()
        with under(name):
            responses = protocol.prepare(responses)
            timeline = Timeline.of(responses)
            folds = make_folds(responses, protocol.splits(responses, settings or Folds()), timeline)
            refuse_twins(responses, folds, twins)
            refuse_copies(responses, folds)
        return cls(name, protocol, responses, folds, timeline)

    def labelling(self, responses: Responses) -> Responses:
        """Return other voxels of the same samples, with the labels that the protocol gave them."""
        return replace(responses, samples=self.responses.samples)

    @cached_property
    def tested(self) -> Array:
        """The positions of the test samples, fold after fold."""
        return np.concatenate([fold.test for fold in self.folds])

    @cached_property
    def siblings(self) -> list[Siblings]:
        """The folds in order, grouped so that none is fitted twice."""
        groups = groupby(self.folds, lambda fold: (fold.train.tobytes(), fold.actions))
        return [tuple(group) for _, group in groups]

    @cached_property
    def actions(self) -> tuple[str, ...]:
        """Every fold's candidates, in order."""
        return tuple(sorted({action for fold in self.folds for action in fold.actions}))

    @cached_property
    def meaning(self) -> Meaning:
        """What the protocol asks of these responses, in words."""
        return self.protocol.meaning(self.responses, self.folds)

    @cached_property
    def nulls(self) -> list[Null]:
        """What a result must reject, the main one first."""
        return self.protocol.nulls(self.responses, self.folds)

    @cached_property
    def shufflers(self) -> list[Shuffler]:
        """The `nulls`, on the tested samples."""
        return [Shuffler.of(null, self.responses, self.folds) for null in self.nulls]

    @cached_property
    def within_subjects(self) -> bool:
        """Whether every fold trains and tests on one and the same subject."""
        subject = self.responses.label("subject")
        return all(len(set(subject[np.r_[fold.train, fold.test]])) == 1 for fold in self.folds)

    @property
    def dependence(self) -> str:
        """Whether test samples also train other folds, as in `Predictions`."""
        if not self.shufflers[0].dependent:
            return "none"
        return "within subjects" if self.within_subjects else "across subjects"

    @cached_property
    def confound(self) -> str:
        """What else in the design predicts the labels, if anything does."""
        return find_confound(self.responses, self.timeline, self.folds, self.shufflers)

    def require_unconfounded(self) -> None:
        """Refuse a design that has a `confound`, since no permutation test of it is valid."""
        if self.confound:
            raise InputError(f"The protocol {self.name!r} is confounded in these data. {self.confound}")

    @property
    def obstacle(self) -> str:
        """Why no result could be significant, if that is so."""
        if (smallest := self.shufflers[0].smallest_p) <= ALPHA + 1e-9:
            return ""
        ways = round(1 / smallest)
        return (
            f"The labels can be permuted in only {ways} distinct way{'s' * (ways > 1)}, so no p-value can reach "
            f"{ALPHA}. {self.nulls[0].remedy}"
        )

    def spread(self, tables: Sequence[Array]) -> Array:
        """Stack each fold's (test samples, candidates) table as one (tested, `actions`), with NaN for the rest."""
        stacked, start = np.full((len(self.tested), len(self.actions)), np.nan, np.float32), 0
        for fold, table in zip(self.folds, tables, strict=True):
            stacked[start : start + len(table), np.searchsorted(self.actions, fold.actions)] = table
            start += len(table)
        return stacked

    def chance(self, metric: Metric) -> tuple[float, float]:
        """Return the lowest and the highest chance level that a run can report. They differ if actions are unbalanced.

        Chance is what a decoder's answers would score on shuffled labels. It is lowest for one that always names a
        subject's rarest actions, and highest for one that names the commonest.
        """
        samples = self.responses.samples.iloc[self.tested]
        candidates = self.spread([np.zeros((len(fold.test), len(fold.actions))) for fold in self.folds])
        subject = samples["subject"].to_numpy()
        label, labels = pd.factorize(samples["action"])
        shown = pd.DataFrame(membership(labels, self.actions)[label], dtype=int)
        counts = shown.groupby(subject).transform("sum").to_numpy()
        levels = []
        for sign in (-1, 1):
            chance = metric.score(samples, candidates + sign * counts, self.actions)[1]
            levels.append(float(pd.Series(chance).groupby(subject).mean().mean()))
        return min(levels), max(levels)


@contextmanager
def under(protocol: str) -> Iterator[None]:
    """Name the protocol in any refusal."""
    try:
        yield
    except InputError as error:
        raise InputError(f"The protocol {protocol!r} cannot run: {error}") from error
