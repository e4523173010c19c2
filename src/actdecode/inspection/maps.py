"""Maps over voxels."""

from dataclasses import replace
from functools import partial

import numpy as np

from actdecode.data import Array, Responses
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.decode.training import TrainingSet
from actdecode.evaluation import Folds, Protocol
from actdecode.evaluation.design import Design, Siblings
from actdecode.evaluation.evaluating import design_for
from actdecode.evaluation.loop import over_folds
from actdecode.inspection.searchlight import searchlight
from actdecode.store.runner import Runner


def searchlight_map(
    responses: Responses,
    protocol: str | Protocol = "new-subject",
    radius: float = 8,
    folds: Folds | None = None,
) -> Array:
    """Return (voxels,) top-1 accuracy in a sphere of `radius` mm, with each side of a fold scaled on its own."""
    return searchlight_under(design_for(responses, protocol, "action", folds), radius, Runner())


def searchlight_under(design: Design, radius: float, runner: Runner) -> Array:
    """Return `searchlight_map` on the folds of a design."""
    maps = over_folds(design, partial(_search, design.responses, radius), None, runner.here, "Searchlight")
    return np.average(maps, axis=0, weights=[len(folds) for folds in design.siblings])


def _search(responses: Responses, radius: float, folds: Siblings) -> Array:
    rows = folds[0].train
    train = _scaled(responses[rows[responses.label("role")[rows] != "calibration"]])
    return searchlight(((train, _scaled(responses[fold.test])) for fold in folds), radius)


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
