"""Controls that say what a score is owed to."""

from dataclasses import replace
from functools import partial

import numpy as np

from actdecode.data import Features, InputError, Predictions, Readout, Responses
from actdecode.decode.fitted import Answers
from actdecode.decode.scores import Scores
from actdecode.evaluation.answers import Job, Outcome, score
from actdecode.evaluation.design import Siblings
from actdecode.evaluation.evaluating import gather
from actdecode.evaluation.loop import Experiment, over_folds
from actdecode.evaluation.significance import significance
from actdecode.store.digest import seeded


def has_ceiling(experiment: Experiment) -> bool:
    """Say whether an experiment's features have a readout that knows all its actions."""
    features = experiment.job.features
    if not (features and features.readout and features.readout.layer in features.layers):
        return False
    return bool((features.readout.rows(experiment.design.actions) >= 0).all())


def ceiling(experiment: Experiment) -> Predictions:
    """Return the readout's answers for the videos' true features: what a perfect regression would score."""
    if not has_ceiling(experiment):
        raise InputError(
            "The ceiling is that of a network's readout, but these features have none for the actions."
        )
    design, work = experiment.design, partial(_read_out, experiment.job)
    grouped = over_folds(design, work, None, experiment.runner.here, "Ceiling")
    found = gather(experiment, [outcome for outcomes in grouped for outcome in outcomes])
    test = significance(experiment, found.log_probabilities, 0)
    return replace(found, scaling="none", significance=test).tagged(control="ceiling")


def _read_out(job: Job, folds: Siblings) -> list[Outcome]:
    assert job.features is not None and job.features.readout is not None
    readout, outcomes = job.features.readout.select({action: action for action in folds[0].actions}), []
    for fold in folds:
        samples = job.responses.samples.iloc[fold.test]
        stimuli = samples["stimulus"].to_numpy(str)
        logs = Scores.direct(readout(job.features.take(stimuli).layer(readout.layer))).log_probabilities(1)
        match = (stimuli[:, None] == np.unique(stimuli)).astype(float)
        answers = Answers(logs, logs, match, False, {"voxels": 0, "components": 0})
        outcomes.append(score(answers, samples, fold.actions))
    return outcomes


def random_features(features: Features, responses: Responses, seed: int = 0) -> Features:
    """Return features of the same shapes and scales that tell videos and actions apart, and nothing more.

    Each action has a random code, which the readout reads, and each video adds random noise to it. What a
    decoder still scores on these is not owed to the network.
    """
    rng = seeded("random features", seed)
    stimuli, first = np.unique(responses.label("stimulus"), return_index=True)
    actions, action = np.unique(responses.label("action")[first], return_inverse=True)
    layers, readout = {}, features.readout
    for name, layer in features.layers.items():
        codes = rng.standard_normal((len(actions), layer.shape[1]), np.float32)
        spread = np.float32(np.sqrt(layer.var(axis=0).mean() / 2) or 1)
        layers[name] = spread * (
            codes[action] + rng.standard_normal((len(stimuli), layer.shape[1]), np.float32)
        )
        if readout and readout.layer == name:
            weight = codes / (spread * np.float32(np.sqrt(layer.shape[1])))
            readout = Readout(name, tuple(actions.tolist()), weight, np.zeros(len(actions), np.float32))
    return Features(tuple(stimuli.tolist()), layers, readout, "random features")
