from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from actdecode import HoldOut, InputError, Responses, Simulation, Space, encode
from actdecode.evaluation.design import Design
from actdecode.fmri import write_image
from actdecode.report import explanations, figures
from actdecode.video import write_features

FEATURES = '[features]\nbackbone = "features.h5"\n'


def test_equals_himalaya(planted):
    pytest.importorskip("himalaya")
    responses, features = planted.with_layers(0, subjects=2)
    theirs = planted.himalaya_correlations(responses, features, Design.of(responses, "new-video").folds)
    assert theirs.mean() > 0.1
    np.testing.assert_allclose(encode(responses, features).correlations, theirs, atol=1e-4)


def test_each_region_s_planted_layer_is_its_best(planted):
    assert planted.layers_recovered(0) == 1


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("signal", [0.05, 1])
def test_the_ceiling_is_unbiased(planted, signal, own):
    estimate, truth = np.mean([planted.ceilings(seed, signal, own) for seed in range(3)], axis=0)
    assert estimate == pytest.approx(truth, abs=0.015)


def test_pure_noise_is_neither_predicted_nor_explainable(planted):
    found = encode(*planted.with_layers(0, signal=0))
    assert np.abs(found.table()["r"]).max() < 0.015
    assert np.mean(found.ceiling < 0) == pytest.approx(0.5, abs=0.1)


def test_no_test_response_reaches_a_prediction(planted):
    responses, features = planted.with_layers(0, subjects=1)
    protocol, tested = HoldOut(test={"set": "1"}), responses.label("set") == "1"
    changed = replace(responses, values=responses.values * np.where(tested, 9, 1)[:, None].astype(np.float32))
    first, second = (encode(each, features, protocol).sums["0"] for each in (responses, changed))
    np.testing.assert_array_equal(first.predicted, second.predicted)


def test_features_are_z_scored_on_the_training_videos(planted):
    responses, features = planted.with_layers(0, subjects=1)
    protocol, units = HoldOut(test={"set": "1"}), np.geomspace(1, 1000, 10)
    stretched = {name: layer * units for name, layer in features.layers.items()}
    marked = replace(features, layers=stretched, z_scored=planted.LAYERS)
    by_hand = {name: layer / layer[:30].std(axis=0) for name, layer in stretched.items()}
    first, second = (
        encode(responses, each, protocol) for each in (marked, replace(features, layers=by_hand))
    )
    np.testing.assert_allclose(first.correlations, second.correlations, atol=1e-4)


def test_subjects_with_their_own_voxels_need_a_model_each(planted):
    responses, features = planted.with_layers(0, subjects=2)
    first, second = map(responses.subject, responses.subjects)
    narrow = Responses.of(second.values[:, :50], Space.bare(50), **second.samples)
    own = Responses.concat([first, narrow])
    table = encode(own, features, planted.OWN_VIDEOS).table()
    assert table["r"].min() > 0.1 and table["ceiling"].isna().all()
    with pytest.raises(InputError, match="voxels of their own"):
        encode(own, features)


def test_a_study_gets_its_layers_by_region(run, refusal, tmp_path, capsys):
    brains = Simulation(subjects=3, actions=12, feature_signal=1.5)
    responses, features = brains.simulate()
    write_features(tmp_path / "features.h5", features)
    write_image(tmp_path / "silent", ~brains.responsive, brains.space, 0)
    settings = 'protocols = "new-subject"\npermutations = 0\n'
    run(responses, settings + "encoding = true\n", "check")
    assert "no encoding models" in "".join(capsys.readouterr())
    assert "not calibrated" in refusal(responses, settings + 'encoding = "calibrated"\n' + FEATURES)
    assert "Did you mean 'new-video'" in refusal(responses, settings + 'encoding = "new-vidoe"\n' + FEATURES)
    one_set = responses[responses.label("set") == "1"]
    assert "two or more videos" in refusal(one_set, settings + "encoding = true\n" + FEATURES)

    regions = '[regions.silent]\nmask = "silent.nii.gz"\n[decoders.default]\nregions = "all"\n'
    results = run(responses, settings + "encoding = true\n" + FEATURES + regions)
    table = pd.read_csv(tmp_path / "results/encoding.tsv", sep="\t").set_index(["roi", "layer"])
    assert set(table["protocol"]) == {"new-video"}
    assert table["r"]["all", "late"] > table["r"]["all", "early"] > 0.15 > 0.05 > table["r"]["silent"].max()
    assert results.maps["encoding"].labels == ("features.h5: early", "features.h5: late")
    assert explanations.best_layers(results.encoding)["Layer"].iloc[0] == "late"
    assert [label.get_text() for label in figures.encoding(results).axes[0].get_yticklabels()] == [
        "early",
        "late",
    ]
    assert "noise ceiling" in " ".join(explanations.describe(results))
