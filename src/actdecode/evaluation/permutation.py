"""Permutation tests that refit and retune the decoder, under the null that suits each protocol."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from actdecode.data import Array, Arrays, Features, InputError, Responses
from actdecode.data.predictions import credit
from actdecode.decode import MLP, Decoder, Templates
from actdecode.evaluation.answers import Job, Siblings
from actdecode.evaluation.loop import Experiment
from actdecode.evaluation.protocols import Fold, Folds, Protocol, action_groups, own_blocks, video_groups
from actdecode.store.digest import seeded
from actdecode.store.runner import Runner

USUAL = 199
QUICK_SECONDS = 60
"""The most that the usual test may be expected to take, on one core, to run without being asked for."""


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """Mean top-1 accuracy over subjects, with the true labels and with (permutations,) relabellings."""

    observed: float
    null: Array

    @property
    def p(self) -> float:
        """(1 + b) / (1 + B), where b of the B relabellings score at least as well as the truth."""
        return float((1 + (self.null >= self.observed - 1e-9).sum()) / (1 + len(self.null)))


def permutation_test(
    decoder: Decoder,
    responses: Responses,
    features: Features | None = None,
    protocol: Protocol = "new-subject",
    permutations: int = USUAL,
    *,
    folds: Folds | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> PermutationTest:
    """Compare a decoder's accuracy with its accuracy when refitted on relabelled data. Arguments as `evaluate`."""
    experiment = Experiment.of(decoder, responses, features, protocol, folds, seed, runner)
    observed = experiment.predictions().outcomes
    if observed["top1"].isna().any():
        raise InputError(
            "The permutation test is of naming actions, and these features have no readout for them."
        )
    return PermutationTest(
        observed.groupby("subject")["top1"].mean().mean(), null_scores(experiment, permutations)
    )


def usual_permutations(experiment: Experiment) -> int:
    """Return `USUAL` where that is quick, and else 0. It is judged from sizes, never from a clock."""
    decoder, responses = experiment.job.decoder, experiment.job.responses
    if isinstance(decoder.model, MLP):
        return 0
    seconds = 0.0
    for fold in experiment.folds:
        n = len(fold.train)
        if _shares_work(experiment.job, fold):
            seconds += 3e-4 + n * n * (5e-10 + 2e-8 / len(fold.actions))
        else:
            seconds += (0.05 if isinstance(decoder.model, Templates) else 0.015) + 1e-10 * n * n * (
                responses.values.shape[1] + 2 * n
            )
    return USUAL if USUAL * seconds <= QUICK_SECONDS else 0


def null_scores(experiment: Experiment, permutations: int, title: str = "Permuting") -> Array:
    """Return the (permutations,) mean top-1 accuracies. Every decoder and region gets the same relabellings."""
    work = partial(_hits, experiment.job, _Relabeller.of(experiment), permutations)
    python_bound = not all(_shares_work(experiment.job, fold) for fold in experiment.folds)
    hits = experiment.over_folds(title, work, ("null", permutations), python_bound and permutations > 20)
    tested = experiment.job.responses.label("subject")[np.concatenate([part["tested"] for part in hits])]
    return pd.DataFrame(np.vstack([part["hits"] for part in hits])).groupby(tested).mean().mean().to_numpy()


@dataclass(frozen=True, eq=False)
class _Relabeller:
    """Swaps labels among units that the null makes exchangeable. Units in different strata never swap.

    Attributes
    ----------
    unit : (samples,)
    stratum, example : (units,)
        Each unit's stratum, in rising order, and one of its samples.
    labels
        The columns that move.
    """

    unit: Array
    stratum: Array
    example: Array
    labels: tuple[str, ...]

    @classmethod
    def of(cls, experiment: Experiment) -> "_Relabeller":
        responses, settings, protocol = experiment.job.responses, experiment.settings, experiment.protocol
        subject, role, stimulus = (responses.label(name) for name in ("subject", "role", "stimulus"))
        labels: tuple[str, ...] = ("stimulus", "action")
        if protocol == "new-action":  # names say nothing about responses: swap them, alike for everyone
            strata, units, labels = (
                [action_groups(responses, settings)],
                responses.label("action"),
                ("action",),
            )
        elif protocol == "new-video":  # actions do not generalise: relabel each set, alike for everyone
            strata, units, labels = [video_groups(responses, settings), role], stimulus, ("action",)
        elif protocol == "within-subject":  # nothing is shared across runs
            strata, units = [subject, own_blocks(responses, settings), role], stimulus
        else:  # nothing is shared across subjects; a video keeps its part in the folds
            split = protocol == "calibrated" and not (role == "calibration").any()
            sets = video_groups(responses, settings) if split else responses.label("set")
            strata, units = [subject, sets, role], stimulus
        table = pd.DataFrame(np.column_stack([*strata, units]))
        stratum = table.groupby(list(table.columns[:-1])).ngroup().to_numpy()
        unit = table.groupby(list(table.columns)).ngroup().to_numpy()
        example = np.unique(unit, return_index=True)[1]
        return cls(unit, stratum[example], example, labels)

    def donors(self, seed: int, number: int) -> Array:
        """Return, for each sample, the sample whose labels it takes in one relabelling."""
        keys = self.stratum + seeded("relabel", seed, number).random(len(self.stratum))
        return self.example[np.argsort(keys)][self.unit]

    def apply(self, job: Job, donors: Array) -> Job:
        """Return the job with each sample's labels taken from its donor."""
        samples = job.responses.samples
        moved = samples.assign(**{name: samples[name].to_numpy()[donors] for name in self.labels})
        return replace(job, responses=replace(job.responses, samples=moved))


def _shares_work(job: Job, fold: Fold) -> bool:
    return job.decoder.refits_quickly and not len(fold.calibration)


def _hits(job: Job, relabeller: _Relabeller, permutations: int, folds: Siblings) -> Arrays:
    """Return the samples that some folds have ``tested``, and their (samples, permutations) top-1 ``hits``."""
    names, actions = job.responses.label("action"), folds[0].actions
    codes = pd.Index([*actions, *np.setdiff1d(names, actions)]).get_indexer(names)
    donors = [relabeller.donors(job.seed, number) for number in range(permutations)]
    people = [(fold.test[own], batch) for fold in folds for own, batch in job.people(fold)]
    tested = np.concatenate([rows for rows, _ in people])
    if _shares_work(job, folds[0]):
        train, tests = folds[0].train, [(job.responses[rows].values, batch) for rows, batch in people]
        scorings = job.decoder.refits(job.responses[train], tests, (codes[donor[train]] for donor in donors))
    else:
        scorings = (_refit(relabeller.apply(job, donor), folds) for donor in donors)
    hits = np.empty((len(tested), permutations), np.float32)
    for number, (donor, scores) in enumerate(zip(donors, scorings, strict=True)):
        candidates = np.zeros((len(tested), len(actions)))
        candidates[:, : scores.shape[1]] = scores[:, : len(actions)]
        truth = codes[donor[tested]]
        known = truth < len(actions)  # as with the true labels, only a candidate is scored
        hits[:, number] = np.where(known, credit(candidates, truth * known, 1), np.nan)
    return {"tested": tested, "hits": hits}


def _refit(job: Job, folds: Siblings) -> Array:
    fit = job.fit(folds[0])
    return np.vstack(
        [
            fitted.log_probabilities(fitted.prepare(test, batch), fold.actions, fold.videos, batch)
            for fold in folds
            for _, batch, fitted, test in job.decode(fold, fit)
        ]
    )
