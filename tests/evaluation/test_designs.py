"""Designs that invite a false discovery, and clean ones in which a strong effect must be found."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.model_selection import KFold

from actdecode import (
    Decoder,
    Folds,
    HoldOut,
    InputError,
    Responses,
    Runner,
    Simulation,
    Study,
    evaluate,
    load_data,
    permutation_test,
)
from actdecode.evaluation.design import Design
from actdecode.evaluation.timeline import GAP

RIDGE, ONE, VOXELS = Decoder(model="ridge"), Runner(workers=1), 40


def study(subjects=1, actions=8, videos=1, runs=1, order="random", signal=0.0, seed=0, omit=(), drift=1.0):
    """Trials 8 s apart, with noise that carries over from one to the next, and a drift that all runs share."""
    rng, rows, values = np.random.default_rng(seed), [], []
    blocks = np.arange(actions * videos).reshape(actions, videos)
    patterns, slow = rng.normal(size=(actions, VOXELS)), drift * serial(rng, blocks.size, 0.9)
    for subject in range(subjects):
        for run in range(runs):
            orders = {
                "random": rng.permutation(blocks.size),
                "blocks": rng.permutation(blocks),
                "fixed": blocks,
            }
            shown = orders[order].ravel()
            values.append(signal * patterns[shown // videos] + slow + serial(rng, len(shown), 0.5))
            rows += [
                (f"s{subject}", run + 1, 8 * n, f"a{v // videos}", f"v{v:03}") for n, v in enumerate(shown)
            ]
    table = pd.DataFrame(rows, columns=["subject", "run", "onset", "action", "stimulus"])
    return Responses.of(np.vstack(values), **table.drop(columns=list(omit)).to_dict("series"))


def serial(rng, samples, correlation):
    return lfilter(
        [(1 - correlation**2) ** 0.5], [1, -correlation], rng.normal(size=(samples, VOXELS)), axis=0
    )


def film(seed, subjects=4, windows=30, shared=0.0):
    """Two runs of abutting windows, each its own action."""
    rng = np.random.default_rng(seed)
    subject, run, window = np.indices((subjects, 2, windows)).reshape(3, -1)
    values = np.vstack([serial(rng, windows, 0.8) for _ in range(2 * subjects)])
    values += shared * np.tile(serial(rng, 2 * windows, 0.8), (subjects, 1))
    return Responses.of(
        values, subject=subject, run=run, onset=6 * window, duration=6, action=100 * run + window
    )


def verdict(responses, protocol, **options):
    return evaluate(RIDGE, responses, protocol=protocol, runner=ONE, **options).significance.verdict


@pytest.mark.parametrize(
    ("responses", "protocol", "words"),
    [
        (study(2, 8, 4, order="blocks"), "within-subject", "one block of it cannot be told from drift"),
        (
            study(2, 8, 4, order="blocks", omit=["onset"]),
            "within-subject",
            "'run' column .* or an 'onset' column",
        ),
        (study(1, 8, 2, 4, omit=["onset", "run"]), "within-subject", "runs that are not known"),
        (study(3, 8, 4, order="blocks", omit=["onset"]), "calibrated", "'run' column"),
        (
            study(1, 4, 4, 2, omit=["onset"]),
            HoldOut(cv=KFold(4, shuffle=True, random_state=0)),
            "from one run",
        ),
    ],
)
def test_what_no_split_can_make_safe_is_refused(responses, protocol, words):
    with pytest.raises(InputError, match=words):
        verdict(responses, protocol)


def by_action(responses):
    return responses.assign(run=responses.label("action"), onset=np.nan)


@pytest.mark.parametrize(
    ("responses", "protocol", "words"),
    [
        (by_action(study(4, 8, 3, order="fixed")), "new-video", "The run alone"),
        (by_action(study(4, 8, 3, order="fixed")), "new-subject", "The run alone"),
        (study(1, 8, 2, 4, order="fixed"), "within-subject", "The time in the run alone"),
        (study(4, 8, 3, 2, order="fixed"), "new-subject", "The time in the run alone"),
        (study(4, 8, 4, order="fixed", omit=["onset", "run"]), "new-video", "in which they are listed"),
        (study(3, 8, 4, order="fixed"), "new-video", "The time in the run alone"),
        (study(4, 8, 4, 2, order="fixed", omit=["onset"]), "new-subject", "in which they are listed"),
        (study(4, 8, 2, 2, order="blocks"), "new-video", "next to responses to the same action"),
        (film(0).assign(action=np.tile(np.arange(60) // 5 % 4, 4)), "new-subject", "moments of the film"),
    ],
)
def test_a_design_that_gives_the_labels_away_is_confounded_and_has_no_p_value(responses, protocol, words):
    test = evaluate(RIDGE, responses, protocol=protocol, runner=ONE).significance
    assert (test.verdict, np.isnan(test.p)) == ("confounded", True)
    assert words in test.confound
    with pytest.raises(InputError, match="confounded"):
        permutation_test(RIDGE, responses, protocol=protocol, permutations=3)


@pytest.mark.parametrize(
    ("sizes", "protocol"),
    [
        ((1, 2, 1, 10), "within-subject"),
        ((1, 2, 10, 3), "within-subject"),
        ((1, 4, 20, 1), "within-subject"),
        ((8, 4, 1, 2), "new-subject"),
        ((2, 5, 1, 1), "new-subject"),
        ((4, 8, 2, 2), "new-video"),
        ((4, 8, 2, 2), "calibrated"),
        ((4, 8, 2, 2), "calibrated-new-video"),
    ],
)
def test_a_strong_effect_in_a_randomised_design_is_found(sizes, protocol):
    assert verdict(study(*sizes, signal=2), protocol) == "above chance"


@pytest.mark.parametrize("omit", [["onset"], ["onset", "run"]])
def test_a_table_that_is_only_sorted_by_action_is_not_taken_for_blocks(omit):
    responses = study(4, 8, 3, signal=1, omit=omit)
    order = responses.samples.sort_values(["subject", "stimulus"]).index.to_numpy()
    assert verdict(responses[order], "new-video") == "above chance"


@pytest.mark.parametrize("actions", [12, 24])
def test_few_new_actions_can_be_significant(actions):
    brains = Simulation(subjects=4, actions=actions, feature_signal=3, action_signal=0, individuality=0.2)
    found = evaluate(Decoder(), *brains.simulate(), "new-action", permutations=0, folds=Folds(subjects=2))
    assert found.significance.verdict == "above chance"


def test_a_design_that_cannot_reach_the_level_is_not_tested_and_says_why():
    test = evaluate(RIDGE, study(3, 2, 4, 2, signal=2), runner=ONE).significance
    assert test.verdict == "not tested"
    assert "only 4 distinct ways" in test.obstacle and "Add subjects" in test.obstacle


def test_refits_decide_a_small_design_that_the_shuffles_leave_open():
    responses = study(1, 3, 1, 4, signal=0.35, seed=42, drift=0)
    usual, never = (
        evaluate(RIDGE, responses, None, "within-subject", permutations=n, runner=ONE).significance
        for n in (None, 0)
    )
    assert (usual.verdict, never.verdict) == ("above chance", "not above chance")
    assert len(usual.null) > 50 and usual.p_bound == never.p


@pytest.mark.parametrize("protocol", ["within-subject", "calibrated"])
def test_neighbours_never_straddle_a_fold(protocol):
    responses = study(3, 6, 10)
    subject, onset = responses.label("subject"), responses.samples["onset"].to_numpy()
    for fold in Design.of(responses, protocol).folds:
        own = np.r_[fold.train, fold.calibration]
        own = own[subject[own] == subject[fold.test[0]]]
        assert np.abs(onset[own, None] - onset[fold.test]).min() >= GAP


def test_a_film_s_new_moments_are_a_gap_away_from_everyone_s_training():
    responses = film(0, windows=60)
    responses = responses[responses.label("run") == "0"].assign(action=np.tile(np.arange(60) // 3 % 3, 4))
    onset = responses.samples["onset"].to_numpy()
    for fold in Design.of(responses, "new-video").folds:
        assert np.abs(onset[fold.train, None] - onset[fold.test]).min() >= GAP + 6


def own_patterns(seed):
    """Each subject has strong patterns for the actions, and shares none of them."""
    responses = study(5, 6, 3, 2, seed=seed)
    cell = responses.samples.groupby(["subject", "action"]).ngroup().to_numpy()
    responses.values[:] += 2 * np.random.default_rng([seed, 1]).normal(size=(30, VOXELS))[cell]
    return responses


@pytest.mark.parametrize(
    ("make", "protocol"),
    [
        (lambda seed: study(1, 6, 5, 4, "blocks", seed=seed, drift=0), "within-subject"),
        (own_patterns, "new-subject"),
        (film, "new-subject"),
    ],
    ids=["blocks", "own patterns", "film"],
)
def test_p_values_are_not_too_small_where_nothing_carries_over(make, protocol):
    p = np.array(
        [evaluate(RIDGE, make(seed), None, protocol, runner=ONE).significance.p for seed in range(20)]
    )
    assert (p <= 0.05).sum() <= 2
    assert (p <= 0.25).sum() <= 8


def test_a_film_s_windows_are_told_apart_if_subjects_share_them():
    assert verdict(film(0, shared=1), "new-subject") == "above chance"


@pytest.mark.parametrize(
    "rescale",
    [lambda x: x, lambda x: 100 * x + 7, lambda x: (x - x.mean(axis=0)) / x.std(axis=0)],
    ids=["as it is", "other units", "z-scored"],
)
def test_a_copied_subject_is_refused(rescale):
    responses = study(3, 8, 2)
    first, last = (responses.label("subject") == name for name in ("s0", "s2"))
    responses.values[last] = rescale(responses.values[first])
    with pytest.raises(InputError, match=r"response of 's0' .* is a copy of the response of 's2'"):
        verdict(responses, "new-subject")


def test_one_copied_run_is_refused_but_a_shared_baseline_is_no_copy():
    responses = study(1, 8, 1, 4)
    responses.values[:] += 1e4 * np.random.default_rng(0).random(VOXELS)
    assert verdict(responses, "within-subject") == "not above chance"
    responses.values[24:] = 2 * responses.values[:8]
    with pytest.raises(InputError, match=r"in run 1 is a copy of .* in run 4"):
        verdict(responses, "within-subject")


@pytest.mark.parametrize("protocol", ["new-subject", "new-video", "calibrated", "calibrated-new-video"])
@pytest.mark.parametrize("one_order", [False, True])
def test_a_short_randomised_run_is_neither_refused_nor_confounded(protocol, one_order):
    responses = study(4, 8, 2, signal=2)
    if one_order:
        onsets = responses.samples.groupby("stimulus")["onset"].transform("first")
        responses = responses.assign(onset=onsets)
    assert verdict(responses, protocol) == "above chance"


def test_real_faces_against_houses_are_above_chance(real_data, tmp_path):
    rows = [("s1", run, f"{real_data}/haxby/run-{run:02}_bold.nii.gz") for run in range(1, 13)]
    runs = pd.DataFrame(rows, columns=["subject", "run", "file"])
    runs.assign(events=runs["file"].str.replace("bold.nii.gz", "events.tsv")).to_csv(tmp_path / "runs.csv")
    responses, _ = load_data(Study(responses={"timeseries": tmp_path / "runs.csv", "tr": 2.5, "lag": 0}))
    for actions in (["face", "house"], ["face", "house", "cat", "chair"]):
        found = evaluate(
            Decoder(), responses[np.isin(responses.label("action"), actions)], None, "within-subject"
        )
        assert found.significance.p < 0.01
