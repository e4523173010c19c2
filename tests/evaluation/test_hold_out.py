"""Users' own labels and splits."""

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold
from sklearn.svm import LinearSVC

from actdecode import Decoder, HoldOut, InputError, Responses, Runner, Simulation, compare, evaluate, interval
from actdecode.data.metrics import TOP1, TOP5
from actdecode.evaluation.design import Design
from actdecode.store.cache import Cache

RIDGE = Decoder(model="ridge")


@pytest.fixture(scope="module")
def responses():
    found = Simulation(subjects=4, actions=8, runs=4, action_signal=1, shape=(4, 4, 4)).simulate()[0]
    number, run = found.samples["action"].str[-1].astype(int), found.samples["run"].astype(int)
    return found.assign(
        category=number % 2, session=(run + 1) // 2, task=np.where(run < 4, "movie", "recall")
    )


def test_any_column_is_decoded_by_any_classifier_under_any_splitter(responses):
    protocol = HoldOut(cv=GroupKFold(2), groups="session")
    found = evaluate(LinearSVC(), responses, protocol=protocol, label="category")
    assert (found.actions, found.tags.label, found.samples["fold"].nunique()) == (("0", "1"), "category", 2)
    assert found.significance.verdict == "above chance"
    assert "was also learnt from" in found.meaning.limit


@pytest.mark.parametrize(
    ("name", "protocol"),
    [
        ("new-subject", HoldOut("subject")),
        ("calibrated-new-video", HoldOut("subject", "set", calibrate=True)),
        ("within-subject", HoldOut("run", within="subject")),
    ],
)
def test_the_names_are_presets(responses, name, protocol):
    named, written = (evaluate(RIDGE, responses, protocol=p) for p in (name, protocol))
    np.testing.assert_array_equal(named.log_probabilities, written.log_probabilities)
    assert (named.significance.p, named.meaning) == (written.significance.p, written.meaning)


@pytest.mark.parametrize("hold_out", [(), ("subject",)])
def test_cross_decoding_runs_in_one_direction(responses, hold_out):
    protocol = HoldOut(*hold_out, train={"task": "Movie"}, test={"Task": "recall"})
    found = evaluate(RIDGE, responses, protocol=protocol)
    assert len(found.samples) == (responses.label("task") == "recall").sum()
    assert found.significance.verdict == "above chance" and "doubled" not in found.significance.method
    task = responses.label("task")
    for fold in Design.of(responses, protocol.renamed(str.lower)).folds:
        assert (set(task[fold.train]), set(task[fold.test])) == ({"movie"}, {"recall"})


def test_a_filter_names_the_calibration(responses):
    run, subject = responses.label("run"), responses.label("subject")
    for fold in Design.of(responses, HoldOut("subject", calibrate={"run": 1})).folds:
        assert (set(run[fold.calibration]), set(run[fold.test])) == ({"1"}, {"2", "3", "4"})
        assert set(subject[fold.calibration]) == set(subject[fold.test]) != set(subject[fold.train])


def test_holding_out_actions_while_decoding_their_category(responses):
    found = evaluate(RIDGE, responses, protocol=HoldOut("subject", "action"), label="category")
    assert (found.samples["fold"].nunique(), found.meaning.repeated_videos) == (4 * 8, 0)


def test_a_label_may_differ_between_showings_or_be_blank(responses):
    hand = np.random.default_rng(0).choice(["left", "right", ""], len(responses))
    values = responses.values + 2 * (hand == "left")[:, None] * np.resize([1, -1], 64)
    trials = Responses.of(values, **responses.samples.to_dict("series"), hand=hand)
    found = evaluate(Decoder(), trials, protocol="within-subject", label="hand")
    assert (len(found.samples), found.actions) == ((hand != "").sum(), ("left", "right"))
    assert interval(found).mean > 0.9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"label": "categroy"}, "Did you mean 'category'"),
        ({"protocol": HoldOut("sesion")}, "Did you mean 'session'"),
        (
            {"protocol": HoldOut(test={"task": "recal"})},
            "no response has task = 'recal'. Did you mean 'recall'",
        ),
        (
            {"protocol": HoldOut(train={"task": "movie"}, test={"session": 1})},
            "responses that it also learns from",
        ),
        ({"protocol": HoldOut("task", train={"task": "movie"}, test={"task": "movie"})}, "are in task movie"),
        ({"protocol": GroupKFold(2)}, r"HoldOut\(cv="),
    ],
)
def test_a_slip_is_named(responses, options, words):
    with pytest.raises(InputError, match=words):
        evaluate(RIDGE, responses, **options)


def test_scores_of_two_labels_are_not_compared(responses):
    with pytest.raises(InputError, match="same responses, label"):
        compare(evaluate(RIDGE, responses), evaluate(RIDGE, responses, label="category"))


def test_another_column_or_split_never_gets_a_cached_result(responses, tmp_path, monkeypatch):
    fit, fits, runner = Decoder.fit, [], Runner(Cache(tmp_path), workers=1)
    monkeypatch.setattr(Decoder, "fit", lambda *given, **options: fits.append(1) or fit(*given, **options))

    def fitted(given, protocol):
        fits.clear()
        evaluate(RIDGE, given, protocol=protocol, runner=runner)
        return len(fits)

    assert [fitted(responses, HoldOut("session")) for _ in range(2)] == [2, 0]
    assert fitted(responses.assign(mood="calm"), HoldOut("session")) == 2
    assert (
        fitted(responses, HoldOut("session", train={"task": "movie"})) == 1
    )  # the folds' names are the same


def test_one_of_several_actions_is_a_hit_and_chance_follows():
    rng, cells = np.random.default_rng(0), np.tile(["a;b", "c", "d; a", "b", "c;d", "a"], 12)
    patterns = dict(zip("abcd", 2 * rng.normal(size=(4, 30)), strict=True))
    values = [sum(patterns[name] for name in "abcd" if name in cell) for cell in cells] + rng.normal(
        size=(72, 30)
    )
    found = evaluate(RIDGE, Responses.of(values, subject=np.arange(72) // 12, action=cells))
    assert (found.actions, found.significance.verdict) == (("a", "b", "c", "d"), "above chance")
    outcomes = found.outcomes
    assert outcomes["top1"].mean() == 1
    assert np.allclose(
        outcomes["chance"], outcomes["predicted"].map({"a": 3 / 6, "b": 2 / 6, "c": 2 / 6, "d": 2 / 6})
    )


def test_check_and_run_agree_on_chance(responses):
    assert Design.of(responses, "new-subject").chance(TOP5) == pytest.approx((5 / 8, 5 / 8))
    unbalanced = responses[(responses.label("action") == "action 01") | (responses.label("run") == "1")]
    low, high = Design.of(unbalanced, "new-subject").chance(TOP1)
    assert (low, high) == pytest.approx((2 / 22, 8 / 22))
    found = evaluate(RIDGE, unbalanced)
    assert low < found.scores()["chance"].mean() < high
    assert found.scores()["chance_balanced"].to_numpy() == pytest.approx(1 / 8)
    balanced = interval(found, "balanced")
    assert balanced.low < balanced.mean == pytest.approx(found.scores()["balanced"].mean())
