import nibabel as nib
import numpy as np
import pytest
from nilearn.decoding import SearchLight
from sklearn.neighbors import NearestCentroid

from actdecode.data import InputError, Responses, Space
from actdecode.inspection import searchlight as module
from actdecode.inspection.searchlight import searchlight

PLAIN = np.diag([3.0, 3, 3, 1])
OBLIQUE = np.array([[-2.0, 0.5, 0, 9], [0.4, 3, 0, -7], [0, 0.3, 4, 2], [0, 0, 0, 1]])


def study(mask, affine, signal=0.5):
    """Three runs of 4 actions, unevenly repeated, with a pattern wherever `signal` is not zero."""
    rng = np.random.default_rng(0)
    actions, runs = np.tile([0, 1, 2, 3, 0, 1, 2, 3, 0], 3), np.repeat(range(3), 9)
    values = 50 + signal * rng.normal(size=(4, mask.sum()))[actions] + rng.normal(size=(27, mask.sum()))
    responses = Responses.of(values, Space.from_mask(mask, affine), subject="s", action=actions)
    splits = [(np.flatnonzero(runs != run), np.flatnonzero(runs == run)) for run in range(3)]
    return responses, splits, [(responses[train], responses[test]) for train, test in splits]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("affine", "radius"), [(PLAIN, 6), (OBLIQUE, 4.7)])
def test_equals_nilearn(affine, radius, monkeypatch):
    monkeypatch.setattr(module, "CHUNK", 3000)
    mask = np.random.default_rng(1).random((5, 4, 3)) < 0.7
    responses, splits, folds = study(mask, affine)
    volumes = np.zeros((*mask.shape, len(responses)))
    volumes[mask] = responses.values.T
    peer = SearchLight(
        nib.Nifti1Image(mask.astype(np.uint8), affine),
        radius=radius,
        estimator=NearestCentroid(),
        cv=splits,
        scoring="accuracy",
    ).fit(nib.Nifti1Image(volumes, affine), responses.label("action"))
    accuracy = searchlight(iter(folds), radius)
    assert len(np.unique(accuracy)) > 5
    np.testing.assert_allclose(accuracy, peer.scores_[mask])


def test_finds_a_planted_region_in_one_slice():
    mask = np.ones((24, 20, 1), bool)
    x = np.nonzero(mask)[0]
    accuracy = searchlight(study(mask, PLAIN, signal=2.0 * (x < 6))[2], 6)
    assert accuracy[x < 4].min() > 0.9
    assert accuracy[x > 8].mean() == pytest.approx(0.25, abs=0.04)


def test_an_action_that_training_lacks_is_never_right():
    train, test = study(np.ones((3, 3, 3), bool), PLAIN, signal=9)[2][0]
    np.testing.assert_allclose(searchlight([(train[train.label("action") != "0"], test)], 6), 6 / 9)


def test_what_cannot_work_gets_a_message():
    train, test = study(np.ones((3, 3, 3), bool), PLAIN)[2][0]
    bare = Responses.of(train.values, subject="s", action=train.label("action"))
    unseen = train[train.label("action") != "0"], test[test.label("action") == "0"]
    for folds, radius, message in [
        ([(bare, bare)], 6, "NIfTI"),
        ([(train, test)], 0, "above 0"),
        ([(train, test)], 6000, "at most 50 mm"),
        ([(train, test.voxels(np.arange(27)[::-1]))], 6, "same voxels"),
        ([unseen], 6, "new-action"),
        ([], 6, "one fold"),
    ]:
        with pytest.raises(InputError, match=message):
            searchlight(folds, radius)
