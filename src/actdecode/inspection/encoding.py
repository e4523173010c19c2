"""Encoding models: ridge regression from each layer of a network to each voxel, scored on a protocol's folds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data import Array, Features, InputError, Responses
from actdecode.decode.models.ridge import RidgePath
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.decode.training import TrainingSet
from actdecode.evaluation import Folds, Protocol
from actdecode.evaluation.design import Design, Siblings, under
from actdecode.evaluation.evaluating import design_for
from actdecode.evaluation.labels import features_of
from actdecode.evaluation.loop import content, over_folds
from actdecode.evaluation.timeline import codes
from actdecode.inspection.ceiling import signal_variance
from actdecode.inspection.explained import Encoded, Sums
from actdecode.inspection.maps import scaled
from actdecode.store.digest import digest
from actdecode.store.runner import Runner

VERSION = 1
"""Raise this whenever a change alters a score or a ceiling, so that cached folds are not reused."""
INNER_FOLDS = 5
FEWEST_TESTED = 2
"""The videos that it takes to compare a prediction with a response."""
BLOCK = 1 << 21
"""The held-out errors that are held at a time."""


def encode(
    responses: Responses,
    features: Features,
    protocol: str | Protocol = "new-video",
    *,
    folds: Folds | None = None,
    runner: Runner | None = None,
) -> Encoded:
    """Predict each voxel from each layer of some features, and compare that with the held-out responses.

    Parameters
    ----------
    responses, features, folds, runner
        As for `evaluate`.
    protocol
        One that tests new videos. On videos that it was trained on, any layer predicts about as well as any other.

    Returns
    -------
    Encoded
        With ``table()`` for regions, and the voxels' ``correlations`` and ``ceiling``.
    """
    if not isinstance(features, Features):
        raise InputError("An encoding model needs the stimuli's Features. Name a backbone under [features].")
    runner = runner or Runner()
    return Encoding.of(design_for(responses, protocol, "action", folds), runner).run(features, runner)


@dataclass(frozen=True, eq=False)
class Encoding:
    """Encoding models under a protocol, checked and ready to run. `memory` is one fold's peak."""

    design: Design
    memory: float

    @classmethod
    def of(cls, design: Design, runner: Runner) -> Self:
        """Refuse, from the labels and spaces alone, a design in which no encoding model can be tested."""
        responses = design.responses
        subject, video = responses.label("subject"), responses.label("stimulus")
        trained = [len(np.unique(video[folds[0].train])) for folds in design.siblings]
        tested = [pd.Series(video[f.test]).groupby(subject[f.test]).nunique().max() for f in design.folds]
        with under(design.name):
            if design.meaning.calibrated:
                raise InputError("an encoding model is not calibrated. Name another in evaluation.encoding.")
            if min(trained) < INNER_FOLDS or max(tested) < FEWEST_TESTED:
                raise InputError(
                    f"an encoding model needs {INNER_FOLDS} or more training videos in each fold, and "
                    f"{FEWEST_TESTED} or more to test. There are {min(trained)} and {max(tested)}."
                )
            for fold in () if responses.shares_space else design.folds:
                if len({responses.spaces[name] for name in set(subject[np.r_[fold.train, fold.test]])}) > 1:
                    raise InputError(
                        "an encoding model predicts the voxels that it was trained on, but the subjects have voxels "
                        "of their own. Use a protocol with within = 'subject'."
                    )
        voxels, videos = max(map(len, responses.spaces.values())), len(np.unique(video))
        memory = 110 * max(trained) ** 2 + 4 * voxels * (len(responses) + 4 * videos)
        fix = "Use a mask or fewer videos, or remove evaluation.encoding."
        runner.require(memory, 0, f"An encoding model under {design.name!r}", fix)
        return cls(design, memory)

    def run(self, features: Features, runner: Runner) -> Encoded:
        """Fit and test a model for each layer, on every fold."""
        responses = self.design.responses
        features = features_of(responses, features)
        key = digest("encoding", VERSION, content(responses), features) if runner.cache.folder else None
        work = partial(self._test, features)
        totals: dict[str, Sums] = {}
        for found in over_folds(self.design, work, key, runner, "Encoding", memory=self.memory):
            for subject, sums in found:
                totals[subject] = totals[subject] + sums if subject in totals else sums
        return Encoded(
            tuple(features.layers), totals, {subject: responses.spaces[subject] for subject in totals}
        )

    @cached_property
    def _scaled(self) -> TrainingSet:
        """Every response, scaled for scoring. No model learns from these."""
        return scaled(self.design.responses)

    def _test(self, features: Features, folds: Siblings) -> list[tuple[str, Sums]]:
        """Fit on some folds' training samples, and return each test subject's sums in each fold."""
        responses, everyone, train = self.design.responses, self._scaled, folds[0].train
        video = np.unique(everyone.stimulus, return_inverse=True)[1]  # the kernels' rows
        training = responses[train]
        targets = TrainingSet(training, Scaler.each(training)).means(
            np.arange(len(train)), codes(video[train])
        )
        kernels = map(_kernel, features.z_scored_on(everyone.stimulus[train]).layers.values())
        asked = np.unique(video[np.concatenate([fold.test for fold in folds])])
        predictions = [predict_voxels(kernel, pd.unique(video[train]), targets, asked) for kernel in kernels]

        found = []
        for subject, rows in _each_subject(everyone, folds):
            seen, number = np.unique(video[rows], return_inverse=True)
            if len(seen) >= FEWEST_TESTED:
                voxels = slice(len(responses.spaces[subject]))
                signal = signal_variance(everyone, rows, own=subject in training.spaces)[voxels]
                predicted = (layer[np.searchsorted(asked, seen), voxels] for layer in predictions)
                found.append((subject, Sums.of(predicted, everyone.means(rows, number)[:, voxels], signal)))
        return found


def predict_voxels(kernel: Array, trained: Array, targets: Array, asked: Array) -> Array:
    """Fit a ridge regression with a penalty for each voxel, and predict the responses to some videos.

    The penalties are chosen on `INNER_FOLDS` groups of consecutive training videos, so that a film's neighbouring
    moments stay together.

    Parameters
    ----------
    kernel : (videos, videos)
        The inner products of the videos' features.
    trained, asked
        The rows of the kernel to learn from, and to predict.
    targets : (trained, voxels)

    Returns
    -------
    (asked, voxels)
    """
    count = len(trained)
    centred = kernel[:, trained] - kernel[np.ix_(trained, trained)].mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    path = RidgePath.of(centred[trained], np.arange(count) * INNER_FOLDS // count, None)
    predictors = np.c_[centred[asked], np.ones(len(asked))].astype(np.float32) @ path.duals
    errors = path.errors.reshape(-1, count)

    predicted, step = np.empty((len(asked), targets.shape[1]), np.float32), max(1, BLOCK // len(errors))
    for start in range(0, targets.shape[1], step):
        block, out = targets[:, start : start + step], predicted[:, start : start + step]
        held_out = (errors @ block).reshape(len(predictors), count, -1)
        best = np.einsum("psv,psv->pv", held_out, held_out).argmin(axis=0)
        for penalty, predictor in enumerate(predictors):
            out[:, best == penalty] = predictor @ block[:, best == penalty]
    return predicted


def _kernel(layer: Array) -> Array:
    """Return the rows' inner products. They are centred later, so the shift only spares the rounding."""
    shifted = (layer - layer[0]).astype(float)
    return shifted @ shifted.T


def _each_subject(everyone: TrainingSet, folds: Siblings) -> Iterator[tuple[str, Array]]:
    for fold in folds:
        subjects = everyone.subject[fold.test]
        for subject in dict.fromkeys(subjects.tolist()):
            yield subject, fold.test[subjects == subject]
