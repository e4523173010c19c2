"""The default decoder beside release 0.1.0, and ridge on many trials beside scikit-learn."""

import compileall
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Cost, Row, measure
from scale import write_study
from sklearn.linear_model import RidgeClassifierCV

from actdecode import Decoder, Responses, Simulation, evaluate

RELEASE, ROOT = "65cf764", Path(__file__).absolute().parents[1]
EXAMPLE = """
import sys, time
from pathlib import Path
from actdecode import load_study, run_study
from actdecode.datasets.tarhan_konkle import write_example
from actdecode.study.features import load_features
from actdecode.study.plan import Plan

write_example(Path(sys.argv[1]))
study = load_study(sys.argv[1], sys.argv[2:])
plan = Plan.of(study)
load_features(plan.analyses[0].backbone, plan.stimuli, plan.runner)
start = time.perf_counter()
run_study(study)
print(time.perf_counter() - start)
"""
ONLY_DECODING = "evaluation.encoding=false", "evaluation.curves=[]"
"""Release 0.1.0 has neither."""


def python(source: Path, cache: Path, *arguments: object) -> tuple[Cost, str]:
    """Run Python on the package in `source`. Return the cost, and what it printed."""
    environment, printed = os.environ | {"PYTHONPATH": str(source), "ACTDECODE_CACHE": str(cache)}, []
    program = [sys.executable, *map(str, arguments)]
    cost = measure(
        lambda: printed.append(subprocess.check_output(program, env=environment, text=True)), 1, True
    )
    return cost, printed[0]


def example(sources: list[Path], folder: Path, quick: bool) -> Row:
    protocols, costs = ["new-subject", "new-video", "new-action", "calibrated"][: 1 if quick else 4], []
    for number, source in enumerate(sources):
        settings = f"evaluation.protocols={protocols}", *(() if number else ONLY_DECODING)
        settings += ("evaluation.permutations=0",) * number
        cost, printed = python(
            source, folder / f"cache{number}", "-c", EXAMPLE, folder / f"example{number}", *settings
        )
        costs.append(replace(cost, seconds=float(printed.split()[-1])))
    note = "`run_study`, with the features cached. Only ours includes p-values."
    return Row(
        f"The example's decoding, {len(protocols)} protocols", costs[0], "Release 0.1.0", costs[1], note
    )


def largest(sources: list[Path], folder: Path, quick: bool) -> Row:
    actions, shape, voxels = (60, (20, 20, 21), 8125) if quick else (551, (45, 45, 46), 91_282)
    signals = dict.fromkeys(("action_signal", "video_signal", "feature_signal"), 0.06)
    with ProcessPoolExecutor(1) as pool:  # so that the simulation's memory is given back
        pool.submit(
            write_study, folder, Simulation(subjects=10, actions=actions, shape=shape, **signals), voxels
        ).result()
    costs, scores = [], []
    for number, source in enumerate(sources):
        out = folder / f"results{number}"
        costs.append(
            python(
                source,
                folder / f"cache{number}",
                "-m",
                "actdecode",
                "run",
                folder,
                "--no-report",
                "--out",
                out,
            )[0]
        )
        scores.append(pd.read_csv(out / "summary.tsv", sep="\t")["top1"][0])
    note = f"Simulated, as whole processes. Top-1 {scores[0]:.1%} against {scores[1]:.1%}"
    return Row(f"`default`, 10 x {2 * actions:,} x {voxels:,}", costs[0], "Release 0.1.0", costs[1], note)


def many_trials() -> Row:
    rng, (run, action) = np.random.default_rng(0), np.divmod(np.arange(5000), 500)
    action, found = rng.permuted(action.reshape(10, -1) % 10, axis=1).ravel(), {}
    values = (rng.normal(size=(5000, 300)) + 0.1 * rng.normal(size=(10, 300))[action]).astype(np.float32)
    responses = Responses.of(values, subject="s", run=run, action=action)

    def ours() -> None:
        predictions = evaluate(Decoder(model="ridge"), responses, protocol="within-subject", permutations=0)
        found["ours"] = predictions.scores()["top1"].mean()

    def theirs() -> None:
        fits = (
            RidgeClassifierCV(np.logspace(0, 6, 7)).fit(values[run != n], action[run != n]) for n in range(10)
        )
        found["theirs"] = np.mean(
            [fit.score(values[run == n], action[run == n]) for n, fit in enumerate(fits)]
        )

    costs = measure(ours, 3), measure(theirs, 3)
    note = "Simulated. Top-1 {ours:.1%} against {theirs:.1%}".format(**found)
    return Row(
        "Tuned ridge, 5,000 trials x 300 voxels, 10 folds", costs[0], "`RidgeClassifierCV`", costs[1], note
    )


def rows(quick: bool) -> Iterator[Row]:
    yield many_trials()
    with tempfile.TemporaryDirectory() as name:
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(name, filter="data")
        compileall.compile_dir(name, quiet=1)
        for part in example, largest:
            (folder := Path(name, part.__name__)).mkdir()
            yield part([ROOT / "src", Path(name, "src")], folder, quick)
