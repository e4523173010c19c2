"""The design matrix of a run."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from actdecode.data import Array

Hrf = Literal["spm", "glover"]

HRF_SECONDS = 32.0
OVERSAMPLING = 50
NEGLIGIBLE = 1e-6
"""A direction that is this much shorter than the columns that span it is rounding error."""
DOUBTFUL = 0.02
"""The same for a rough design, in which events that the real one rounds to one time may differ a little."""


class Events(NamedTuple):
    """Onsets and durations in seconds, and the column of the design that each event belongs to."""

    onset: Array
    duration: Array
    column: Array


@dataclass(frozen=True, eq=False)
class Design:
    """What a run's signal is modelled with.

    Attributes
    ----------
    task : (volumes, conditions)
        The predicted response to each condition.
    nuisance : (volumes, k)
        An orthonormal basis of everything else: mean, trend, drifts, confounds and events of no interest.
    separate
        Whether each condition is fitted by itself, beside one regressor for all the others ("least squares
        separate", Mumford et al. 2012). That needs no labels, and works with more trials than volumes.
    """

    task: Array
    nuisance: Array
    separate: bool = False

    @classmethod
    def of(
        cls,
        times: Array,
        events: Events,
        others: Events | None = None,
        confounds: Array | None = None,
        *,
        hrf: Hrf = "spm",
        high_pass: float = 0.008,
        separate: bool = False,
    ) -> Self:
        """Build the design of a run.

        Parameters
        ----------
        times : (volumes,)
            When each volume was taken, in seconds.
        events, others
            The events that get a beta for each of their columns, and those that are only modelled.
        confounds : (volumes, columns)
        high_pass
            Drifts slower than this, in Hz, are nuisance. The mean and a linear trend always are.
        """
        columns = [drifts(times, high_pass)]
        if confounds is not None:
            columns.append(confounds - confounds.mean(axis=0))
        if others is not None and len(others.onset):
            columns.append(regressors(times, others, hrf))
        return cls(regressors(times, events, hrf), basis(np.column_stack(columns)), separate)

    @property
    def model(self) -> Array:
        """(volumes, m) the regressors whose residuals are taken as noise, less the nuisance."""
        return self.clean(self.task.sum(axis=1, keepdims=True) if self.separate else self.task)

    def clean(self, columns: Array) -> Array:
        """Return (volumes, n) columns less all that the nuisance explains."""
        nuisance = self.nuisance.astype(columns.dtype)
        return columns - nuisance @ (nuisance.T @ columns)

    def estimator(self) -> Array:
        """Return the (conditions, volumes) matrix that turns a time series with white noise into betas."""
        task = self.clean(self.task)
        if not self.separate or task.shape[1] == 1:
            return np.linalg.solve(task.T @ task, task.T)
        own = _less_others(task)
        return (own / (own**2).sum(axis=0)).T

    def inseparable(self, tolerance: float = NEGLIGIBLE) -> Array:
        """Return the conditions whose betas cannot be estimated, because other columns mimic theirs."""
        task = self.clean(self.task) / np.linalg.norm(self.task, axis=0)
        if self.separate and task.shape[1] > 1:
            return np.flatnonzero(np.linalg.norm(_less_others(task), axis=0) < tolerance)
        sizes, directions = np.linalg.eigh(task.T @ task)
        return np.flatnonzero((directions[:, sizes < tolerance**2] ** 2).sum(axis=1) > 1e-3)

    def variances(self) -> tuple[Array, Array]:
        """Return the ``covariance`` and ``alone`` of an `Estimate` from this design."""
        weights = self.estimator()
        return weights @ weights.T, 1 / (self.task.var(axis=0) * len(self.task))


def drifts(times: Array, high_pass: float) -> Array:
    """Return (volumes, k) columns: the cosines slower than `high_pass` Hz, a constant and a linear trend."""
    from nilearn.glm.first_level import make_first_level_design_matrix

    slow = make_first_level_design_matrix(
        times, drift_model="cosine" if high_pass else None, high_pass=high_pass
    )
    return np.column_stack([slow.to_numpy(), times - times.mean()])


def regressors(times: Array, events: Events, hrf: Hrf = "spm", oversampling: int = OVERSAMPLING) -> Array:
    """Return the (volumes, columns) responses to events. An impulse counts as much as one second."""
    from nilearn.glm.first_level import compute_regressor

    # nilearn gives an impulse one step of its fine grid, which would tie the size of betas to that grid.
    height = np.where(events.duration == 0, oversampling / (times[1] - times[0]), 1.0)
    onset = np.maximum(events.onset, times[0] - HRF_SECONDS)
    table = np.array([onset, np.maximum(events.onset + events.duration - onset, 0), height])
    return np.column_stack(
        [
            compute_regressor(
                table[:, events.column == column], hrf, times, "", oversampling, min_onset=-HRF_SECONDS - 1
            )[0]
            for column in np.unique(events.column)
        ]
    )


def may_be_inseparable(
    times: Array, events: Events, others: Events, confounds: Array | None, separate: bool
) -> bool:
    """Say quickly whether `Design.of` could have conditions that are `Design.inseparable`.

    Whether events mimic each other hardly depends on the shape of the response, so one gamma function serves.
    """
    from scipy.special import gammainc

    def rough(events: Events) -> Array:
        since = times[:, None] - events.onset
        width = np.where(events.duration == 0, 0.01, events.duration)
        responses = gammainc(6, since.clip(0)) - gammainc(6, (since - width).clip(0))
        return responses @ (events.column[:, None] == np.unique(events.column))

    nuisance = [np.ones(len(times)), times, rough(others), *([] if confounds is None else [confounds])]
    design = Design(rough(events), basis(np.column_stack(nuisance)), separate)
    return len(design.inseparable(DOUBTFUL)) > 0


def basis(columns: Array) -> Array:
    """Return orthonormal columns with the same span. Empty and redundant columns add nothing to it."""
    lengths = np.linalg.norm(columns, axis=0)
    left, sizes, _ = np.linalg.svd(columns[:, lengths > 0] / lengths[lengths > 0], full_matrices=False)
    return left[:, sizes > NEGLIGIBLE]


def _less_others(task: Array) -> Array:
    """Return each column less its projection on the sum of the other columns."""
    others = task.sum(axis=1, keepdims=True) - task
    return task - others * (task * others).sum(axis=0) / (others**2).sum(axis=0)
