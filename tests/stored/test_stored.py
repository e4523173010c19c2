"""What users stored must keep opening. Each folder holds files of one format version, of simulated data.

Never write these again. A new version adds a folder.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from actdecode import Results, load_decoder, read_features
from actdecode.report.methods import describe_methods

pytestmark = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda f: f.name
)


@pytest.mark.parametrize("name", ["calibrated", "mlp"])
def test_a_decoder_predicts_what_it_did(folder, name):
    with np.load(folder / "expected.npz") as expected:
        found = load_decoder(folder / f"{name}.safetensors").predict(expected["rows"])
        np.testing.assert_allclose(found, expected[name], atol=1e-4)


def test_features_keep_their_layers_and_readout(folder):
    features = read_features(folder / "features.h5")
    with np.load(folder / "expected.npz") as expected:
        np.testing.assert_array_equal(features.layer("late"), expected["late"])
    assert (list(features.layers), features.readout.classes[0]) == (["early", "late"], "action 01")


def test_results_give_the_same_scores_and_can_be_described(folder):
    results, scores = Results.load(folder), pd.read_csv(folder / "scores.tsv", sep="\t")
    pd.testing.assert_frame_equal(results.scores[list(scores)], scores, check_dtype=False, atol=1e-5)
    assert results.summary["permutations"].tolist() == [9]
    assert "3 simulated subjects" in describe_methods(results)[0][1]
