"""Controls that say what a score is owed to."""

from dataclasses import replace

import numpy as np

from actdecode.data import Features, InputError, Predictions, Readout, Responses
from actdecode.data.predictions import CEILING, credit
from actdecode.decode.scores import Scores
from actdecode.evaluation.answers import score, shuffle_test
from actdecode.evaluation.loop import Experiment
from actdecode.store.digest import seeded


def ceiling(experiment: Experiment) -> Predictions:
    """Return the readout's answers for the videos' true features: what a perfect regression would score."""
    job, answers = experiment.job, []
    if job.features is None or job.features.readout is None:
        raise InputError("The ceiling is that of a network's readout, but these features have none.")
    readout, layer = job.features.readout, job.features.readout.layer
    for fold in experiment.folds:
        stimuli, truth = job.responses.label("stimulus")[fold.test], job.truth(fold)
        logits = readout.select({action: action for action in fold.actions})(
            job.features.take(stimuli).layer(layer)
        )
        logs = Scores.direct(logits).log_probabilities(1)
        videos, video = np.unique(stimuli, return_inverse=True)
        scores = score(logs, np.eye(len(videos))[video], video)
        scores |= shuffle_test(logs, truth, video, video * 0, seeded("ceiling"))
        scores |= {f"top{k}_strict": credit(logs, truth, k) for k in (1, 5)}
        answers.append(scores | dict.fromkeys(("batch", "voxels", "components"), np.zeros(1)))
    return replace(experiment.gather(answers), decoder=CEILING, scaling="none")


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
