"""Each step of a study, as a command and as Python calls, on a small and a large simulated study.

Every step starts with an empty cache. A command's time includes starting Python; the calls' does not.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, command, duration, measure

from actdecode import Results, Simulation, fit_study, load_decoder, load_study, run_study
from actdecode.datasets.scanner import simulate_fmriprep
from actdecode.fmri import write_image
from actdecode.report import write_report
from actdecode.study import predicting
from actdecode.study.checking import Checked
from actdecode.study.starting import init_study
from actdecode.video import write_features

SIZES = {
    "small": Simulation(subjects=4, actions=8, runs=2, shape=(8, 8, 8)),
    "large": Simulation(subjects=16, actions=50, runs=2, shape=(28, 28, 26), individuality=3),
}
STUDY = """\
responses = { table = "responses.csv", mask = "mask.nii.gz" }
stimuli.table = "stimuli.csv"
features.backbone = "features.h5"
evaluation = { protocols = "new-subject", permutations = 0, folds = { subjects = 4, actions = 2 } }
[decoders]
selected.select = true
ridge.model = "ridge"
knn = { model = "knn", target = "features", components = 1000 }
mlp = { model = { kind = "mlp", epochs = 10 }, target = "features", components = 1000 }
"""
RUNS = {
    **{
        f"`{name}`": ("default", f"evaluation.protocols={name}")
        for name in ("new-subject", "new-video", "new-action", "calibrated", "within-subject")
    },
    "reliable voxels": ("selected",),
    "a region and its controls": ("default", "regions.half.mask=half.nii.gz"),
    "ridge and 199 permutations": ("ridge", "evaluation.permutations=199"),
    "PCA and KNN": ("knn",),
    "PCA and 10 epochs of the MLP": ("mlp",),
    "BIDS runs": ("default", "responses.bids=bids"),
    "a 6 mm searchlight": ("default", "evaluation.searchlight=6"),
}


def write_study(brains: Simulation) -> None:
    """Write the study in the current folder, as arrays and as two runs of BOLD for each of four subjects."""
    (responses, features), tables = brains.simulate(), []
    for name, share in {"mask": 1, "half": 0.5}.items():
        write_image(Path(name), np.linspace(0, 1, len(brains.space)) <= share, brains.space)
    for person in map(responses.subject, responses.subjects):
        np.save(file := f"{person.subjects[0]}.npy", person.values)
        tables.append(
            person.samples[["subject", "stimulus", "run"]].assign(file=file, index=range(len(person)))
        )
    pd.concat(tables).to_csv("responses.csv", index=False)
    tables[0].to_csv("calibration.csv", index=False)
    stimuli = responses.samples[["stimulus", "action", "set"]].drop_duplicates()
    stimuli.to_csv("stimuli.csv", index=False)
    write_features(Path("features.h5"), features)
    simulate_fmriprep(Path("bids"), stimuli, 4, runs=2, shape=tuple(2 * side for side in brains.shape))
    Path("study.toml").write_text(STUDY)


def run(decoder: str, *overrides: str) -> None:
    run_study(load_study(".", [*overrides, "compute.cache=cache"]), [decoder]).save("out")


def predict(calibrated: bool) -> None:
    fitted = load_decoder("kept")
    found = predicting.read_responses([Path("sim-01.npy")], None, fitted)
    if calibrated:
        fitted = fitted.calibrate(predicting.read_responses([Path("calibration.csv")], None, fitted))
    fitted.predict(found)


def steps() -> Iterator[tuple[str, list[str], Callable[[], object]]]:
    yield (
        "`init`",
        ["init", "responses.csv", "--out", "out"],
        lambda: init_study(Path("responses.csv"), Path("out")),
    )
    yield "`check`", ["check", "."], lambda: Checked.of(".").folds()
    for name, (decoder, *overrides) in RUNS.items():
        options = ["--decoder", decoder, *(part for override in overrides for part in ("--set", override))]
        yield (
            f"`run`, {name}",
            ["run", ".", "--no-report", "--out", "out", *options],
            partial(run, decoder, *overrides),
        )
    Path("saved").mkdir()
    shutil.copy("out/results.h5", "saved")
    yield "`report`", ["report", "saved"], lambda: write_report(Results.load("saved"), "out")
    yield "`fit`", ["fit", ".", "--out", "kept"], lambda: fit_study(".").save("out/kept")
    yield "`predict`", ["predict", "kept", "sim-01.npy"], partial(predict, False)
    calibration = ["--calibration", "calibration.csv"]
    yield "`predict`, calibrated", ["predict", "kept", "sim-01.npy", *calibration], partial(predict, True)


def afresh() -> None:
    for name in ("cache", "out"):
        shutil.rmtree(name, ignore_errors=True)


def rows(quick: bool) -> Iterator[Row]:
    for size in list(SIZES)[: 1 if quick else 2]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            write_study(SIZES[size])
            for name, arguments, call in steps():
                afresh()
                whole = command(*arguments, cache=Path(folder, "cache"))
                afresh()
                yield Row(f"{name}, {size}", whole, note=f"In Python: {duration(measure(call).seconds)}")
