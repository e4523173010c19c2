"""Which voxels carry what a decoder reads: activation patterns (Haufe et al. 2014).

A linear decoder's weights ``W`` also load on voxels that only cancel noise. Its patterns are ``Cov(X) @ W``, which is
the covariance of the voxels with its scores ``X @ W``. An evaluation has those scores already, so no fit is needed, and
it does not matter what lies between the voxels and the scores: selection, PCA, alignment or a user's pipeline.

A regularised decoder cancels only part of the noise. The rest stays in its scores, and would bring the voxels that
share it back into the map. So only the covariance between actions counts, and none within them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from actdecode.data import Array, Features, InputError, Predictions, Responses, Space
from actdecode.decode.training import TrainingSet
from actdecode.evaluation import Folds, Protocol
from actdecode.evaluation.design import Design
from actdecode.evaluation.evaluating import design_for, gather
from actdecode.evaluation.loop import Experiment
from actdecode.evaluation.shuffling import standardised
from actdecode.evaluation.timeline import codes
from actdecode.inspection.maps import scaled


@dataclass(frozen=True, eq=False)
class Importance:
    """A decoder's activation patterns over the voxels of `space`.

    Attributes
    ----------
    overall : (voxels,)
        The root mean square of the patterns over the actions.
    patterns : (actions, voxels)
        How each scaled voxel covaries, between actions, with the decoder's standardised score for each action.
    """

    overall: Array
    patterns: Array
    actions: tuple[str, ...]
    space: Space


def importance_map(
    decoder: Any,
    responses: Responses,
    features: Features | None = None,
    protocol: str | Protocol = "new-subject",
    *,
    label: str = "action",
    folds: Folds | None = None,
    subject: str | None = None,
) -> Importance:
    """Evaluate a decoder, and return the activation patterns of its held-out scores.

    Parameters
    ----------
    decoder, responses, features, protocol, label, folds
        As for `evaluate`.
    subject
        Map only this person. It is needed where subjects have voxels of their own.

    Returns
    -------
    Importance
        With the (voxels,) map ``overall``, and the (actions, voxels) ``patterns``.
    """
    design = design_for(responses, protocol, label, folds)
    tested = np.unique(design.responses.label("subject")[design.tested]).tolist()
    if subject not in tested and not (subject is None and responses.shares_space):
        raise InputError(f"Name the subject to map, such as subject={tested[0]!r}. It must be a tested one.")
    experiment = Experiment.of(decoder, design.responses, features, design)
    return importance_of(gather(experiment, experiment.outcomes()), design, design.responses, subject)


def importance_of(
    predictions: Predictions, design: Design, responses: Responses, subject: str | None = None
) -> Importance:
    """Return the patterns behind some predictions: of one subject, or of all who share a space.

    Where each person has a decoder of their own, their patterns may differ in sign and cancel in the mean. So the
    overall map is then the root mean square over the people too.
    """
    if not np.isfinite(predictions.log_probabilities).any():
        raise InputError("The decoder could not name these actions, so it has no scores to map.")
    subjects = responses.label("subject")[design.tested]
    scores = standardised(predictions.log_probabilities, codes(subjects))
    people = [subjects == name for name in ([subject] if subject else pd.unique(subjects))]
    own_decoders = design.within_subjects or design.meaning.calibrated
    groups = people if own_decoders else [np.any(people, axis=0)]
    space = responses.spaces[subject] if subject else responses.space

    training = scaled(responses.subject(subject) if subject else responses)
    rows = design.tested
    if subject:  # positions among that subject's samples
        rows = np.searchsorted(np.flatnonzero(responses.label("subject") == subject), rows)
    mean, power = np.zeros((scores.shape[1], len(space)), np.float32), np.zeros(len(space))
    for group in groups:
        patterns = _between_actions(training, rows[group], scores[group])
        mean += patterns / len(groups)
        power += np.square(patterns).mean(axis=0) / len(groups)
    return Importance(np.sqrt(power).astype(np.float32), mean, predictions.actions, space)


def _between_actions(training: TrainingSet, rows: Array, scores: Array) -> Array:
    """Return the (actions, voxels) covariance of some rows' (rows, actions) scores with their action's mean."""
    shown = codes(training.action[rows])
    totals = pd.DataFrame(scores - scores.mean(axis=0)).groupby(shown).sum().to_numpy(np.float32)
    return totals.T @ training.means(rows, shown) / len(rows)
