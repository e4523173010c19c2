"""The searchlight's classifier: the nearest centroid, in every neighbourhood at once."""

import numpy as np

from actdecode.data import Array, Responses
from actdecode.decode.preprocessing.scaling import FEWEST_TO_SCALE, Scaler
from actdecode.decode.training import TrainingSet
from actdecode.evaluation.answers import people_of
from actdecode.evaluation.design import Siblings
from actdecode.inspection.neighbourhoods import Neighbourhoods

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
    shown : (labellings, training samples, actions) bool
        A sample with several actions counts toward the centroid of each.
    samples : (voxels + 1, tests)
        From `by_voxel`.
    worth : (measures, tests, labellings, actions)

    Returns
    -------
    (measures, labellings, voxels)
    """
    measures, tests, labellings, actions = worth.shape
    members = np.hstack(list(shown)).astype(np.float32)
    counts = members.sum(axis=0)
    centroids = by_voxel((members / np.maximum(counts, 1)).T @ train)
    starts = actions * np.arange(tests * labellings).reshape(tests, labellings)
    worth = worth.reshape(measures, -1).astype(np.float32)

    # The nearest centroid has the highest x.m - m.m / 2, so each neighbourhood is one small matrix product.
    size = neighbourhoods.width * (tests + len(counts)) + tests * len(counts)
    totals = np.empty((measures, train.shape[1], labellings), np.float32)
    for centres, columns in neighbourhoods.chunks(max(1, CHUNK // size)):
        near = centroids[columns]
        halved = np.einsum("cna,cna->ca", near, near) / 2
        halved[:, counts == 0] = np.inf  # a relabelling may leave an action with no training sample
        scores = samples[columns].transpose(0, 2, 1) @ near
        scores -= halved[:, None]
        named = scores.reshape(-1, tests, labellings, actions).argmax(axis=3)
        totals[:, centres] = worth.take(starts + named, axis=1).sum(axis=2, dtype=float)
    return totals.transpose(0, 2, 1)


def by_voxel(rows: Array) -> Array:
    """Return (rows, voxels) as (voxels + 1, rows). The last, all zero, stands for absent neighbours."""
    table = np.zeros((rows.shape[1] + 1, len(rows)), np.float32)
    table[:-1] = rows.T
    return table
