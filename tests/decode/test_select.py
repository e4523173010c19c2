from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.stats import pearsonr

from actdecode.data import InputError, Responses
from actdecode.decode.select import Reliable, cutoff_curve, reliability_map
from actdecode.store.settings import Settings

ACTION, VIDEO, NOISE = slice(40), slice(40, 80), slice(80, None)


def study(runs=("odd", "even"), sets=("1", "2"), subjects=3, actions=60, signal=1.0):
    """400 voxels: 40 follow the action, 40 the video, and the rest nothing. Also as a 5-d array."""
    rng = np.random.default_rng(0)
    cube = rng.normal(size=(subjects, len(sets), len(runs), actions, 400))
    cube[..., ACTION] += signal * rng.normal(size=(actions, 40))
    cube[..., VIDEO] += signal * rng.normal(size=(len(sets), 1, actions, 40))
    subject, group, run, action = zip(*product(range(subjects), sets, runs, range(actions)), strict=True)
    stimulus = [f"{a}-{s}" for a, s in zip(action, group, strict=True)]
    labels = {"subject": subject, "set": group, "run": run, "action": action, "stimulus": stimulus}
    return Responses.of(cube.reshape(-1, 400), **labels), cube


def relabel(responses, **labels):
    return replace(responses, samples=responses.samples.assign(**labels))


def r(a, b, axis=0):
    return pearsonr(a, b, axis=axis).statistic


def test_maps_equal_pearson_on_the_group_average():
    responses, cube = study()
    (odd1, even1), (odd2, even2) = cube.mean(axis=0)
    within, cross = (r(odd1, even1) + r(odd2, even2)) / 2, (r(odd1, even2) + r(even1, odd2)) / 2
    for kind, expected in {"within-set": within, "cross-set": cross, "both": np.fmax(within, cross)}.items():
        np.testing.assert_allclose(reliability_map(responses, kind), expected, atol=1e-5)
        np.testing.assert_array_equal(Reliable(0.2, kind=kind).columns(responses), expected > 0.2)

    curve = cutoff_curve(responses, "within-set").set_index("cutoff")
    keep = within > 0.15
    patterns = [r(a[:, keep], b[:, keep], axis=1) for a, b in ((odd1, even1), (odd2, even2))]
    assert curve.loc[0.15, "voxels"] == keep.sum()
    assert curve.loc[0.15, "reliability"] == pytest.approx(np.mean(patterns), abs=1e-5)
    assert np.isnan(curve.loc[0.95, "reliability"])


def test_cross_set_needs_no_repeats():
    responses, cube = study(runs=[""])
    np.testing.assert_allclose(reliability_map(responses), r(*cube.mean(axis=0)[:, 0]), atol=1e-5)


@pytest.mark.parametrize("cutoff", [0.3, "auto"])
def test_each_kind_finds_its_planted_voxels(cutoff):
    responses, _ = study()
    within, cross = (Reliable(cutoff, kind=kind).columns(responses) for kind in ("within-set", "cross-set"))
    assert within[:80].all() and within[NOISE].mean() < 0.03
    assert cross[ACTION].all() and cross[40:].mean() < 0.03
    np.testing.assert_array_equal(Reliable(cutoff).columns(responses), within | cross)


def test_the_automatic_cutoff_rises_with_the_noise_in_the_map():
    curves = (cutoff_curve(study(actions=n, signal=2)[0], "within-set") for n in (8, 39, 120))
    few, some, many = (curve.loc[curve["chosen"], "cutoff"].item() for curve in curves)
    assert few > some > many


def test_a_curve_that_never_levels_off_gives_the_usual_cutoff():
    curve = cutoff_curve(study(signal=0)[0], "within-set")
    assert curve.loc[curve["chosen"], "cutoff"].item() == 0.3


@given(st.integers(0, 99), st.sampled_from(["runs", "no sets"]))
def test_row_order_and_ways_of_labelling_do_not_matter(seed, style):
    responses, cube = study(runs=["run-1", "run-2", "run-9", "run-10"], subjects=1, actions=5)
    odd, even = cube[0, :, ::2].mean(axis=1), cube[0, :, 1::2].mean(axis=1)
    responses = relabel(responses, set="") if style == "no sets" else responses
    shuffled = responses[np.random.default_rng(seed).permutation(len(responses))]
    expected = r(odd, even, axis=1).mean(axis=0)
    np.testing.assert_allclose(reliability_map(shuffled, "within-set"), expected, atol=1e-4)


def test_unnamed_repeats_alternate():
    responses, _ = study(runs=["1", "2", "3"], actions=8)
    np.testing.assert_allclose(reliability_map(relabel(responses, run="")), reliability_map(responses))


def test_two_actions_with_many_videos_are_correlated_over_videos():
    responses, _ = study(sets=["1"])
    two = relabel(responses, set="", action=(responses.label("action").astype(int) % 2).astype(str))
    np.testing.assert_allclose(reliability_map(two), reliability_map(responses), atol=1e-6)


def test_missing_conditions_and_constant_voxels_do_not_look_reliable():
    responses, _ = study(runs=["1", "2", "3"])
    rng = np.random.default_rng(1)
    subject, action = (responses.label(name).astype(int) for name in ("subject", "action"))
    responses.values[:] += 30 * rng.normal(size=(3, 400))[subject]
    responses.values[:, -3:] = 0, 0.1, 12345.678
    responses = responses[(rng.random((3, 60)) < 0.8)[subject, action] & (rng.random(len(subject)) < 0.9)]
    reliability = reliability_map(responses, "both")
    assert reliability[:80].min() > 0.3 and (reliability[NOISE] > 0.3).mean() < 0.02
    np.testing.assert_array_equal(reliability[-3:], 0)


def test_when_nothing_passes_the_best_few_are_kept():
    responses, _ = study(signal=0)
    kept = np.flatnonzero(Reliable(0.9, at_least=7).columns(responses))
    assert set(kept) == set(np.argsort(reliability_map(responses))[-7:])


@pytest.mark.parametrize(
    ("design", "possible", "message"),
    [
        ({"runs": [""]}, "cross-set", "needs repeats"),
        ({"sets": ["1"]}, "within-set", "two sets.*new-video"),
        ({"runs": ["1", "1"]}, "cross-set", "in two runs"),
    ],
)
def test_an_impossible_kind_says_why_and_the_default_takes_the_other(design, possible, message):
    samples = study(actions=4, **design)[0].samples
    assert Reliable().check(samples) == (possible,)
    for kind in {"within-set", "cross-set", "both"} - {possible}:
        with pytest.raises(InputError, match=message):
            Reliable(kind=kind).check(samples)


def test_with_neither_kind_both_reasons_are_given():
    with pytest.raises(InputError, match=r"needs repeats.*two sets"):
        Reliable().columns(study(runs=[""], sets=["1"])[0])


def test_it_is_a_settings_table_too():
    class Recipe(Settings):
        select: Reliable

    assert Recipe.model_validate({"select": {"cutoff": "auto"}}).select == Reliable("auto")
    assert Reliable(0.3) == Reliable(cutoff=0.3) == Reliable()
    with pytest.raises(ValidationError, match=r"select\.cutof\b"):
        Recipe.model_validate({"select": {"cutof": 0.2}})
    with pytest.raises(ValidationError, match="less than 1"):
        Reliable(30)
