"""``actdecode predict`` on each kind of input."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from actdecode import load_decoder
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
