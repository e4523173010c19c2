import numpy as np
import pandas as pd
import pytest

from actdecode import Decoder, Folds, Simulation
from actdecode.evaluation.curves import _fewer_subjects, _fewer_videos
from actdecode.evaluation.design import Design
from actdecode.report import explanations, figures

RIDGE = '[decoders.default]\nmodel = "ridge"\n'
TINY = {"actions": 4, "shape": (2, 2, 2)}


@pytest.mark.parametrize("groups", [None, 3])
@pytest.mark.parametrize("protocol", ["new-subject", "new-video"])
def test_fewer_subjects_are_tested_alike_and_share_their_fits(protocol, groups):
    responses = Simulation(subjects=9, **TINY).simulate()[0]
    design, subject = Design.of(responses, protocol, Folds(subjects=groups)), responses.label("subject")
    whole = {fold.name: fold for fold in design.folds}
    for size in (1, 3, 5):
        fewer = _fewer_subjects(design, 0, size)
        assert len(fewer.folds) == len(whole)
        for fold in fewer.folds:
            assert np.array_equal(fold.test, whole[fold.name].test)
            assert np.isin(fold.train, whole[fold.name].train).all() and len(set(subject[fold.train])) == size
        assert len(fewer.siblings) <= (9 if size == 1 else 3) * (2 if protocol == "new-video" else 1)


def test_calibration_grows_while_the_training_stays():
    responses = Simulation(subjects=3, actions=12, shape=(2, 2, 2)).simulate()[0]
    design = Design.of(responses, "calibrated")
    for whole, few, more in zip(
        design.folds, *(_fewer_videos(design, 0, n).folds for n in (4, 8)), strict=True
    ):
        assert np.array_equal(few.train, whole.train) and np.array_equal(few.test, whole.test)
        assert (len(few.calibration), len(more.calibration)) == (4, 8)
        assert set(few.calibration) < set(more.calibration) < set(whole.calibration)


def test_a_study_gets_both_curves_from_few_fits(run, tmp_path, monkeypatch):
    fits, fit = [], Decoder.fit_each
    monkeypatch.setattr(Decoder, "fit_each", lambda *args, **options: fits.append(1) or fit(*args, **options))
    responses = Simulation(subjects=4, actions=12, shape=(4, 4, 4), action_signal=0.7).simulate()[0]
    settings = (
        'protocols = ["new-subject", "calibrated"]\npermutations = 0\ncurves = ["subjects", "calibration"]\n'
    )
    results = run(responses, settings + RIDGE)
    table = pd.read_csv(tmp_path / "results/curves.tsv", sep="\t")
    subjects, calibration = (table[table["curve"] == name] for name in ("subjects", "calibration"))
    assert subjects["size"].tolist() == [1, 2, 3] and calibration["size"].tolist() == [0, 4, 8, 12]
    assert subjects["top1"].is_monotonic_increasing and calibration["training"].nunique() == 1
    assert ((table["low"] < table["top1"]) & (table["top1"] < table["high"])).all()
    ends = [subjects["top1"].iloc[-1], calibration["top1"].iloc[-1]]
    np.testing.assert_allclose(ends, results.summary["top1"], atol=1e-5)
    assert len(fits) <= 8 + (4 + 2) + 4  # the two protocols, one and two subjects, and all calibrations
    assert figures.curves(results).axes[1].lines[0].get_xdata().tolist() == [0, 4, 8, 12]
    assert "calibrated on 0, 4, 8 and 12 videos" in " ".join(explanations.describe(results))


def test_a_curve_that_the_data_cannot_give_is_refused(refusal):
    two = Simulation(subjects=2, **TINY).simulate()[0]
    assert "fewer subjects than the 1" in refusal(two, 'curves = "subjects"')
    assert "evaluation.curves" in refusal(two[two.label("set") == "1"], 'curves = "calibration"')
    assert "calibration" in refusal(two, 'curves = "videos"')
