"""The real events and captions of BOLD Moments, with simulated BOLD."""

import re
import shutil

import nibabel as nib
import numpy as np
import pandas as pd

from actdecode import run_study
from actdecode.datasets.scanner import boxcar_response
from actdecode.study.starting import init_study


def action(stimulus):
    return int(stimulus[-8:-4]) % 5


def simulate(source, root, runs="sub-01/ses-02/func/*_run-[12]_events.tsv"):
    """Copy some runs' events, and give each video the pattern of one of five made-up actions."""
    shutil.copytree(source / "derivatives", root / "derivatives")
    rng = np.random.default_rng(0)
    patterns = rng.normal(size=(5, 27))
    for file in source.glob(runs):
        (copy := root / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        stem = file.name.removesuffix("events.tsv")
        for name in file.name, f"{stem}bold.json":
            shutil.copyfile(file.with_name(name), copy.with_name(name))
        events = pd.read_csv(file, sep="\t").dropna(subset="stim_file")
        times = np.arange(0, events["onset"].max() + 16, 1.75)
        series = (
            boxcar_response(times[:, None] - events["onset"].to_numpy())
            @ patterns[events["stim_file"].map(action)]
        )
        series = 1000 + series + 0.3 * rng.normal(size=series.shape)
        nib.save(
            nib.Nifti1Image(series.T.reshape(3, 3, 3, -1), np.diag([8, 8, 8, 1.0])),
            copy.with_name(f"{stem}bold.nii"),
        )


def test_init_drafts_the_fixed_split_and_says_where_the_actions_come_from(real_data, tmp_path):
    simulate(real_data / "bold-moments", tmp_path)
    study, notes = init_study(tmp_path)
    assert "annotations.json" in notes[0] and "needs video features" in notes[-1]
    assert re.search(
        '# table = ".*llm_frame_annotations.json"\n# text = "GIT-git-large-coco"', study.read_text()
    )

    stimuli = pd.read_csv(tmp_path / "stimuli.tsv", sep="\t")
    stimuli.assign(action=stimuli["stimulus"].map(action)).to_csv(
        tmp_path / "stimuli.tsv", sep="\t", index=False
    )
    results = run_study(study)
    assert results.predictions[0].samples["stimulus"].str.startswith("test/").all()
    assert results.summary[["protocol", "verdict"]].values.tolist() == [["fixed-split", "above chance"]]
