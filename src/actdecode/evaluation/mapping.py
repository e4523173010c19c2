"""Maps over voxels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from actdecode.data import Array, Responses
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.decode.searchlight import searchlight
from actdecode.decode.training import TrainingSet
from actdecode.evaluation.protocols import Folds, Protocol, for_protocol, make_folds


def searchlight_map(
    responses: Responses, protocol: Protocol = "new-subject", radius: float = 8, folds: Folds | None = None
) -> Array:
    """Return (voxels,) top-1 accuracy in a sphere of `radius` mm, with each side of a fold scaled on its own."""
    responses = for_protocol(responses, protocol)
    scored = responses.label("role") != "calibration"

    def pairs() -> Iterator[tuple[Responses, Responses]]:
        for fold in make_folds(responses, protocol, folds or Folds()):
            yield _scaled(responses[fold.train[scored[fold.train]]]), _scaled(responses[fold.test])

    return searchlight(pairs(), radius)


def action_patterns(responses: Responses) -> tuple[Array, Array]:
    """Return the actions, and the group's (actions, voxels) mean scaled response to each.

    For a classifier of templates these are the activation patterns (Haufe et al. 2014). Unlike its weights,
    they can be read as where the brain responds.
    """
    actions, codes = np.unique(responses.label("action"), return_inverse=True)
    return actions, _training(responses).means(np.arange(len(responses)), codes)


def typicality(responses: Responses) -> dict[str, float]:
    """Return how each subject's responses to the actions correlate with the other subjects' mean."""
    training = _training(responses)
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


def _training(responses: Responses) -> TrainingSet:
    return TrainingSet(responses, Scaler.each(responses), None)


def _scaled(responses: Responses) -> Responses:
    return replace(responses, values=_training(responses).rows(np.arange(len(responses))))
