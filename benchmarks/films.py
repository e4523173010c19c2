"""Alignment on Sherlock beside BrainIAK's shared response model, and a large simulated film as a whole process."""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, command, measure
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from actdecode import Responses, Results, Runner, load_study
from actdecode.datasets.sherlock import write_example
from actdecode.decode.preprocessing import shared_film

Aligner = Callable[[Responses, Responses, Responses], tuple[np.ndarray, np.ndarray]]
"""From the others' windows, and one person's of the first and of the second run, to both sides' rows."""

STUDY = """\
responses = {{ timeseries = "runs.csv", tr = 1.5, lag = 0, window = 30 }}
evaluation = {{ protocols = ["film"], permutations = 0, folds.subjects = 3 }}
protocols.film = {{ hold_out = ["subject"]{calibrate} }}
"""


def ours(others: Responses, first: Responses, second: Responses) -> tuple[np.ndarray, np.ndarray]:
    film, pooled = shared_film.SharedFilm.fit(others, bins=1)
    return pooled.values, film.align(first)[0](second, np.arange(len(second.space)))


def brainiak(others: Responses, first: Responses, second: Responses) -> tuple[np.ndarray, np.ndarray]:
    from brainiak.funcalign.srm import SRM

    def volumes(person: Responses) -> np.ndarray:
        return np.concatenate(person.series, dtype=float).T

    people = [others.subject(name) for name in others.subjects]
    model = SRM(features=20).fit([volumes(person[person.label("run") == "1"]) for person in people])
    rows = [person.values @ weights for person, weights in zip(people, model.w_, strict=True)]
    return np.vstack(rows), second.values @ model.transform_subject(volumes(first))


def compare(responses: Responses, aligners: list[Aligner], subjects: list[str]) -> Row:
    """Time the alignment of each subject, and score the means of their second run's windows by shrinkage LDA."""
    subject, later = responses.label("subject"), responses.label("run") == "2"
    folds = [
        (
            responses[subject != name],
            responses[(subject == name) & ~later],
            responses[(subject == name) & later],
        )
        for name in subjects
    ]
    costs, scores = [], []
    for align in aligners:
        aligned: list[tuple[np.ndarray, np.ndarray]] = []
        costs.append(measure(lambda: aligned.extend(align(*fold) for fold in folds)))  # noqa: B023
        hits = []
        for (others, _, second), (train, test) in zip(folds, aligned, strict=True):
            tested = others.label("run") == "2"
            lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)
            hits.append(
                lda.fit(train[tested], others.label("action")[tested]).score(test, second.label("action"))
            )
        scores.append(np.mean(hits))
    work = f"Aligning {len(subjects)} Sherlock subjects, each to the other 16"
    note = f"Top-1 on 9 s means, with one LDA: {scores[0]:.1%} against {scores[1]:.1%}"
    return Row(work, costs[0], "BrainIAK's SRM, 20 features", costs[1], note)


def write_film(folder: Path, voxels: int, subjects: int = 15, runs: int = 8, volumes: int = 450) -> None:
    """Write runs in which everyone has ten shared time courses, in voxels that half agree, under noise."""
    rng, table = np.random.default_rng(0), []
    shared = rng.standard_normal((runs, volumes, 10), np.float32)
    usual = rng.standard_normal((10, voxels), np.float32)
    for subject in range(subjects):
        loadings = (usual + rng.standard_normal(usual.shape, np.float32)) * np.float32(2 / np.sqrt(voxels))
        for run in range(runs):
            series = shared[run] @ loadings + rng.standard_normal((volumes, voxels), np.float32)
            np.save(folder / (file := f"s{subject}_{run}.npy"), series)
            table.append((f"s{subject}", run + 1, file))
    pd.DataFrame(table, columns=["subject", "run", "file"]).to_csv(folder / "runs.csv", index=False)


def simulated(voxels: int) -> Iterator[Row]:
    """The full size writes 11 GB of series."""
    with tempfile.TemporaryDirectory() as name:
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_film, Path(name), voxels).result()
        for how, calibrate in ("by anatomy", ""), ("aligned on one run", ', calibrate = { run = "1" }'):
            Path(name, "study.toml").write_text(STUDY.format(calibrate=calibrate))
            cost = command("run", name, "--no-report", cache=Path(name, "cache"))
            summary = Results.load(Path(name, "results")).summary.iloc[0]
            work = f"30 s windows {how}, 15 subjects x 8 runs x 450 volumes x {voxels:,} voxels, 3 folds"
            yield Row(
                work, cost, note=f"Simulated. Top-1 {summary['top1']:.1%}, chance {summary['chance']:.1%}"
            )


def rows(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        write_example(Path(name))
        source = load_study(Path(name), ["responses.window=9", "responses.keep_volumes=true"]).responses
        responses = source.read(Runner())
    yield compare(responses, [ours, brainiak], responses.subjects[: 3 if quick else None])
    for voxels in [5000] if quick else [5000, 50_000]:
        yield from simulated(voxels)
