"""The four leakage checks, over every kind of decoder, and proof that each one catches a leak."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from actdecode import MLP, Decoder, Fitted, Folds, Reliable, Responses, Ridge, Simulation, evaluate
from actdecode.data.arrays import unpack
from actdecode.decode.files import to_arrays
from actdecode.evaluation.answers import answer_siblings
from actdecode.evaluation.loop import Experiment
from actdecode.store.digest import digest

PAPER = {"target": "features", "scaling": "none", "components": 20, "head": 16}
SMALL = {"epochs": 3, "hidden": (16, 16), "rate": 1e-3}
DECODERS = {
    "default": Decoder(),
    "strict": Decoder(scaling="strict"),
    "selected": Decoder(select=Reliable(0.3)),
    "shared": Decoder(align="shared"),
    "tuned ridge": Decoder(model="ridge", select=Reliable("auto")),
    "paper ridge": Decoder(model=Ridge(alpha=0.2), **PAPER),
    "knn": Decoder(model="knn", **PAPER),
    "mlp": Decoder(model=MLP(**SMALL), **PAPER),
    "full": Decoder(model=MLP(multitask=True, **SMALL), mixup=True, **PAPER),
}
CASES = [
    (name, protocol)
    for name, decoder in DECODERS.items()
    for protocol in ("new-subject", "new-video", "new-action", "calibrated", "within-subject")
    if (protocol == "calibrated" or name != "shared")
    and (protocol != "new-action" or decoder.uses_features)
    and (protocol != "within-subject" or name != "full")
]


@cache
def study(signal=0.3):
    sizes = dict.fromkeys(("action_signal", "video_signal", "feature_signal"), signal)
    responses, features = Simulation(subjects=4, actions=10, runs=3, shape=(4, 4, 4), **sizes).simulate()
    roles = np.where(responses.samples["action"] > "action 08", "calibration", "")
    return replace(responses, samples=responses.samples.assign(role=roles)), features


def first_fold(build, responses, features, protocol):
    """`build` is handed all the data, so that a leaky decoder can be made. An honest one ignores them."""
    experiment = Experiment.of(build(responses), responses, features, protocol)
    return experiment.job, experiment.folds[0]


def answer(job, fold):
    return unpack(answer_siblings(job, (fold,)))[0]


def fit_ignores_test_rows(build, protocol):
    responses, features = study()
    values = responses.values.copy()
    test = first_fold(build, responses, features, protocol)[1].test
    values[test] = np.random.default_rng(0).normal(5, 3, values[test].shape)
    fits = []
    for version in (responses, replace(responses, values=values)):
        job, fold = first_fold(build, version, features, protocol)
        fits.append(digest(to_arrays(next(job.decode(fold, job.fit(fold)))[2])))
    return fits[0] == fits[1]


def predictions_ignore_test_labels(build, protocol):
    responses, features = study()
    job, fold = first_fold(build, responses, features, protocol)
    samples, labels = job.responses.samples.copy(), ["stimulus", "action"]
    samples.loc[fold.test, labels] = samples.loc[np.roll(fold.test, 1), labels].to_numpy()
    shuffled = replace(responses, samples=samples)
    other = replace(job, decoder=build(shuffled), responses=replace(job.responses, samples=samples))
    return np.array_equal(answer(job, fold)["logs"], answer(other, fold)["logs"])


def noise_is_at_chance(build, protocol, voxels=0):
    responses, features = study(0)
    if voxels:
        noise = np.random.default_rng(0).normal(size=(len(responses), voxels))
        responses = Responses.of(noise, **responses.samples.to_dict("series"))
    folds = Folds(subjects=2, actions=2) if protocol == "new-action" else None
    if protocol == "within-subject":
        responses = responses[responses.label("subject") < "sim-03"]
    outcomes = evaluate(build(responses), responses, features, protocol, folds=folds).outcomes
    chance = outcomes["chance"].mean()
    return abs(outcomes["top1"].mean() - chance) < 3.5 * np.sqrt(chance * (1 - chance) / len(outcomes))


def strict_row_stands_alone(build, protocol):
    def strict(responses):
        decoder = build(responses)
        return decoder if decoder.scaling == "none" else decoder.model_copy(update={"scaling": "strict"})

    job, fold = first_fold(strict, *study(), protocol)
    alone = answer(job, replace(fold, test=fold.test[:1]))["logs"]
    return np.allclose(alone, answer(job, fold)["logs"][:1], atol=1e-3)


@pytest.mark.parametrize(
    "check",
    [fit_ignores_test_rows, predictions_ignore_test_labels, noise_is_at_chance, strict_row_stands_alone],
)
@pytest.mark.parametrize(("name", "protocol"), CASES)
def test_no_decoder_leaks(check, name, protocol, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")  # these folds are too small to be worth worker processes
    assert check(lambda responses: DECODERS[name], protocol)


def selects_on_everything(everything):
    class Leaky(Decoder):
        def fit(self, responses, *args, **options):
            mask = Reliable(0.6, kind="cross-set").columns(everything)
            return super().fit(responses.voxels(mask), *args, **options)

    return Leaky()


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
    assert not fit_ignores_test_rows(selects_on_everything, "new-subject")
    assert not predictions_ignore_test_labels(trains_on_everything, "new-subject")
    assert not noise_is_at_chance(selects_on_everything, "new-video", voxels=5000)
    assert not noise_is_at_chance(aligns_on_everything, "calibrated", voxels=500)
    assert not strict_row_stands_alone(centres_on_the_batch, "new-subject")


@pytest.mark.parametrize("protocol", ["new-video", "new-action"])
@pytest.mark.parametrize("name", ["default", "paper ridge"])
def test_held_out_videos_features_do_not_reach_the_answers(name, protocol):
    responses, features = study()
    job, fold = first_fold(lambda _: DECODERS[name], responses, features, protocol)
    held = np.isin(job.features.stimuli, responses.label("stimulus")[fold.test])[:, None]
    layers = {name: np.where(held, layer[::-1], layer) for name, layer in job.features.layers.items()}
    other = replace(job, features=replace(job.features, layers=layers))
    assert np.array_equal(answer(job, fold)["logs"], answer(other, fold)["logs"])


def test_new_video_is_at_chance_when_only_videos_differ():
    responses, _ = Simulation(
        actions=12, action_signal=0, feature_signal=0, video_signal=1, individuality=0
    ).simulate()
    same, new = (evaluate(Decoder(), responses, protocol=p).scores() for p in ("new-subject", "new-video"))
    assert same["top1"].mean() > 0.7
    assert new["top1"].mean() < 0.2
