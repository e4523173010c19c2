"""The searchlight's classifier: the nearest centroid, in every neighbourhood at once."""

import numpy as np

from actdecode.data import Array, Responses
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.decode.training import TrainingSet
from actdecode.evaluation.answers import people_of
from actdecode.evaluation.design import Siblings
from actdecode.inspection.neighbourhoods import Neighbourhoods

FEWEST_TO_SCALE = 8
"""Fewer test responses than this do not set their own scaling."""
CHUNK = 1 << 19
"""The numbers that one pass over some neighbourhoods may hold."""


def scale_sides(responses: Responses, train: Array, folds: Siblings) -> tuple[Array, Array]:
    """Return the scaled training rows and test rows.

    Test rows set their own scaling only if they are enough, and of varied actions. Otherwise they take that of
    their subject's training rows or, for a new subject, the training subjects' average.
    """
    training = responses[train]
    scalers, tests = Scaler.each(training), []
    group = Scaler.average(scalers.values())
    for fold in folds:
        rows, subjects = responses.values[fold.test], responses.label("subject")[fold.test]
        for own, varied in people_of(responses, fold):
            transductive = varied and own.sum() >= FEWEST_TO_SCALE
            scaler = Scaler.fit(rows[own]) if transductive else scalers.get(subjects[own][0], group)
            rows[own] = scaler(rows[own])
        tests.append(rows)
    return TrainingSet(training, scalers).rows(np.arange(len(train))), np.vstack(tests)


def score_centroids(
    train: Array, shown: Array, samples: Array, worth: Array, neighbourhoods: Neighbourhoods
) -> Array:
    """Name each test sample by the nearest centroid in each neighbourhood, and add up what the answers are worth.

    Parameters
    ----------
    train : (training samples, voxels)
    shown : (training samples, actions) bool
        A sample with several actions counts toward the centroid of each.
    samples : (voxels + 1, tests)
        From `by_voxel`.
    worth : (measures, tests, actions)

    Returns
    -------
    (measures, voxels)
    """
    known = shown.any(axis=0)  # a relabelling may leave an action with no training sample
    members = shown[:, known] / shown[:, known].sum(axis=0)
    centroids = by_voxel(members.T.astype(np.float32) @ train)
    halved = np.square(centroids) / 2
    tests, actions = samples.shape[1], centroids.shape[1]
    worth, starts = worth[:, :, known].reshape(len(worth), -1), actions * np.arange(tests)

    # The nearest centroid has the highest x.m - m.m / 2, so each neighbourhood is one small matrix product.
    size = neighbourhoods.width * (tests + 2 * actions) + tests * actions
    totals = np.empty((len(worth), train.shape[1]))
    for centres, columns in neighbourhoods.chunks(max(1, CHUNK // size)):
        scores = samples[columns].transpose(0, 2, 1) @ centroids[columns]
        scores -= halved[columns].sum(axis=1, keepdims=True)
        totals[:, centres] = worth.take(starts + scores.argmax(axis=2), axis=1).sum(axis=2)
    return totals


def by_voxel(rows: Array) -> Array:
    """Return (rows, voxels) as (voxels + 1, rows). The last, all zero, stands for absent neighbours."""
    table = np.zeros((rows.shape[1] + 1, len(rows)), np.float32)
    table[:-1] = rows.T
    return table
