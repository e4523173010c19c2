"""Null hypotheses: which labels may be swapped with which, if there is nothing to decode.

A result claims to carry over to whatever its folds hold out. So each thing that is held out has a null of its own, and
a result must reject them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from actdecode.data import Array, Responses
from actdecode.evaluation.folds import Fold
from actdecode.evaluation.novelty import Novelty
from actdecode.evaluation.serial import SERIAL_LEVEL, listed_in_time
from actdecode.evaluation.timeline import GAP, Timeline, codes, varies_within

FEW = 24
"""A null with fewer units than this, less one for each stratum, is too coarse for approximations."""


@dataclass(frozen=True, eq=False)
class Null:
    """Units of samples whose labels are exchangeable.

    Attributes
    ----------
    unit : (samples,) int
        The samples of a unit have one action, and are relabelled together.
    stratum : (samples,) int
        Units swap labels only within a stratum.
    relabelling
        That swap in words, for the methods.
    remedy
        What would give more units, if there are too few.
    moves
        The columns that a relabelling changes.
    times : (samples,) or None
        If given, a stratum's labels keep their order in these times, and are only rotated.
    """

    unit: Array
    stratum: Array
    relabelling: str
    remedy: str = "Add subjects, runs or stimuli."
    moves: tuple[str, ...] = ("stimulus", "action")
    times: Array | None = None

    @property
    def rotates(self) -> bool:
        """Whether each stratum's labels are rotated rather than shuffled."""
        return self.times is not None

    def numbered(self, rows: Array) -> tuple[Array, Array, Array]:
        """Number the units of some samples from 0, stratum by stratum.

        Within a stratum they come in order of time if they rotate, and else of appearance.

        Returns
        -------
        unit : (rows,)
            Each sample's unit.
        stratum : (units,)
            Each unit's stratum, in rising order.
        first : (units,)
            The place among `rows` of each unit's first sample.
        """
        stratum, order = codes(self.stratum[rows]), codes(self.unit[rows])
        if self.times is not None:
            starts = pd.Series(self.times[rows]).groupby(order).min()
            order = starts.rank(method="first").to_numpy(int)[order] - 1
        _, first, unit = np.unique(stratum * len(rows) + order, return_index=True, return_inverse=True)
        return unit, stratum[first], first


def nulls_of(responses: Responses, folds: Sequence[Fold]) -> list[Null]:
    """Return the nulls for whatever some folds hold out, the main one first."""
    new, time = Novelty.of(responses, folds), Timeline.of(responses)
    subject, fold = codes(responses.samples["subject"]), np.full(len(responses), -1)
    for number, each in enumerate(folds):
        fold[each.test] = number

    nulls = []
    if new.actions:
        nulls.append(_names_mean_nothing(time, fold))
    elif new.videos and (not new.strangers or varies_within(time.stimulus, subject).any()):
        nulls.append(_videos_share_nothing(responses, time, fold))
    if new.strangers and not new.actions:
        nulls.append(_subjects_share_nothing(time, subject, fold))
    if not (new.strangers or new.actions) or varies_within(subject, time.scan).any():
        nulls.append(_runs_share_nothing(responses, time, subject, fold))
    return nulls + _film_is_out_of_step(time, nulls[0], fold)


def _film_is_out_of_step(time: Timeline, main: Null, fold: Array) -> list[Null]:
    """Where each moment of a film has its own label, neighbouring labels are alike, as are neighbouring responses.

    A shuffle breaks that likeness, and so spreads too little. A rotation in time keeps it.
    """
    tested = fold >= 0
    in_one_order = time.shared or time.continuous
    each_once = codes(main.stratum[tested], time.action[tested]).max() == codes(main.unit[tested]).max()
    first, second = time.successive[:, tested[time.successive].all(axis=0)]
    adjacent = (main.stratum[first] == main.stratum[second]) & (time.start[second] - time.end[first] < GAP)
    if not (in_one_order and each_once and adjacent.sum() > tested.sum() / 2):
        return []
    words = "the labels were rotated in time against the responses"
    return [replace(main, relabelling=words, times=time.start)]


def _names_mean_nothing(time: Timeline, fold: Array) -> Null:
    return Null(
        time.action,
        _tested_together(time.action, fold),
        "the names of the actions that were left out together were swapped, alike for all subjects",
        "Add actions.",
        ("action",),
    )


def _videos_share_nothing(responses: Responses, time: Timeline, fold: Array) -> Null:
    stratum = _tested_together(time.stimulus, fold)
    blocks, word = _blocks(responses, time, stratum, time.stimulus)
    unit = connected(time.stimulus, codes(blocks, stratum))
    words = f"{word}videos that were left out together swapped their actions, alike for all subjects"
    return Null(unit, stratum, words, "Add videos, or actions.", ("action",))


def _subjects_share_nothing(time: Timeline, subject: Array, fold: Array) -> Null:
    """Each subject may have patterns of their own for the actions, so all responses to an action move together."""
    scope = codes(subject, fold < 0)
    unit = codes(scope, time.action)
    stratum = _pooled(connected(unit, codes(scope, time.scan)), time.action, scope, fold < 0)
    words = "each subject's actions were renamed independently, among those that shared runs"
    return Null(unit, stratum, words, "Add subjects, or use 'within-subject'.")


def _runs_share_nothing(responses: Responses, time: Timeline, subject: Array, fold: Array) -> Null:
    part = codes(time.scan, fold)
    blocks, word = _blocks(responses, time, part, np.arange(len(fold)))
    mixed = varies_within(part, time.action)
    unit = codes(part, np.where(mixed, blocks, -1))
    stratum = _pooled(part, time.action, codes(subject, fold < 0), fold < 0)
    words = f"{word}trials swapped their labels within each run"
    if not mixed.all():
        words += ", and runs of one action swapped theirs whole"
    if time.timed.all():
        return Null(unit, stratum, words, "Add runs.")
    return Null(unit, stratum, words, "Add runs or, if the trials were in a random order, an 'onset' column.")


def _blocks(responses: Responses, time: Timeline, stratum: Array, items: Array) -> tuple[Array, str]:
    """Return codes for what moves whole because of its timing, and the words for that.

    With no onsets, an order that looks blocked may only be a sorted list. It is still treated as blocked, unless that
    would leave few units and the responses show no sign of it.
    """
    if time.blocked and not time.timed.all():
        freedom = connected(items, codes(time.blocks, stratum)).max() - codes(stratum).max()
        if freedom < FEW and listed_in_time(responses, time) > SERIAL_LEVEL:
            return time.streaks(time.stimulus), ""
    in_a_row = time.blocks.max() < len(time.blocks) - 1
    return time.blocks, "whole blocks of " if in_a_row else ""


def _tested_together(items: Array, fold: Array) -> Array:
    """Return a code for each group of items that share folds. Items that are never tested are one group."""
    tested = np.isin(items, items[fold >= 0])
    alone = fold.max() + 1 + np.arange(len(fold))
    return connected(items, np.where(tested & (fold < 0), alone, fold))


def _pooled(stratum: Array, action: Array, *wider: Array) -> Array:
    """Pool the strata that hold only one action, and so nothing to swap, within ever wider scopes."""
    for scope in wider:
        mixed = varies_within(stratum, action)
        stratum = codes(np.where(mixed, stratum, -1 - codes(scope)))
    return stratum


def connected(first: Array, second: Array) -> Array:
    """Return (samples,) codes that are equal wherever a chain of equal codes in either column links two samples.

    >>> connected(np.array([0, 0, 1, 2]), np.array([5, 6, 6, 7]))
    array([0, 0, 0, 1])
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second = codes(first), codes(second)
    second += first.max() + 1
    links = coo_array((np.ones(len(first)), (first, second)), shape=(second.max() + 1,) * 2)
    return codes(connected_components(links, directed=False)[1][first])
