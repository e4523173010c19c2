import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nilearn.glm.first_level import make_first_level_design_matrix, run_glm
from scipy import linalg, ndimage
from scipy.signal import lfilter

from actdecode.data import Space
from actdecode.datasets.scanner import boxcar_response
from actdecode.fmri import glm
from actdecode.fmri.bids import Bids
from actdecode.fmri.glm.fit import yule_walker
from actdecode.fmri.glm.smooth import smooth
from actdecode.fmri.images import read_image
from actdecode.store.runner import Runner


def simulate(conditions=8, spacing=11.0, voxels=300, seed=0, lag=0.0, signal=1.0, separate=False):
    rng = np.random.default_rng(seed)
    onsets = 4.0 + spacing * np.arange(conditions) + 15 * (np.arange(conditions) // 12)
    onsets += rng.uniform(0, (spacing - 5) / 2, conditions)
    events = glm.Events(onsets, np.full(conditions, 5.0), rng.permutation(conditions))
    times = np.arange(0, onsets[-1] + 24, 2.0)
    truth = signal * (1 + np.random.default_rng(99).normal(size=(conditions, voxels)))
    noise = [
        lfilter([1], [1, -rng.uniform(0, 0.5), -0.1], rng.normal(size=len(times))) for _ in range(voxels)
    ]
    series = 500 + np.array(noise) + (boxcar_response(times[:, None] - onsets - lag) @ truth[events.column]).T
    return series.astype(np.float32), glm.Design.of(times, events, separate=separate), times, events, truth


def nilearn_betas(series, times, events, noise):
    design = make_first_level_design_matrix(times, events, "spm", high_pass=0.008, add_regs=times[:, None])
    labels, results = run_glm(series.T.astype(float), design.to_numpy(), noise, random_state=0)
    betas = np.empty((events["trial_type"].nunique(), len(series)))
    for label, result in results.items():
        betas[:, labels == label] = result.theta[: len(betas)]
    return betas


def table(events):
    names = [f"c{column:02d}" for column in events.column]
    return pd.DataFrame({"onset": events.onset, "duration": events.duration, "trial_type": names})


def correlation(one, other):
    return np.corrcoef(np.ravel(one), np.ravel(other))[0, 1]


@pytest.mark.parametrize(("conditions", "spacing"), [(8, 11), (60, 5)])
def test_betas_match_nilearn_on_simulated_runs(conditions, spacing):
    series, design, times, events, _ = simulate(conditions, spacing)
    theirs = nilearn_betas(series, times, table(events), "ar2")
    ours = glm.fit(series, design, scaling="none")
    assert correlation(ours, theirs) > 0.999
    assert np.abs(ours - theirs).mean() < np.abs(glm.fit(series, design, 0, "none") - theirs).mean() / 3


def test_betas_match_nilearn_on_haxby(haxby):
    ours = Bids(bids=haxby, entities={"run": [1, 2]}, smoothing=0, scaling="none").read(Runner(workers=1))
    for run in 1, 2:
        stem = haxby / f"sub-1/func/sub-1_task-objects_run-0{run}"
        series = read_image([stem.with_name(f"{stem.name}_bold.nii.gz")], ours.space)[0].T
        theirs = nilearn_betas(
            series, 2.5 * np.arange(121), pd.read_csv(f"{stem}_events.tsv", sep="\t"), "ar2"
        )
        assert correlation(ours.values[ours.label("run") == f"run-{run}"], theirs) > 0.999


def test_least_squares_is_exactly_nilearns():
    series, design, times, events, _ = simulate(voxels=20)
    theirs = nilearn_betas(series, times, table(events), "ols")
    np.testing.assert_allclose(glm.fit(series, design, 0, "none"), theirs, atol=0.02)


def test_single_trials_match_one_nilearn_model_for_each():
    series, design, times, events, _ = simulate(voxels=20, separate=True)
    ours = glm.fit(series, design, 0, "none")
    for trial in 0, 5:
        pair = table(events._replace(column=(events.column != trial).astype(int)))
        np.testing.assert_allclose(ours[trial], nilearn_betas(series, times, pair, "ols")[0], atol=0.02)


def test_the_truth_is_recovered():
    series, design, _, _, truth = simulate(signal=20)
    betas = glm.fit(series, design, scaling="none")
    assert correlation(betas, truth) > 0.995
    assert np.polyfit(truth.ravel(), betas.ravel(), 1)[0] == pytest.approx(1, abs=0.02)


def test_the_noise_model_is_recovered():
    noise = lfilter([1], [1, -0.4, -0.2], np.random.default_rng(0).normal(size=(3, 20_000)))
    np.testing.assert_allclose(yule_walker(noise, 2), [[0.4, 0.2]] * 3, atol=0.03)


@pytest.fixture(scope="module")
def small():
    return simulate(voxels=10)


@given(st.floats(0.01, 100), st.floats(-100, 100), st.floats(-1, 1))
def test_zscored_betas_ignore_gain_mean_and_trend(small, gain, mean, slope):
    series, design, times, *_ = small
    changed = (gain * (series + mean + slope * times)).astype(np.float32)
    np.testing.assert_allclose(glm.fit(changed, design), glm.fit(series, design), atol=0.02)


def test_percent_is_of_the_mean(small):
    series, design, *_ = small
    expected = 100 * glm.fit(series, design, scaling="none") / series.mean(axis=1)
    np.testing.assert_allclose(glm.fit(series, design, scaling="percent"), expected, rtol=1e-4)


def test_inflation_and_efficiency_follow_their_definitions(small):
    design = small[1]
    estimate = glm.Estimate(np.empty((8, 0)), *design.variances())
    matrix = np.column_stack([design.task, design.nuisance])
    unexplained = np.linalg.lstsq(matrix[:, 1:], matrix[:, 0])[1][0]
    assert estimate.inflation[0] == pytest.approx(matrix[:, 0].var() * len(matrix) / unexplained)
    covariance = np.linalg.inv(matrix.T @ matrix)
    pairs = [covariance[a, a] + covariance[b, b] - 2 * covariance[a, b] for a in range(8) for b in range(a)]
    assert estimate.efficiency == pytest.approx(1 / np.mean(pairs))


def test_pooling_is_one_glm_over_all_runs():
    runs = [simulate(voxels=5, seed=seed)[:2] for seed in range(3)]
    estimates = [
        glm.Estimate(glm.fit(series, design, 0, "none"), *design.variances()) for series, design in runs
    ]
    tasks, nuisances = zip(*((design.task, design.nuisance) for _, design in runs), strict=True)
    matrix = np.column_stack([np.vstack(tasks), linalg.block_diag(*nuisances)])
    expected = np.linalg.lstsq(matrix, np.vstack([series.T for series, _ in runs]))[0][:8]
    np.testing.assert_allclose(glm.pool(estimates, [np.arange(8)] * 3, 10).betas, expected, atol=1e-3)


def test_damping_rescues_videos_shown_once_with_no_gaps():
    series, design, _, _, truth = simulate(60, 5)
    plain = glm.Estimate(glm.fit(series, design, scaling="none"), *design.variances())
    damped, undamped = (glm.pool([plain], [np.arange(60)], limit).betas for limit in (10, 1e9))
    np.testing.assert_allclose(undamped, plain.betas, atol=0.01)
    assert correlation(damped, truth) > correlation(undamped, truth) + 0.1


def test_pooling_keeps_sets_apart():
    series, design, *_ = simulate(60, 5, voxels=5)
    one = glm.Estimate(glm.fit(series, design), *design.variances())
    targets = [np.arange(60), np.arange(60, 120)]
    results = [glm.pool([one, one._replace(betas=one.betas + shift)], targets, 10) for shift in (0, 100)]
    np.testing.assert_array_equal(results[0].betas[:60], results[1].betas[:60])


@given(st.integers(0, 99), st.floats(0.5, 12), st.tuples(*[st.integers(1, 6)] * 3))
def test_smoothing_is_a_gaussian_mean_within_the_mask(seed, fwhm, shape):
    rng = np.random.default_rng(seed)
    mask, volume, sizes = rng.random(shape) < 0.6, rng.normal(size=shape), np.array([2.0, 3, 4])
    mask[0, 0, 0] = True
    series = volume[mask, None].astype(np.float32)
    smooth(series, Space.from_mask(mask, np.diag([*sizes, 1])), fwhm)
    sigma = fwhm / np.sqrt(8 * np.log(2)) / sizes
    above, below = (ndimage.gaussian_filter(v * mask, sigma, mode="constant")[mask] for v in (volume, 1.0))
    np.testing.assert_allclose(series[:, 0], above / below, atol=1e-4)


@pytest.mark.parametrize(
    ("lag", "signal", "expected"), [(0, 1, 0), (-4, 1, -4), (6, 1, 6), (1, 1, 0), (0, 0, 0)]
)
def test_the_timing_check_finds_a_lag_and_only_a_lag(lag, signal, expected):
    runs = [simulate(12, 16, 100, seed, lag, signal)[:4] for seed in range(3)]
    assert glm.best_shift(np.array([glm.timing_curve(*run) for run in runs])) == pytest.approx(
        expected, abs=0.5
    )
