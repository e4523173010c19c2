import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from actdecode import Decoder, InputError, Responses, Simulation, Space, importance_map
from actdecode.study import explaining

RIDGE = '[decoders.default]\nmodel = "ridge"\n'


@pytest.mark.parametrize(
    "decoder",
    [Decoder(), Decoder(model="ridge", components=60), make_pipeline(PCA(60), RidgeClassifier())],
    ids=["default", "components", "pipeline"],
)
def test_it_finds_the_planted_voxels_and_not_those_that_cancel_noise(planted, decoder):
    auc, suppressors = planted.importance_separation(decoder, planted.with_suppressors(0, 3, 16))
    assert auc > 0.95 and suppressors < 0.4


def test_an_action_s_pattern_is_its_planted_response():
    rng = np.random.default_rng(0)
    subject, _, action = np.indices((3, 10, 5)).reshape(3, -1)
    truth = rng.normal(size=(5, 80))
    responses = Responses.of(truth[action] + rng.normal(size=(150, 80)), subject=subject, action=action)
    found = importance_map(Decoder(model="ridge"), responses)
    assert np.diag(np.corrcoef(found.patterns, truth - truth.mean(axis=0))[:5, 5:]).min() > 0.9
    np.testing.assert_allclose(found.overall, np.sqrt(np.square(found.patterns).mean(axis=0)), rtol=1e-5)


def test_people_s_opposite_patterns_do_not_cancel_where_each_has_a_decoder():
    rng = np.random.default_rng(0)
    subject, run, action = np.indices((2, 6, 4)).reshape(3, -1)
    values = rng.normal(size=(48, 30))
    values[:, :10] += 3 * rng.normal(size=(4, 10))[action] * (2 * subject[:, None] - 1)
    responses = Responses.of(values, subject=subject, run=run, action=action)
    overall = importance_map(Decoder(model="ridge"), responses, protocol="within-subject").overall
    assert overall[:10].mean() > 2 * overall[10:].mean()


def test_a_run_writes_it_without_another_fit(run, tmp_path, monkeypatch):
    fits, fit = [], Decoder.fit_each
    monkeypatch.setattr(Decoder, "fit_each", lambda *args, **options: fits.append(1) or fit(*args, **options))
    responses = Simulation(subjects=3, action_signal=1).simulate()[0]
    results = run(responses, 'protocols = "new-subject"\npermutations = 0\n' + RIDGE)
    assert len(fits) == 3
    names = pd.read_csv(tmp_path / "results/maps/importance.tsv", sep="\t")["name"].tolist()
    assert names == ["all actions", *results.get().actions]
    image = nib.load(tmp_path / "results/maps/importance.nii.gz").get_fdata()
    expected = importance_map(Decoder(model="ridge"), responses)
    np.testing.assert_allclose(image[..., 0].ravel(), expected.overall, atol=1e-5)


def test_subjects_with_their_own_voxels_each_get_a_map(run, tmp_path):
    rng, parts = np.random.default_rng(0), []
    runs, action = np.indices((4, 4)).reshape(2, -1)
    for name, voxels, place in [("a/b", 12, 3), ("a b", 20, 17)]:
        values = rng.normal(size=(16, voxels))
        values[:, place] += 5 * action
        parts.append(Responses.of(values, Space.bare(voxels), subject=name, run=runs, action=action))
    run(responses := Responses.concat(parts), 'protocols = "within-subject"\npermutations = 0\n' + RIDGE)
    maps = [np.load(file)[0] for file in (tmp_path / "results/maps").glob("importance_*.npy")]
    assert {len(values): values.argmax() for values in maps} == {12: 3, 20: 17}
    with pytest.raises(InputError, match="Name the subject"):
        importance_map(Decoder(), responses, protocol="within-subject")


def test_a_failure_keeps_the_scores(run, monkeypatch):
    monkeypatch.setattr(explaining, "importance_of", lambda *args: 1 / 0)
    results = run(
        Simulation(subjects=3).simulate()[0], 'protocols = "new-subject"\npermutations = 0\n' + RIDGE
    )
    assert len(results.summary) == 1 and "ZeroDivisionError" in results.record.notes[-1]
