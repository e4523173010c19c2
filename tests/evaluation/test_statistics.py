from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from actdecode import (
    Decoder,
    InputError,
    Predictions,
    Responses,
    Ridge,
    Runner,
    Simulation,
    compare,
    evaluate,
    interval,
    permutation_test,
)
from actdecode.data.findings import Meaning, Tags
from actdecode.data.metrics import TopK
from actdecode.evaluation.controls import ceiling, random_features
from actdecode.evaluation.design import Design
from actdecode.evaluation.loop import Experiment
from actdecode.evaluation.statistics import max_statistic

RIDGE, ONE = Decoder(model="ridge"), Runner(workers=1)
NOTHING = {"action_signal": 0, "video_signal": 0, "feature_signal": 0}


def answers(right, subjects, videos):
    """Predictions over two actions that are right exactly where a (subjects, videos) table says."""
    subject, video = np.indices((subjects, videos)).reshape(2, -1)
    samples = pd.DataFrame({"subject": subject.astype(str), "stimulus": video.astype(str), "action": "a"})
    logs = np.log(np.where(right.reshape(-1, 1), [0.9, 0.1], [0.1, 0.9]))
    samples = samples.assign(run="", fold="", videos=videos, block=samples.index, pairwise=0.5, identify=0.5)
    return Predictions(samples, ("a", "b"), logs, "none", {}, Tags("new-video"), Meaning("", "", "", ""))


@given(arrays(float, (5, 7), elements=st.sampled_from([0.0, 1.0, 2.0])), st.integers(1, 7))
def test_top_k_credit_over_all_possible_truths_adds_up_to_k(scores, top):
    assert np.allclose(TopK(top).credit(scores).sum(axis=1), top)


def test_intervals_cover_the_truth_where_a_t_test_over_subjects_does_not():
    rng, ours, naive = np.random.default_rng(0), [], []
    for _ in range(100):
        right = rng.normal(0, 0.3, (10, 1)) + rng.normal(0, 1, 20) + rng.normal(size=(10, 20)) > 0
        found, means = interval(answers(right, 10, 20)), right.mean(axis=1)
        ours.append(found.low <= 0.5 <= found.high)
        naive.append(abs(means.mean() - 0.5) <= 2.26 * means.std(ddof=1) / 10**0.5)
        assert found.high - found.low < 0.65
    assert np.mean(ours) >= 0.93
    assert np.mean(naive) < 0.85


def test_a_perfect_score_still_has_an_interval():
    found = interval(answers(np.ones((4, 10), bool), 4, 10))
    assert 0.7 < found.low < found.high == pytest.approx(1)


def test_paired_comparison_sees_a_small_steady_gain_and_no_other():
    rng = np.random.default_rng(0)
    ease = rng.normal(0, 2, (12, 1)) + rng.normal(0, 2, 60) + rng.normal(size=(12, 60))
    worse, better = answers(ease > 0.5, 12, 60), answers(ease > 0, 12, 60)
    assert interval(better).low < interval(worse).mean
    assert compare(better, worse).p < 0.01
    assert compare(worse, worse).p == 1
    assert compare(better, worse).low == pytest.approx(-compare(worse, better).high)


@pytest.mark.parametrize(
    ("protocol", "null"),
    [("new-subject", NOTHING), ("new-video", NOTHING | {"video_signal": 1}), ("within-subject", NOTHING)],
)
def test_permutation_tests_hold_their_level_and_find_signal(protocol, null):
    def p(seed, shape=(3, 3, 3), **signal):
        brains = Simulation(subjects=2 + (protocol != "within-subject"), shape=shape, seed=seed, **signal)
        return permutation_test(RIDGE, brains.simulate()[0], None, protocol, 19, runner=ONE).p

    values = np.array([p(seed, **null) for seed in range(25)])
    assert (values <= 0.05).sum() <= 4
    assert 0.35 < values.mean() < 0.75
    assert p(0, (6, 6, 6), action_signal=2, individuality=0) == 0.05


@pytest.mark.parametrize("protocol", ["new-subject", "new-video", "within-subject"])
def test_the_quick_ridge_null_equals_refitting_from_scratch(protocol, monkeypatch):
    responses, _ = Simulation(subjects=3, runs=2, shape=(4, 4, 4)).simulate()
    quick = permutation_test(RIDGE, responses, None, protocol, 4, runner=ONE).null
    monkeypatch.setattr(Decoder, "refits_quickly", False)
    assert np.allclose(quick, permutation_test(RIDGE, responses, None, protocol, 4, runner=ONE).null)
    assert len(set(quick)) > 1


@pytest.mark.parametrize("protocol", ["new-subject", "new-video", "new-action", "calibrated"])
@pytest.mark.parametrize("decoder", [Decoder(), Decoder(model=Ridge(alpha=100), target="features")])
def test_every_null_destroys_the_signal(decoder, protocol):
    responses, features = Simulation(subjects=3, actions=16, feature_signal=2, individuality=0).simulate()
    test = permutation_test(decoder, responses, features, protocol, 4, runner=ONE)
    chance = 5 / 16 if protocol == "new-action" else 1 / 16
    assert test.observed > test.null.max()
    assert abs(test.null.mean() - chance) < 0.15


def test_refits_test_a_label_that_differs_only_between_subjects():
    """Such as a diagnosis. Each subject has a pattern of their own, so the accuracy varies widely by chance."""

    def refitted(seed, signal):
        rng, (subject, video) = np.random.default_rng(seed), np.indices((12, 6)).reshape(2, -1)
        values = (
            rng.normal(size=(12, 27))[subject] + rng.normal(size=(72, 27)) + signal * (subject % 2)[:, None]
        )
        responses = Responses.of(values, subject=subject, action=video, group=subject % 2)
        decoder = Decoder(model="ridge", scaling="none")
        return permutation_test(decoder, responses, permutations=39, label="group", runner=ONE)

    tests = [refitted(seed, signal=0) for seed in range(20)]
    assert all(test.null.std() > 0.1 for test in tests)
    assert sum(test.p <= 0.05 for test in tests) <= 3
    assert refitted(1, signal=3).p <= 0.05


def test_the_bound_is_small_only_with_signal():
    signal, noise = (Simulation(**sizes).simulate()[0] for sizes in ({"action_signal": 1}, NOTHING))
    assert evaluate(RIDGE, signal).significance.p_bound < 0.01
    assert evaluate(RIDGE, noise).significance.p_bound > 0.2


def test_correction_across_regions_costs_nothing_for_copies_and_more_for_independent_ones():
    nulls = np.random.default_rng(0).normal(size=(6, 999))
    observed = dict.fromkeys("abcdef", 2.0)
    copies = max_statistic(observed, dict.fromkeys("abcdef", nulls[0]))["a"]
    assert copies == pytest.approx((1 + (nulls[0] >= 2).sum()) / 1000)
    assert max_statistic(observed, dict(zip("abcdef", nulls, strict=True)))["a"] > 3 * copies


def test_controls():
    responses, features = Simulation(actions=24, feature_signal=1, action_signal=0).simulate()
    decoder = Decoder(model="ridge", target="features")
    logits = features.readout(features.layer("late"))
    top = (
        ceiling(Experiment.of(decoder, responses, features, Design.of(responses, "new-subject")))
        .scores()["top1"]
        .mean()
    )
    assert top == pytest.approx(np.mean(logits.argmax(axis=1) == np.tile(np.arange(24), 2)))

    random = random_features(features, responses)
    true, control = (
        evaluate(decoder, responses, f, "new-action").scores().mean(numeric_only=True)
        for f in (features, random)
    )
    assert true["top1"] > 0.5
    assert abs(control["top1"] - control["chance"]) < 0.15
    assert evaluate(decoder, responses, random, "new-subject").scores()["top1"].mean() > 0.2


def test_guessing_the_commonest_action_is_chance():
    responses, _ = Simulation(subjects=4, actions=4, videos=30, shape=(3, 3, 3), **NOTHING).simulate()
    keep = (responses.label("action") == "action 01") | np.isin(responses.label("set"), list("123456"))
    scores = evaluate(RIDGE, responses[keep]).scores().mean(numeric_only=True)
    assert scores["top1"] > 0.5
    assert scores["top1"] == pytest.approx(scores["chance"], abs=0.04)


def test_a_few_new_actions_named_by_luck_are_not_significant():
    for seed in range(4):
        brains = Simulation(
            subjects=3, actions=4, videos=8, shape=(3, 3, 3), seed=seed, **NOTHING | {"action_signal": 2}
        )
        assert evaluate(Decoder(), *brains.simulate(), "new-action").significance.verdict == "not tested"


def test_what_cannot_be_named_has_no_p_value():
    responses, features = Simulation(subjects=2, shape=(2, 2, 2)).simulate()
    with pytest.raises(InputError, match="no readout"):
        permutation_test(Decoder(), responses, replace(features, readout=None), "new-action", 3)


@given(st.integers(1, 4), st.integers(2, 9), st.integers(0, 99), st.sampled_from([-99, 0, 99]))
def test_any_answers_have_an_interval_around_their_score(subjects, actions, seed, skill):
    subject, action = np.indices((subjects, 2 * actions)).reshape(2, -1) % [[subjects], [actions]]
    logs = np.random.default_rng(seed).normal(size=(len(action), actions)) + skill * np.eye(actions)[action]
    samples = pd.DataFrame({"subject": subject, "stimulus": action, "action": action}).astype(str)
    samples = samples.assign(
        fold=samples.index // actions, block=samples.index, videos=2, pairwise=0, identify=0
    )
    names = tuple(map(str, range(actions)))
    found = interval(Predictions(samples, names, logs, "none", {}, Tags(""), Meaning("", "", "", "")))
    assert 0 <= found.low <= found.mean + 1e-9 and found.mean - 1e-9 <= found.high <= 1
    assert found.high - found.low > 0.01


@pytest.mark.parametrize(("call", "count"), [(evaluate, -1), (permutation_test, 0)])
def test_too_few_permutations_are_refused(call, count):
    with pytest.raises(InputError, match=f"or more, not {count}"):
        call(RIDGE, Simulation(subjects=3).simulate()[0], permutations=count)
