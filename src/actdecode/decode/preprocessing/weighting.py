"""Giving less say to training subjects who are unlike the rest, through noise or poor registration."""

from collections.abc import Mapping

import numpy as np

from actdecode.data import Array
from actdecode.decode.preprocessing.scaling import Scaler

FEWEST_SUBJECTS = 4
MOST_VOXELS = 500
"""One number for each subject needs no more."""
DEPENDENCE = 5
"""How many times larger a correlation by chance is than it would be if voxels were independent."""


def subject_weights(values: Array, subject: Array, action: Array, scalers: Mapping[str, Scaler]) -> Array:
    """Weigh each subject by how well their responses correlate with the others' to the same actions.

    Parameters
    ----------
    values : (samples, voxels)
        Not yet scaled.
    subject, action : (samples,)
        Names, and codes.

    Returns
    -------
    (samples,)
        Near 1. They are all 1 if the subjects are too few, or share too little, to tell.
    """
    weights = np.ones(len(values), np.float32)
    if len(scalers) < FEWEST_SUBJECTS:
        return weights
    columns = slice(None, None, 1 + values.shape[1] // MOST_VOXELS)
    rows = {
        name: (values[subject == name, columns] - s.mean[columns]) / s.spread[columns]
        for name, s in scalers.items()
    }
    shown = {name: np.eye(action.max() + 1, dtype=np.float32)[action[subject == name]] for name in scalers}
    total = sum(shown[name].T @ rows[name] for name in scalers)

    correlations = {}
    for name, own in rows.items():
        others = shown[name] @ (total - shown[name].T @ own)
        correlations[name] = np.vdot(own, others) / (np.linalg.norm(own) * np.linalg.norm(others) or 1)
    usual = np.mean(list(correlations.values()))
    by_chance = DEPENDENCE / np.sqrt(np.mean([own.size for own in rows.values()]))
    for name, correlation in correlations.items() if usual > by_chance else ():
        weights[subject == name] = (max(correlation, 0) + by_chance) / (usual + by_chance)
    return weights
