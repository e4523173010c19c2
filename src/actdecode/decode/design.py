"""Deciding from the training set's design how far runs can be centred on their own means.

Centring takes out a run's offset. But where a run shows only some of the actions, its mean holds their signal too.
"""

from dataclasses import replace

import numpy as np

from actdecode.data import Array
from actdecode.decode.models.templates.tuning import held_out_loss
from actdecode.decode.preprocessing.scaling import (
    FEWEST_TO_SCALE,
    LARGEST_SHARE,
    Scaler,
    Scaling,
    run_offsets,
)
from actdecode.decode.training import TrainingSet

BALANCED = 0.05
"""Runs are balanced if their means hold less than this share of the variance between actions."""
RUN_WEIGHTS = (0.0, 0.5, 1.0)


def centre_runs(training: TrainingSet) -> tuple[TrainingSet, Scaling]:
    """Return the set with its runs centred as far as that helps, and the same rule for test responses.

    Balanced runs are centred in full. For others, inner folds choose among `RUN_WEIGHTS`.
    """
    counts = np.bincount(training.action_codes)
    fewest = min(FEWEST_TO_SCALE, len(training.classes))
    scaling = Scaling(
        fewest, skewed=bool(counts.max() > LARGEST_SHARE * counts.sum()), known=training.scalers
    )
    sizes = np.bincount(training.runs)
    if len(sizes) == len(training.scalers):
        return training, scaling
    scaling = replace(scaling, fewest=int(np.clip(np.median(sizes), 2, fewest)), run_weight=1.0)
    if np.median(sizes) < 2:
        scaling = replace(scaling, fewest=fewest, run_weight=0.0)
    elif _imbalance(training) > BALANCED:
        options = [replace(scaling, run_weight=weight) for weight in RUN_WEIGHTS]
        scaling = min(options, key=lambda option: held_out_loss(_centred(training, option)))
    training = _centred(training, scaling)
    return training, replace(scaling, known=training.scalers)


def _imbalance(training: TrainingSet) -> float:
    """Return the share of the variance of the actions' indicators that lies between a subject's runs."""

    def within(groups: Array) -> float:
        table = np.zeros((groups.max() + 1, training.action_codes.max() + 1))
        np.add.at(table, (groups, training.action_codes), 1)
        return len(groups) - (np.square(table).sum(axis=1) / table.sum(axis=1)).sum()

    subjects = within(np.unique(training.subject, return_inverse=True)[1])
    return 1 - within(training.runs) / subjects if subjects else 1


def _centred(training: TrainingSet, scaling: Scaling) -> TrainingSet:
    if not scaling.run_weight:
        return training
    values, scalers = training.responses.values, {}
    offsets = np.zeros((training.runs.max() + 1, values.shape[1]), np.float32)
    for subject, scaler in training.scalers.items():
        own = training.subject == subject
        runs, codes = np.unique(training.runs[own], return_inverse=True)
        offsets[runs] = run_offsets(rows := values[own], codes, scaler.mean, scaling)
        rows -= offsets[training.runs[own]]
        scalers[subject] = Scaler.fit(rows)
    return replace(training, scalers=scalers, offsets=offsets)
