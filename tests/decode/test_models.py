"""Each piece of mathematics against an independent reference."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import decomposition, linear_model, model_selection, neighbors

from actdecode import Decoder, Folds, Readout, Responses, Simulation, Space, evaluate
from actdecode.decode.models.regression import Neighbours
from actdecode.decode.models.ridge import PENALTIES, fit_ridge
from actdecode.decode.models.templates.filters import HighPass, PatchFilter, Smoothing, VoxelFilter
from actdecode.decode.models.templates.prior import krige
from actdecode.decode.models.templates.whitening import Moments
from actdecode.decode.preprocessing import alignment as alignment_module
from actdecode.decode.preprocessing import gram
from actdecode.decode.preprocessing.alignment import Alignment
from actdecode.decode.preprocessing.patches import cover
from actdecode.decode.preprocessing.pca import Components
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.decode.scores import Scores, fit_temperature
from actdecode.decode.targets import narrow_basis
from actdecode.decode.training import TrainingSet
from actdecode.evaluation.statistics import calibration_error

seeds = st.integers(0, 10_000)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.mark.parametrize(("voxels", "groups"), [(100, 3), (8, 3), (15, 6), (8, 1)])
@pytest.mark.parametrize("seed", range(2))
def test_ridge_and_its_held_out_predictions_match_scikit_learn(seed, voxels, groups):
    x, blocks = normal(seed, 30, voxels) + 3, np.arange(30) % groups
    y = x[:, :2] + normal(seed + 1, 30, 2)
    splits = list(model_selection.LeaveOneGroupOut().split(x, groups=blocks if groups > 1 else np.arange(30)))
    alphas = PENALTIES * np.square(x - x.mean(axis=0)).sum(axis=1).mean()
    held = [model_selection.cross_val_predict(linear_model.Ridge(a), x, y, cv=splits) for a in alphas]
    best = np.argmin([np.square(h - y).sum() for h in held])
    weights, ours = fit_ridge(x.copy(), y, blocks)
    assert np.allclose(ours, held[best], atol=2e-3)
    assert np.allclose(weights(x + 1), linear_model.Ridge(alphas[best]).fit(x, y).predict(x + 1), atol=2e-3)


@pytest.mark.parametrize("shape", [(2, 2, 3), (5, 5, 5)], ids=["tall", "wide"])
def test_quick_refits_are_whole_refits(shape):
    everyone, decoder = Simulation(subjects=3, runs=2, shape=shape).simulate()[0], Decoder(model="ridge")
    train, test = everyone[everyone.label("subject") != "sim-01"], everyone.subject("sim-01")
    codes = np.unique(train.label("action"), return_inverse=True)[1]
    labellings = [codes, np.roll(codes, 1), (codes + 3 * (train.scans > 1)) % 8]
    for labels, scores in zip(labellings, decoder.refits(train, [(test, True)], labellings), strict=True):
        fitted = decoder.fit(train.assign(action=labels, stimulus=labels))
        rows = fitted.test_rows(test, fitted.actions, True)[0]
        np.testing.assert_allclose(scores, fitted.model.regressor(rows), atol=1e-4)


@given(seeds)
def test_pca_matches_scikit_learn_up_to_sign_and_stops_at_the_rank(seed):
    train, test = normal(seed, 12, 40) * np.linspace(1, 9, 40, dtype=np.float32) + 5, normal(seed + 1, 3, 40)
    reference = decomposition.PCA(11).fit(train.astype(float))
    components, scores = Components.fit(train.copy(), np.zeros(len(train)), 1000)
    sign = np.sign((scores * reference.transform(train)).sum(axis=0))
    assert np.allclose(scores * sign, reference.transform(train), atol=0.02)
    assert np.allclose(components(test) * sign, reference.transform(test), atol=0.02)


def test_knn_matches_scikit_learn():
    x, y, test = normal(0, 40, 6), normal(1, 40, 3), normal(2, 9, 6)
    expected = neighbors.KNeighborsRegressor(7).fit(x, y).predict(test)
    assert np.allclose(Neighbours(x, y, 7)(test), expected, atol=1e-6)


@pytest.mark.parametrize(("classes", "width"), [(5, 16), (30, 30)])
def test_the_training_free_head_keeps_the_logits_exact(classes, width):
    readout = Readout("fc1", tuple(f"c{n}" for n in range(50)), normal(0, 50, 64), normal(1, 50))
    basis, features = narrow_basis(readout, readout.classes[:classes], 16), normal(2, 7, 64)
    assert np.allclose(basis.T @ basis, np.eye(width), atol=1e-5)
    assert np.allclose(
        readout(features @ basis @ basis.T)[:, :classes], readout(features)[:, :classes], atol=1e-3
    )


@given(st.lists(st.integers(1, 90), min_size=1, max_size=4), st.sampled_from([0, 1000]))
def test_inner_products_by_group_are_those_of_centred_rows(sizes, baseline):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    rows = normal(0, len(groups), 50) + 3 * normal(1, len(sizes), 50)[groups] + np.float32(baseline)
    centred = rows - rows.mean(axis=0, dtype=float)
    mean, products = gram.centre(given := rows.copy(), groups)
    np.testing.assert_allclose(products, centred @ centred.T, atol=0.02)
    np.testing.assert_allclose([given, given + mean], [centred, rows], atol=1e-3)


def test_remembered_products_are_reused_and_change_nothing(monkeypatch):
    rows, groups = normal(0, 160, 30), np.arange(160) // 40
    monkeypatch.setattr(gram, "_remembered", {})
    first = gram.centre(rows[40:].copy(), groups[40:])[1]
    gram.centre(rows[:120].copy(), groups[:120])
    assert len(gram._remembered) == 6 + 3
    np.testing.assert_array_equal(gram.centre(rows[40:].copy(), groups[40:])[1], first)
    rows[-1, -1] += 1
    assert not np.allclose(gram.centre(rows[40:].copy(), groups[40:])[1], first)


@pytest.mark.parametrize("most", [50, 500], ids=["over samples", "over voxels"])
def test_whitening_equals_the_inverse_of_the_shrunk_covariance(most):
    responses, _ = Simulation(subjects=9, shape=(4, 4, 5)).simulate()
    moments = Moments.of(TrainingSet(responses, Scaler.each(responses)), np.arange(len(responses)), most)
    covariance = moments.residuals.T.astype(float) @ moments.residuals
    power = np.linalg.eigvalsh(covariance)
    shrunk = covariance + 2 * np.median(power[power > 1e-5 * power[-1]]) * np.eye(80)
    direct = np.linalg.solve(shrunk, moments.means.T).T
    direct /= np.trace(direct @ moments.means.T) / len(direct)
    rows = normal(0, 3, 80)
    (weights, gram), (products, grams) = moments.whitened(2), moments.path(rows)(np.array([2, 9]))
    np.testing.assert_allclose(weights, direct, atol=1e-4)
    np.testing.assert_allclose([gram, grams[0]], [direct @ moments.means.T] * 2, atol=1e-4)
    np.testing.assert_allclose(products[0], rows @ direct.T, atol=1e-3)


@pytest.mark.parametrize("kind", [PatchFilter, VoxelFilter, HighPass, Smoothing])
def test_a_filter_and_its_transpose_agree(kind):
    space = Simulation(shape=(8, 8, 8)).space
    given, rows = (normal(0, 30, 512), normal(1, 50, 512) / 7 + normal(4, 50, 1)), normal(2, 4, 512)
    fitted, *filtered = kind.fit(*given, 0.2, space)
    assert all(np.allclose(fitted(raw), done, atol=1e-4) for raw, done in zip(given, filtered, strict=True))
    weights = normal(3, 5, fitted(rows).shape[1])
    assert np.allclose(fitted(rows) @ weights.T, rows @ fitted.transposed(weights).T, atol=1e-3)


@given(st.integers(1, 400), st.integers(2, 60), st.booleans())
def test_patches_cover_every_voxel(voxels, size, geometry):
    space = Simulation(shape=(8, 8, 8)).space[np.arange(voxels)] if geometry else Space.bare(voxels)
    assert set(cover(space, size, 0.5)[0].ravel()) == set(range(voxels))


@pytest.mark.parametrize("local", [True, False])
def test_alignment_s_held_out_images_are_those_of_refitting(local, monkeypatch):
    monkeypatch.setattr(alignment_module, "agreement", lambda source, *_: np.ones(source.shape[1], "f4"))
    source = normal(0, 40, 60)
    target, space = source @ normal(1, 60, 60) / 8 + 2, Space.bare(60) if local else None
    alignment, held_out = Alignment.fit(source, target, space)
    assert np.allclose(held_out[0], Alignment.fit(source[1:], target[1:], space)[0](source[:1])[0], atol=0.03)
    assert np.square(alignment(source) - target).mean() < np.square(held_out - target).mean() < target.var()


def test_kriging_finds_the_kernel_that_made_the_templates():
    useful, useless = normal(0, 41, 5), normal(1, 41, 5)
    templates = useful @ normal(2, 5, 300) + 0.3 * normal(3, 41, 300)
    known = templates[1:].astype(float)
    mixture = krige(
        known @ known.T,
        [f[1:] @ f[1:].T for f in (useful, useless)],
        [f[1:] @ f[:1].T for f in (useful, useless)],
    )
    assert np.corrcoef(mixture[:, 0] @ known, templates[0])[0, 1] > 0.95


def test_the_fitted_temperature_recovers_the_true_one():
    scores = normal(0, 3000, 6)
    truth = (2 * scores + np.random.default_rng(1).gumbel(size=scores.shape)).argmax(axis=1)
    assert fit_temperature([(Scores.direct(scores), truth)])[0] == pytest.approx(2, rel=0.1)


def test_the_default_beats_ridge_and_is_calibrated():
    responses, _ = Simulation(
        subjects=9, actions=20, shape=(9, 9, 9), action_signal=0.15, video_signal=0.2
    ).simulate()
    default, ridge = (evaluate(Decoder(model=model), responses) for model in ("templates", "ridge"))
    assert default.scores()["top1"].mean() > ridge.scores()["top1"].mean() > 0.15
    assert calibration_error(default) < 0.08


def awkward(name):
    responses, _ = Simulation(
        subjects=2 if name == "two subjects" else 5,
        videos=3,
        runs=1 + (name == "repeats"),
        action_signal=0.8,
        individuality=0.3,
    ).simulate()
    samples, values = responses.samples, responses.values.copy()
    match name:
        case "missing stimuli":
            return responses[np.random.default_rng(0).random(len(responses)) < 0.6]
        case "unbalanced":
            return responses[((samples["set"] == "1") | (samples["action"] == "action 01")).to_numpy()]
        case "no shared video":
            return replace(
                responses, samples=samples.assign(stimulus=samples["stimulus"] + samples["subject"])
            )
        case "dead and wild voxels":
            values[:, :20], values[:, 20:25] = 0, 1000 * normal(0, len(values), 5)
        case "units":
            values = (values + 300) * np.where(samples[["subject"]] == "sim-01", 1e3, 1e-3).astype(np.float32)
        case "shuffled voxels":
            return Responses.of(
                values[:, np.random.default_rng(0).permutation(216)], **samples.to_dict("series")
            )
    return replace(responses, values=values)


@pytest.mark.parametrize(
    "name",
    [
        "two subjects",
        "repeats",
        "missing stimuli",
        "unbalanced",
        "no shared video",
        "dead and wild voxels",
        "units",
        "shuffled voxels",
    ],
)
def test_the_default_copes_with_awkward_data(name):
    predictions = evaluate(Decoder(), awkward(name), folds=Folds(subjects=3))
    assert predictions.scores()["balanced"].mean() > (0.3 if name == "two subjects" else 0.5)
    assert np.allclose(np.nansum(np.exp(predictions.log_probabilities), axis=1), 1)
