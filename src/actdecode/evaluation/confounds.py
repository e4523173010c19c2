"""Whether the design alone gives the labels away.

Drift, and noise that neighbours share, can only help a decoder as far as runs and times predict the labels. So three
decoders that see nothing but the design go through the same folds and the same test (Görgen et al. 2018).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from actdecode.data import Array, Responses
from actdecode.data.findings import ALPHA
from actdecode.data.names import natural
from actdecode.evaluation.folds import Fold
from actdecode.evaluation.serial import SERIAL_LEVEL, listed_in_time
from actdecode.evaluation.shuffling import Shuffler, shuffle_test, standardised
from actdecode.evaluation.timeline import GAP, Timeline, codes

LEVEL = 0.005
"""So that the three checks together flag under 2% of randomised designs."""
PERFECT = 0.95
"""In a small design no p-value is that low, and it is enough that the design names this share of the labels."""
LISTED_SECONDS = 8.0
"""The spacing that is assumed where only the order of the responses is known."""
MOST_PAIRS = 4_000_000

BY_RUN = (
    "The run alone predicts the label, so anything that differs between runs could pass for decoding. Each run needs "
    "several actions, or each subject an order of runs of their own."
)
BY_TIME = (
    "The time in the run alone predicts the label, so drift could pass for decoding. The order of the actions must "
    "differ between the runs or subjects that are trained on and those that are tested."
)
BY_NEIGHBOURS = (
    "Tested responses lie next to responses to the same action that are learnt from. Neighbours overlap and share "
    "their noise, which could pass for decoding. Hold out whole runs or blocks."
)
BY_LIST = (
    " The responses have no onsets, but they change gradually in the order in which they are listed. If that was not "
    "their order in time, add an 'onset' column, or a 'set' column that names independent groups of videos."
)
BY_MOMENT = (
    "The tested moments of the film were also trained on, so recognising the moment gives any label of it. Hold out "
    "time as well, with 'new-video' or by adding 'run' to 'hold_out'."
)

Likeness = Callable[[Fold], tuple[Array, Array]]
"""Gives some samples, and (test samples, those samples) weights: how alike the design makes their noise."""


def find_confound(
    responses: Responses, time: Timeline, folds: Sequence[Fold], shufflers: Sequence[Shuffler]
) -> str:
    """Return what besides the responses predicts the labels, and what to do about it; or nothing."""
    if _labels_moments(time, folds):
        return BY_MOMENT
    ending = ""
    if _only_listed(responses, time, folds):
        start = LISTED_SECONDS * pd.Series(time.scan).groupby(time.scan).cumcount().to_numpy()
        time, ending = replace(time, start=start, end=start), BY_LIST

    checks = {BY_RUN: _same_run(time)} if len(set(time.run)) > 1 else {}
    if time.timed.any() and not folds[0].zero_shot:
        checks |= {BY_TIME + ending: _same_time(responses, time), BY_NEIGHBOURS + ending: _neighbours(time)}
    tested = np.concatenate([fold.test for fold in folds])
    label, labels = pd.factorize(time.action[tested])
    groups = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
    for reason, likeness in checks.items():
        votes = np.vstack([_votes(*likeness(fold), time.action, labels) for fold in folds])
        scores = standardised(votes, groups)
        _, (under_main_null,) = shufflers[0].p([scores])
        if under_main_null > ALPHA:  # the other nulls could only raise it
            continue
        p = shuffle_test(shufflers, scores, scores).p
        right = np.mean(votes.argmax(axis=1) == label)
        if p <= LEVEL or (p <= ALPHA and right >= PERFECT):
            return reason
    return ""


def _only_listed(responses: Responses, time: Timeline, folds: Sequence[Fold]) -> bool:
    """Say whether the order of the list must stand in for onsets that were not given.

    Most such lists are only sorted, so the responses have to show it: plainly if the videos are new, where drift is
    the usual false discovery, and otherwise beyond doubt, in runs that the user named.
    """
    if time.timed.any() or not time.blocked or (responses.label("set") != "").any():
        return False
    if folds[0].videos == "new":
        return listed_in_time(responses, time) <= SERIAL_LEVEL
    return bool((time.run != "").all()) and listed_in_time(responses, time) <= SERIAL_LEVEL / 10


def _votes(rows: Array, weights: Array, action: Array, labels: Array) -> Array:
    """Return (test samples, labels): the mean weight of the rows that have each label."""
    from scipy import sparse

    column = pd.Index(labels).get_indexer(action[rows])
    known = np.flatnonzero(column >= 0)
    members = sparse.csr_array((np.ones(len(known)), (known, column[known])), shape=(len(rows), len(labels)))
    return weights @ members / np.maximum(members.sum(axis=0), 1)


def _learnt(fold: Fold) -> Array:
    """Return the samples that a fold learns from; of very many, a random choice."""
    rows = np.r_[fold.train, fold.calibration]
    most = max(MOST_PAIRS // len(fold.test), 1000)
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, replace=False)


def _same_run(time: Timeline) -> Likeness:
    """Runs of the same name, or close in order, in any subject."""
    order = pd.Index(sorted(set(time.run), key=natural)).get_indexer(time.run)

    def likeness(fold: Fold) -> tuple[Array, Array]:
        rows, (runs, run) = _learnt(fold), np.unique(order[fold.test], return_inverse=True)
        return rows, np.exp(-np.abs(runs[:, None] - order[rows]))[run]

    return likeness


def _same_time(responses: Responses, time: Timeline) -> Likeness:
    """The same time since the start of any run of the same task.

    Another person's response to the same video is left out: everyone sees a film in the same order.
    """
    subject = codes(responses.samples["subject"])
    task = codes(responses.samples["task"]) if "task" in responses.samples else np.zeros_like(subject)

    def likeness(fold: Fold) -> tuple[Array, Array]:
        rows, test = _learnt(fold), fold.test[:, None]
        counted = (time.stimulus[test] != time.stimulus[rows]) | (subject[test] == subject[rows])
        counted &= task[test] == task[rows]
        return rows, np.nan_to_num(counted * np.exp(-np.abs(time.start[test] - time.start[rows]) / GAP))

    return likeness


def _neighbours(time: Timeline) -> Likeness:
    """Samples beside the tested one in its own run, if they are learnt from, or if only their videos are."""

    def likeness(fold: Fold) -> tuple[Array, Array]:
        rows = np.flatnonzero(np.isin(time.scan, time.scan[fold.test]))
        trained = np.isin(time.stimulus, time.stimulus[fold.train])
        learnt = np.isin(rows, np.r_[fold.train, fold.calibration])
        counted = learnt | (trained[rows] & ~trained[fold.test, None])
        counted &= time.scan[fold.test, None] == time.scan[rows]
        return rows, np.nan_to_num(counted * np.square(np.clip(1 - time.gaps(fold.test, rows) / GAP, 0, 1)))

    return likeness


def _labels_moments(time: Timeline, folds: Sequence[Fold]) -> bool:
    """Say whether the labels group the moments of a film, and the tested moments are trained on as well."""
    if not time.continuous:
        return False
    tested = np.concatenate([fold.test for fold in folds])
    grouped = len(set(time.stimulus[tested])) > 1.5 * len(set(time.action[tested]))
    moment = codes(time.stimulus, np.round(time.start))
    once = moment.max() <= 1.1 * time.stimulus.max()
    repeated = np.concatenate([np.isin(moment[fold.test], moment[fold.train]) for fold in folds])
    return bool(grouped and once and repeated.mean() >= 0.5)
