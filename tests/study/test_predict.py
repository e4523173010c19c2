"""``actdecode predict`` on each kind of input."""

from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from actdecode import Decoder, InputError, Responses, Simulation, evaluate, load_decoder
from actdecode.fmri import read_image


@pytest.fixture
def predict(folder, cli):
    """Return the ranking that a decoder of the study gives."""
    cli("fit", "study.toml", "--out", "d")

    def run(*arguments):
        cli("predict", "d", *arguments, "--out", "ranks.csv")
        return pd.read_csv("ranks.csv")

    return run


@pytest.mark.parametrize("rows", [1, 16])
@pytest.mark.parametrize("columns", [[], ["subject"], ["stimulus"], ["subject", "stimulus"]])
def test_a_table_needs_no_labels(predict, columns, rows):
    pd.read_csv("responses.csv")[[*columns, "file", "index"]][:rows].to_csv("new.csv", index=False)
    found, expected = predict("new.csv"), predict("sim-01.nii.gz")[: 5 * rows]
    assert found["action"].equals(expected["action"])
    assert found["probability"].tolist() == pytest.approx(expected["probability"].tolist(), abs=1e-4)
    assert found["response"].nunique() == rows


def test_several_pairs_of_hemispheres(folder, cli):
    (folder / "surface").mkdir()
    for n in (1, 2, 3):
        halves = np.split(read_image([folder / f"sim-0{n}.nii.gz"])[0], 2, axis=1)
        for side, half in zip("LR", halves, strict=True):
            image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row.copy()) for row in half])
            nib.save(image, f"surface/sub-{n}_hemi-{side}.func.gii")
    cli("init", "surface")
    cli("fit", "surface", "--out", "d")
    files = sorted(folder.glob("surface/*.gii"))
    cli("predict", "d", *files[:4], "--calibration", files[0], "--calibration", files[1], "--out", "r.tsv")
    assert pd.read_csv("r.tsv", sep="\t")["response"].nunique() == 32


def test_actions_in_any_case_and_calibration_of_one_person(predict, refused):
    assert set(predict("sim-01.nii.gz", "--actions", "Action 1", "action 02")["action"]) == {
        "action 01",
        "action 02",
    }
    pd.read_csv("responses.csv")[:8].to_csv("one.csv", index=False)
    assert "one person" in refused("predict", "d", "responses.csv", "--calibration", "one.csv")


@pytest.mark.parametrize("name", ["code.py:build", "gone.py:build"])
def test_a_decoder_that_names_python_code_never_runs_it(folder, predict, refused, monkeypatch, name):
    monkeypatch.setenv("ACTDECODE_RUN_CODE", "1")
    (folder / "code.py").write_text("open('ran', 'w').close()")
    replace(load_decoder("d"), backbone=name).save("other")
    assert name[:7] in refused("predict", "other", "sim-01.nii.gz", "--actions", "diving", "rowing")
    assert not (folder / "ran").exists()


@pytest.fixture(scope="module")
def trained():
    """A decoder, and a new person, whose responses have a mean pattern as real ones do."""
    rng, actions = np.random.default_rng(0), np.tile(np.arange(8), 2)
    patterns = rng.normal(size=(8, 100))[actions] + 2 * rng.normal(size=100)
    people = [
        Responses.of(patterns + rng.normal(size=(16, 100)), subject=n, action=actions) for n in range(5)
    ]
    return Decoder().fit(Responses.concat(people[1:])), people[0]


@pytest.mark.parametrize("rows", [1, 16])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda values: values + 100, "above the level .* other units"),
        (lambda values: values * 100, "other units"),
        (lambda values: values / 100, "times the size .* other units"),
        (lambda values: values * (np.arange(100) < 80), "only 80% of the decoder's 100 voxels"),
        (lambda values: np.where(np.arange(100) < 80, values, -1), "only 80% of the decoder's 100 voxels"),
    ],
)
def test_responses_unlike_the_training_data_are_refused(trained, rows, change, cause):
    fitted, person = trained
    with pytest.raises(InputError, match=cause):
        fitted.predict(change(person.values[:rows]))


@pytest.mark.parametrize("batch", [False, True])
def test_a_few_filled_voxels_count_as_missing(trained, batch):
    fitted, person = trained
    values = person.values + 100 * batch
    filled = [np.where(np.arange(100) < 8, filler, values) for filler in (np.nan, 0, -999)]
    answers = [fitted.predict(each, batch=batch) for each in filled]
    assert answers[0].equals(answers[1]) and answers[0].equals(answers[2])
    assert (answers[0].idxmax(axis=1) == person.label("action")).all()


def test_other_units_are_right_after_calibration_and_whole_numbers_are_data(trained):
    fitted, person = trained
    other = 50 * person.values + 1000
    for found in (fitted.calibrate(other[:8]).predict(other[8:]), fitted.predict(person.values[8:].round())):
        assert (found.idxmax(axis=1) == person.label("action")[8:]).all()


def test_a_decoder_of_format_1_refuses_other_units():
    fitted = load_decoder(Path(__file__).parents[1] / "decode/format1/templates.safetensors")
    usual = fitted.person.scaler.mean + fitted.person.scaler.spread * fitted.templates
    assert len(fitted.predict(usual)) == len(usual)
    with pytest.raises(InputError, match="other units"):
        fitted.predict(usual + 100)


def test_an_evaluation_scores_a_subject_whom_predict_would_refuse():
    responses, _ = Simulation(subjects=3, actions=4).simulate()
    odd = responses.label("subject") == responses.subjects[0]
    responses.values[odd] = (100 + responses.values[odd]) * (np.arange(len(responses.space)) % 2)
    assert len(evaluate(Decoder(), responses, protocol="new-subject").samples) == len(responses)


def test_an_outputs_name_promises_its_format(predict, cli, refused):
    cli("predict", "d", "sim-01.nii.gz", "--out", "ranks.xlsx")
    assert pd.read_excel("ranks.xlsx")["action"].equals(predict("sim-01.nii.gz")["action"])
    assert "cannot be saved as .mat" in refused("predict", "d", "sim-01.nii.gz", "--out", "ranks.mat")
    assert ".safetensors" in refused("fit", "study.toml", "--out", "d.pkl")
