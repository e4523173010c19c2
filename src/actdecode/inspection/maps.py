"""Maps that describe all the responses at once, with no decoder."""

import numpy as np

from actdecode.data import Array, Responses
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.decode.training import TrainingSet


def action_patterns(responses: Responses) -> tuple[Array, Array]:
    """Return the actions, and the group's (actions, voxels) mean scaled response to each."""
    actions, codes = np.unique(responses.label("action"), return_inverse=True)
    return actions, scaled(responses).means(np.arange(len(responses)), codes)


def typicality(responses: Responses) -> dict[str, float]:
    """Return how each subject's responses to the actions correlate with the other subjects' mean."""
    training = scaled(responses)
    codes = np.unique(training.action, return_inverse=True)[1]
    counts = np.bincount(codes).astype(np.float32)
    total = training.means(np.arange(len(codes)), codes) * counts[:, None]
    correlations = {}
    for subject in responses.subjects:
        rows = np.flatnonzero(training.subject == subject)
        seen, own_codes, own_counts = np.unique(codes[rows], return_inverse=True, return_counts=True)
        own, weight = training.means(rows, own_codes), own_counts[:, None].astype(np.float32)
        others = (total[seen] - own * weight) / np.maximum(counts[seen, None] - weight, 1)
        correlations[subject] = float(
            np.vdot(own, others) / (np.linalg.norm(own) * np.linalg.norm(others) or 1)
        )
    return correlations


def scaled(responses: Responses) -> TrainingSet:
    """Return responses that are scaled as they are read, each subject by all of their own."""
    return TrainingSet(responses, Scaler.each(responses))
