"""When each sample was measured. Noise is alike within a run, and most alike between neighbours in time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data import Array, Responses
from actdecode.data.responses import SCAN

GAP = 20.0
"""Seconds between the end of one sample and the start of another, within which their responses overlap."""
ABUTTING = 0.1
STRETCHES = 5
BLOCKED = 0.2
"""An order is blocked if an action follows itself this much more often than by chance, as Cohen's kappa."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """The samples' places in time. The arrays are (samples,).

    Attributes
    ----------
    scan
        A code for each run of each subject. A subject whose runs are unknown counts as having one.
    run
        The run's name, which subjects share.
    start, end
        Seconds. NaN throughout a run in which any onset is unknown.
    action, stimulus
        Codes.
    averaged : bool
        Whether the samples are averages over a time series, with no model to tell neighbours apart.
    """

    scan: Array
    run: Array
    start: Array
    end: Array
    action: Array
    stimulus: Array
    averaged: bool

    @classmethod
    def of(cls, responses: Responses) -> Self:
        """Read the runs, onsets and durations of some responses."""
        samples, scan = responses.samples, responses.scans
        start = np.where(np.isin(scan, scan[samples["onset"].isna()]), np.nan, samples["onset"])
        end = start + samples["duration"].fillna(0).to_numpy()
        run = responses.label("run")
        for name in SCAN[1:-1]:
            if name in samples and samples[name].nunique() > 1:
                run = np.char.strip(np.char.add(np.char.add(responses.label(name), " "), run))
        action, stimulus = (pd.factorize(samples[name])[0] for name in ("action", "stimulus"))
        return cls(scan, run, start, end, action, stimulus, "volumes" in samples)

    @cached_property
    def timed(self) -> Array:
        """(samples,) booleans: whether the onset is known."""
        return np.isfinite(self.start)

    @cached_property
    def order(self) -> Array:
        """The positions of the samples, run by run and in time. Without onsets, they stay as they were listed."""
        return np.lexsort((np.nan_to_num(self.start), self.scan))

    @cached_property
    def successive(self) -> Array:
        """(2, pairs) positions of the samples that follow each other in a run."""
        pairs = np.array([self.order[:-1], self.order[1:]])
        return pairs[:, self.scan[pairs[0]] == self.scan[pairs[1]]]

    @cached_property
    def blocked(self) -> bool:
        """Whether an action's samples tend to come in a row."""
        first, second = self.successive
        if not len(first):
            return False
        sizes = np.bincount(self.scan)[self.scan]
        same = np.bincount(cell := codes(self.scan, self.action))[cell]
        by_chance = np.mean((same[first] - 1) / (sizes[first] - 1))
        observed = np.mean(self.action[first] == self.action[second])
        return bool(observed - by_chance >= BLOCKED * (1 - by_chance))

    def streaks(self, labels: Array) -> Array:
        """Return a code for each unbroken streak of samples with one of some (samples,) labels."""
        order = self.order
        changes = (np.diff(self.scan[order]) != 0) | (np.diff(labels[order]) != 0)
        streak = np.empty(len(order), int)
        streak[order] = np.r_[0, np.cumsum(changes)]
        return streak

    @cached_property
    def blocks(self) -> Array:
        """A code for each block of one action. In a randomised order, each sample is a block of its own."""
        return self.streaks(self.action) if self.blocked else np.arange(len(self.scan))

    @cached_property
    def shared(self) -> bool:
        """Whether every video has one place in time, the same for all subjects."""
        if not self.timed.all():
            return False
        places = codes(self.stimulus, self.run, np.round(self.start))
        return bool(places.max() == self.stimulus.max())

    @cached_property
    def continuous(self) -> bool:
        """Whether the samples are pieces of an unbroken recording, rather than separate trials."""
        first, second = self.successive
        if not (self.timed.all() and len(first)):
            return False
        return self.averaged or bool(np.median(self.start[second] - self.end[first]) < ABUTTING)

    @property
    def film(self) -> bool:
        """Whether everyone saw the same unbroken stimulus."""
        return self.continuous and self.shared

    def stretches(self, scope: Array) -> Array:
        """Cut each `scope` (a code for a run) into stretches of about equal length, numbered from 1.

        A block is never cut.
        """
        middles = pd.Series((self.start + self.end) / 2).groupby(self.blocks).transform("mean")
        by_run = middles.groupby(scope)
        place = (by_run.rank().to_numpy() - 0.5) / by_run.transform("size").to_numpy()
        return 1 + np.nan_to_num(STRETCHES * place).astype(int)

    def near(self, rows: Array) -> Array:
        """Return a mask of the samples that are in a block with some rows, or within `GAP` of one."""
        near = np.isin(self.blocks, self.blocks[rows]) & self.timed
        for scan in np.unique(self.scan[rows][self.timed[rows]]):
            inside, own = np.flatnonzero(self.scan == scan), rows[self.scan[rows] == scan]
            near[inside] |= (self.gaps(inside, own) < GAP).any(axis=1)
        return near

    def gaps(self, rows: Array, others: Array) -> Array:
        """Return the (rows, others) seconds between the end of the earlier and the start of the later."""
        after = self.start[others] - self.end[rows, None]
        before = self.start[rows, None] - self.end[others]
        return np.maximum(after, before)


def codes(*columns: Array) -> Array:
    """Number the distinct combinations of some (samples,) columns from 0, in order of appearance.

    >>> codes(np.array(["b", "a", "b", "b"]), np.array([1, 1, 1, 2]))
    array([0, 1, 0, 2])
    """
    joined = np.zeros(len(columns[0]), int)
    for column in columns:
        own, values = pd.factorize(column)
        joined = pd.factorize(joined * len(values) + own)[0]
    return joined


def varies_within(groups: Array, values: Array) -> Array:
    """Return (samples,) booleans: whether a sample's group holds more than one of the values."""
    group = codes(groups)
    firsts = np.unique(codes(group, values), return_index=True)[1]
    return np.bincount(group[firsts])[group] > 1
