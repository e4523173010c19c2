"""Permutation tests that refit and retune the decoder, under a protocol's main null."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from actdecode.data import Array, Responses
from actdecode.data.metrics import TOP1, by_label, chance_level, label_counts, membership
from actdecode.evaluation.answers import Job, answer_siblings
from actdecode.evaluation.design import Siblings
from actdecode.evaluation.loop import Experiment
from actdecode.evaluation.nulls import Null
from actdecode.evaluation.timeline import codes
from actdecode.store.digest import seeded

VERSION = 2
"""Raise this whenever a change alters a relabelling or its score, so that cached refits are not reused."""
USUAL = 199
ENOUGH = 10
"""Once this many refits have done as well as the truth, the usual test can no longer reach 0.05."""
CLEAR = 1 / 60
"""With a p-value this low, the remaining refits would all but never lift it over 0.05."""
STEPS = (0, 25, 59, USUAL)
QUICK_SECONDS = 300
"""The most that the usual test may be expected to take, on one core, to run without being asked for."""


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """Mean top-1 accuracy over subjects, with the true labels and with (permutations,) relabellings."""

    observed: float
    null: Array

    @property
    def as_good(self) -> int:
        """The number of relabellings that score at least as well as the truth."""
        return int((self.null >= self.observed - 1e-6).sum())

    @property
    def p(self) -> float:
        """(1 + b) / (1 + B), where b of the B relabellings score at least as well as the truth."""
        return (1 + self.as_good) / (1 + len(self.null))


def is_quick(experiment: Experiment) -> bool:
    """Say whether the usual number of refits is affordable. It is judged from sizes, never from a clock."""
    job, seconds = experiment.job, 0.0
    for folds in experiment.design.siblings:
        n = len(folds[0].train)
        if _shares_work(job, folds):
            seconds += 3e-4 + n * n * (5e-10 + 2e-8 / len(folds[0].actions))
        else:
            seconds += 0.03 * len(folds) + 1e-10 * n * n * (job.responses.values.shape[1] + 2 * n)
    return not job.decoder.trains_together and USUAL * seconds <= QUICK_SECONDS


def refit_until_decided(
    experiment: Experiment, observed: float, chance: float, title: str
) -> PermutationTest:
    """Run the usual test, but stop once its verdict is settled (Besag & Clifford 1991)."""
    test = PermutationTest(observed, np.zeros(0))
    for numbers in map(range, STEPS, STEPS[1:]):
        test = replace(test, null=np.r_[test.null, null_scores(experiment, numbers, chance, title)])
        if test.as_good >= ENOUGH or test.p <= CLEAR:
            break
    return test


def null_scores(experiment: Experiment, numbers: range, chance: float, title: str = "Permuting") -> Array:
    """Return the mean top-1 accuracy under each of some numbered relabellings, which all decoders and regions share.

    A relabelling can make common actions rare, and so move the chance level. Each accuracy is therefore given as its
    distance from its own chance level, added to the true labels' `chance`. With balanced actions that changes nothing.
    """
    job, design = experiment.job, experiment.design
    relabeller = Relabeller.of(design.nulls[0], job.responses)
    python_bound = len(numbers) > 20 and not all(_shares_work(job, folds) for folds in design.siblings)
    identity = "null", VERSION, numbers.start, numbers.stop, relabeller, design.tested
    gains = experiment.run(
        title, partial(_gains, job, relabeller, design.tested, numbers), identity, python_bound
    )
    subjects = job.responses.label("subject")[design.tested]
    return chance + pd.DataFrame(np.vstack(gains)).groupby(subjects).mean().mean().to_numpy(float)


@dataclass(frozen=True, eq=False)
class Relabeller:
    """Draws a null's relabellings.

    Attributes
    ----------
    unit, place : (samples,)
        Each sample's unit, numbered stratum by stratum, and its place among the unit's samples.
    stratum, start, size : (units,)
        Each unit's stratum, and where its samples stand in `members`.
    members : (samples,)
    moves
        The columns that a relabelling changes.
    rotates
        Whether each stratum's labels are rotated rather than shuffled. Its units are then in order of time.
    """

    unit: Array
    place: Array
    stratum: Array
    start: Array
    size: Array
    members: Array
    moves: tuple[str, ...]
    rotates: bool

    @classmethod
    def of(cls, null: Null, responses: Responses) -> "Relabeller":
        """Index a null's units. Their samples are sorted by set and video, so that like takes the place of like."""
        unit, stratum, _ = null.numbered(np.arange(len(responses)))
        size = np.bincount(unit)
        members = np.lexsort((responses.label("stimulus"), responses.label("set"), unit))
        start = np.cumsum(size) - size
        place = np.argsort(members) - start[unit]
        return cls(unit, place, stratum, start, size, members, null.moves, null.rotates)

    def indices(self, seed: int, number: int) -> Array:
        """Return, for each sample, the sample whose labels it takes in one relabelling."""
        keys = seeded("relabel", seed, number).random(len(self.stratum))
        if self.rotates:
            sizes = np.bincount(self.stratum)
            keys = (keys[self.stratum] + np.arange(len(keys)) / sizes[self.stratum]) % 1
        other = np.argsort(self.stratum + keys)[self.unit]
        return self.members[self.start[other] + self.place % self.size[other]]

    def apply(self, job: Job, indices: Array) -> Job:
        """Return the job with its labels permuted."""
        samples = job.responses.samples
        moved = samples.assign(**{name: samples[name].to_numpy()[indices] for name in self.moves})
        return replace(job, responses=replace(job.responses, samples=moved))


def _shares_work(job: Job, folds: Siblings) -> bool:
    one_action_each = not job.responses.samples["action"].str.contains(";").any()
    return job.decoder.refits_quickly and one_action_each and not len(folds[0].calibration)


def _gains(job: Job, relabeller: Relabeller, all_tested: Array, numbers: range, folds: Siblings) -> Array:
    """Return (some folds' test samples, relabellings): each one's top-1 credit, less its chance level."""
    actions, tested = folds[0].actions, np.concatenate([fold.test for fold in folds])
    names = job.responses.label("action")
    labels = pd.Index([*actions, *np.setdiff1d(names, actions)])
    label, shown = labels.get_indexer(names), membership(labels, actions)
    relabellings = [relabeller.indices(job.seed, number) for number in numbers]
    if _shares_work(job, folds):
        scorings = _quick_scores(job, folds, [label[indices] for indices in relabellings])
    else:
        refits = (answer_siblings(relabeller.apply(job, indices), folds) for indices in relabellings)
        scorings = (np.vstack([outcome.evidence for outcome in outcomes]) for outcomes in refits)

    subject, rows = codes(job.responses.samples["subject"]), np.arange(len(tested))
    gains, candidate = np.empty((len(tested), len(numbers)), np.float32), shown.sum(axis=1) > 0
    for column, (indices, scores) in enumerate(zip(relabellings, scorings, strict=True)):
        credit, truth = by_label(TOP1.credit(scores), shown), label[indices]
        counts = label_counts(subject[all_tested], truth[all_tested], len(labels))
        chance = chance_level(credit, counts[subject[tested]] * candidate)
        # As with the true labels, only a sample of a candidate is scored.
        gains[:, column] = np.where(candidate[truth[tested]], credit[rows, truth[tested]] - chance, np.nan)
    return gains


def _quick_scores(job: Job, folds: Siblings, labellings: list[Array]) -> Iterator[Array]:
    """Yield the (test samples, candidates) scores of a refit on each labelling, from work that they all share."""
    train, actions = folds[0].train, len(folds[0].actions)
    people, places, start = [], [], 0
    for fold in folds:
        for own, varied in job.people(fold):
            people.append((job.responses[fold.test[own]], varied))
            places.append(start + np.flatnonzero(own))
        start += len(fold.test)
    order = np.argsort(np.concatenate(places))
    for scores in job.decoder.refits(
        job.responses.view(train), people, (labels[train] for labels in labellings)
    ):
        yield np.pad(scores, ((0, 0), (0, actions)))[order, :actions]
