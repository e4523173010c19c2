"""The four leakage checks, over every kind of decoder and protocol, and proof that each one catches a leak.

They use the public API alone, so that they hold whatever the code behind it looks like.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import LinearSVC

from actdecode import (
    MLP,
    Decoder,
    Fitted,
    Folds,
    HoldOut,
    Reliable,
    Responses,
    Ridge,
    Runner,
    Simulation,
    evaluate,
    read_features,
)

PAPER = {"target": "features", "scaling": "none", "components": 20, "head": 16}
SMALL = {"epochs": 3, "hidden": (16, 16), "rate": 1e-3}
DECODERS = {
    "default": Decoder(),
    "selected": Decoder(select=Reliable(0.3)),
    "shared": Decoder(align="shared"),
    "tuned ridge": Decoder(model="ridge", select=Reliable("auto")),
    "paper ridge": Decoder(model=Ridge(alpha=0.2), **PAPER),
    "scikit-learn": Decoder(model=LinearSVC()),
    "knn": Decoder(model="knn", **PAPER),
    "mlp": Decoder(model=MLP(**SMALL), **PAPER),
    "full": Decoder(model=MLP(multitask=True, **SMALL), mixup=True, **PAPER),
}
PROTOCOLS = {
    name: name for name in ("new-subject", "new-video", "new-action", "calibrated", "within-subject")
}
PROTOCOLS |= {
    "calibrated-new-video": "calibrated-new-video",
    "own": HoldOut("subject", "run", test={"set": 1}),
}
CASES = [
    (name, protocol)
    for name, decoder in DECODERS.items()
    for protocol in PROTOCOLS
    if (protocol == "calibrated" or name != "shared")
    and (protocol != "new-action" or decoder.uses_features)
    and (protocol != "within-subject" or name != "full")
    and (protocol not in ("calibrated-new-video", "own") or name in ("default", "tuned ridge"))
]
LABELS = ["subject", "stimulus", "run"]


@cache
def study(protocol, signal=0.3):
    sizes = dict.fromkeys(("action_signal", "video_signal", "feature_signal"), signal)
    subjects = 1 if protocol == "within-subject" else 4
    simulation = Simulation(subjects=subjects, actions=10, runs=3, shape=(4, 4, 4), **sizes)
    responses, features = simulation.simulate()
    roles = np.where(responses.samples["action"] > "action 08", "calibration", "")
    return replace(responses, samples=responses.samples.assign(role=roles)), features


@cache
def run(decoder, responses, features, protocol, subjects=2):
    folds, runner = Folds(subjects=subjects, actions=2), Runner(workers=1)
    return evaluate(
        decoder, responses, features, PROTOCOLS[protocol], permutations=0, folds=folds, runner=runner
    )


def last_fold(build, responses, features, protocol):
    """Return the positions of one fold's test samples, and their log-probabilities.

    `build` is handed all the data, so that a leaky decoder can be made. An honest one ignores them.
    """
    found = run(build(responses), responses, features, protocol)
    inside = (found.samples["fold"] == found.samples["fold"].iloc[-1]).to_numpy()
    known = pd.MultiIndex.from_frame(responses.samples[LABELS])
    rows = known.get_indexer(pd.MultiIndex.from_frame(found.samples[LABELS][inside]))
    return rows, found.log_probabilities[inside]


def overwritten(responses, rows):
    values = responses.values.copy()
    values[rows] = np.random.default_rng(0).normal(5, 3, values[rows].shape)
    return replace(responses, values=values)


def subjects_ignore_each_other(build, protocol):
    """Whatever else is tested in a fold reaches neither the fit nor one subject's answers."""
    responses, features = study(protocol)
    if protocol == "within-subject":  # a fold has one subject, whose rows share their scaling
        return strict_row_stands_alone(build, protocol)
    rows, before = last_fold(build, responses, features, protocol)
    own = responses.label("subject")[rows] == responses.label("subject")[rows[0]]
    after = last_fold(build, overwritten(responses, rows[~own]), features, protocol)[1]
    return not own.all() and np.array_equal(before[own], after[own], equal_nan=True)


def predictions_ignore_test_labels(build, protocol):
    responses, features = study(protocol)
    rows, before = last_fold(build, responses, features, protocol)
    samples, labels = responses.samples.copy(), ["stimulus", "action"]
    for _, own in samples.iloc[rows].groupby(["subject", "run"]):
        samples.loc[own.index, labels] = np.roll(own[labels].to_numpy(), 1, axis=0)
    after = last_fold(build, replace(responses, samples=samples), features, protocol)[1]
    return np.array_equal(before, after, equal_nan=True)


def noise_is_at_chance(build, protocol, voxels=0):
    responses, features = study(protocol, 0)
    if voxels:
        noise = np.random.default_rng(0).normal(size=(len(responses), voxels))
        responses = Responses.of(noise, **responses.samples.to_dict("series"))
    outcomes = run(build(responses), responses, features, protocol, 4 if voxels else 2).outcomes
    chance = outcomes["chance"].mean()
    return abs(outcomes["top1"].mean() - chance) < 3.5 * np.sqrt(chance * (1 - chance) / len(outcomes))


def strict_row_stands_alone(build, protocol):
    def strict(responses):
        decoder = build(responses)
        return decoder if decoder.scaling == "none" else decoder.model_copy(update={"scaling": "strict"})

    responses, features = study(protocol)
    rows, before = last_fold(strict, responses, features, protocol)
    after = last_fold(strict, overwritten(responses, rows[1:]), features, protocol)[1]
    return np.allclose(before[0], after[0], atol=1e-3, equal_nan=True)


@pytest.mark.parametrize(
    "check",
    [subjects_ignore_each_other, predictions_ignore_test_labels, noise_is_at_chance, strict_row_stands_alone],
)
@pytest.mark.parametrize(("name", "protocol"), CASES)
def test_no_decoder_leaks(check, name, protocol):
    assert check(lambda responses: DECODERS[name], protocol)


def selects_on_everything(everything):
    class Leaky(Decoder):
        def fit(self, responses, *args, **options):
            mask = Reliable(0.6, kind="cross-set").columns(everything)
            return super().fit(responses.voxels(mask), *args, **options)

    return Leaky(model="ridge")


def trains_on_everything(everything):
    class Leaky(Decoder):
        def fit(self, responses, *args, **options):
            return super().fit(everything, *args, **options)

    return Leaky()


def aligns_on_everything(everything):
    class Peeking(Fitted):
        def calibrate(self, responses):
            return super().calibrate(everything.subject(responses.subjects[0]))

    class Leaky(Decoder):
        def fit(self, *args, **options):
            return Peeking(**vars(super().fit(*args, **options)))

    return Leaky(model=Ridge(alpha=1), target="features")


def centres_on_the_batch(everything):
    class Peeking(Fitted):
        def prepare(self, responses, batch=False):
            rows = super().prepare(responses)
            return rows - rows.mean(axis=0)

    class Leaky(Decoder):
        def fit(self, *args, **options):
            return Peeking(**vars(super().fit(*args, **options)))

    return Leaky()


def test_each_check_catches_a_leak():
    assert not subjects_ignore_each_other(selects_on_everything, "new-subject")
    assert not predictions_ignore_test_labels(trains_on_everything, "new-subject")
    assert not noise_is_at_chance(selects_on_everything, "new-video", voxels=5000)
    assert not noise_is_at_chance(aligns_on_everything, "calibrated", voxels=500)
    assert not strict_row_stands_alone(centres_on_the_batch, "new-subject")


@pytest.mark.parametrize("protocol", ["new-video", "new-action"])
@pytest.mark.parametrize("name", ["default", "paper ridge"])
def test_held_out_videos_features_do_not_reach_the_answers(name, protocol):
    responses, features = study(protocol)
    rows, before = last_fold(lambda _: DECODERS[name], responses, features, protocol)
    held = np.isin(features.stimuli, responses.label("stimulus")[rows])[:, None]
    layers = {name: np.where(held, layer[::-1], layer) for name, layer in features.layers.items()}
    after = last_fold(lambda _: DECODERS[name], responses, replace(features, layers=layers), protocol)[1]
    assert np.array_equal(before, after, equal_nan=True)


def test_new_video_is_at_chance_when_only_videos_differ():
    responses, _ = Simulation(
        actions=12, action_signal=0, feature_signal=0, video_signal=1, individuality=0
    ).simulate()
    same, new = (evaluate(Decoder(), responses, protocol=p).scores() for p in ("new-subject", "new-video"))
    assert same["top1"].mean() > 0.7
    assert new["top1"].mean() < 0.2


def test_a_table_of_features_is_scaled_by_the_training_videos_alone(tmp_path):
    responses, features = study("new-video")
    decoder, answers = Decoder(model="ridge", target="features"), []
    held = np.char.endswith(features.stimuli, "2")[:, None] & (np.arange(24) == 0)
    for factor in (1, 1000):
        layer = features.layer("late") * np.where(held, factor, 1)
        np.savez(tmp_path / "f.npz", stimuli=features.stimuli, late=layer)
        answers.append(
            last_fold(lambda _: decoder, responses, read_features(tmp_path / "f.npz"), "new-video")[1]
        )
    np.testing.assert_allclose(*answers, atol=0.01)
