"""The default decoder on simulated studies of the largest public sizes, as whole processes."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, command

from actdecode import Results, Simulation
from actdecode.fmri import write_image

STUDY = """\
responses = {{ table = "responses.csv", mask = "mask.nii.gz" }}
evaluation = {{ protocols = ["new-subject"], permutations = 0, folds.subjects = {folds} }}
"""


def write_study(folder: Path, brains: Simulation, voxels: int) -> None:
    responses, tables = brains.simulate()[0], []
    write_image(folder / "mask", np.ones(voxels), responses.space[np.arange(voxels)], background=0)
    for person in map(responses.subject, responses.subjects):
        np.save(folder / f"{person.subjects[0]}.npy", person.values[:, :voxels])
        labels = person.samples[["subject", "stimulus", "action"]]
        tables.append(labels.assign(file=f"{person.subjects[0]}.npy", index=range(len(person))))
    pd.concat(tables).to_csv(folder / "responses.csv", index=False)
    (folder / "study.toml").write_text(STUDY.format(folds=10))


def rows(quick: bool) -> Iterator[Row]:
    sizes = [(130, 39, (20, 20, 21), 8125, 0.06), (10, 551, (45, 45, 46), 91_282, 0.06)]
    for subjects, actions, shape, voxels, signal in [(12, 39, (10, 10, 10), 1000, 0.2)] if quick else sizes:
        signals = dict.fromkeys(("action_signal", "video_signal", "feature_signal"), signal)
        brains = Simulation(subjects=subjects, actions=actions, shape=shape, **signals)
        with tempfile.TemporaryDirectory() as name:
            with ProcessPoolExecutor(1) as pool:  # so that the simulation's memory is given back
                pool.submit(write_study, Path(name), brains, voxels).result()
            cost = command("run", name, "--no-report", cache=Path(name, "cache"))
            summary = Results.load(Path(name, "results")).summary.iloc[0]
        work = f"`default`, {subjects} subjects x {2 * actions:,} videos x {voxels:,} voxels, 10 folds"
        yield Row(work, cost, note=f"Simulated. Top-1 {summary['top1']:.1%}, chance {summary['chance']:.1%}")
