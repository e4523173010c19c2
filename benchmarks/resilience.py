"""Nothing lost: a small simulated study is killed, starved of disk, damaged and raced, and then run again.

Each trial must end with the ``scores.tsv`` of an undisturbed run, byte for byte. One that does not raises.
"""

import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, measure

from actdecode import Results, Simulation
from actdecode.fmri import write_image

STUDY = """\
responses.table = "responses.csv"
evaluation = { protocols = ["new-subject", "new-video"], permutations = 0 }
decoders.ridge.model = "ridge"
compute.workers = 1
"""


@dataclass(frozen=True)
class Trial:
    """A cache and an output folder of its own, beside the study."""

    folder: Path

    def start(self, *options: str, limit: int | None = None) -> subprocess.Popen:
        """Start a run that can write no file of more than `limit` bytes."""
        return subprocess.Popen(
            [
                sys.executable,
                "-m",
                "actdecode",
                "run",
                self.folder.parent,
                "--no-report",
                "--out",
                self.out,
                *options,
            ],
            env=os.environ | {"ACTDECODE_CACHE": str(self.cache)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))) if limit else None,
        )

    def finish(self, *runs: subprocess.Popen, expected: bytes | None = None) -> bytes:
        """Wait for some runs, or else make one, and return the scores, which must be as `expected`."""
        for run in runs or [self.start()]:
            errors = run.communicate()[1]
            require(run.returncode == 0, f"a run exited with {run.returncode}:\n{errors}")
        Results.load(self.out)
        scores = (self.out / "scores.tsv").read_bytes()
        require(expected in (None, scores), f"the scores of {self.folder.name} differ")
        require(not list(self.out.glob("*draft*")), f"{self.folder.name} left a draft among its results")
        return scores

    def kept(self) -> dict[Path, int]:
        """Return the finished tasks, each with the time when it was written."""
        return {path: path.stat().st_mtime_ns for path in self.cache.glob("[!.]*.npz")}

    def under_way(self) -> subprocess.Popen:
        """Start a run, and wait until it writes: until then there is nothing to lose."""
        run = self.start()
        while not self.cache.exists() and run.poll() is None:
            time.sleep(0.002)
        return run

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    @property
    def out(self) -> Path:
        return self.folder / "results"


def require(condition: bool, failure: str) -> None:
    if not condition:
        raise AssertionError(failure)


def write_study(folder: Path) -> None:
    responses, _ = Simulation(subjects=3).simulate()
    rows = []
    for person in map(responses.subject, responses.subjects):
        (image,) = write_image(folder / person.subjects[0], person.values, person.space)
        labels = person.samples[["subject", "stimulus", "action"]]
        rows.append(labels.assign(file=image.name, index=np.arange(len(person))))
    pd.concat(rows).to_csv(folder / "responses.csv", index=False)
    (folder / "study.toml").write_text(STUDY)


def killed(folder: Path, expected: bytes, kills: int, seconds: float) -> str:
    """Kill runs at moments within the `seconds` from the first write to the last. A late kill does not count."""
    rng, tasks, publishing = random.Random(0), [], 0
    for attempt in range(5 * kills):
        run = (trial := Trial(folder / f"killed-{attempt}")).under_way()
        time.sleep(rng.uniform(0, seconds))
        run.kill()
        run.communicate()
        if (trial.out / ".actdecode.json").exists():
            continue
        before, publishing = trial.kept(), publishing + trial.out.exists()
        trial.finish(expected=expected)
        require(before.items() <= trial.kept().items(), "a rerun did finished work again")
        tasks.append(len(before))
        if len(tasks) == kills:
            return (
                f"{kills} kills, after {min(tasks)} to {max(tasks)} of {len(trial.kept())} tasks, {publishing} while "
                "writing the results: identical scores, and no finished task redone"
            )
    raise AssertionError("the runs ended before they could be killed")


def starved(folder: Path, expected: bytes) -> str:
    """A limit on the size of files stands in for a full disk, which only an administrator could mount."""
    for limit in (100, 20_000):
        trial = Trial(folder / f"starved-{limit}")
        earlier = trial.finish(trial.start("--decoder", "ridge"))
        errors = (run := trial.start(limit=limit)).communicate()[1]
        require(run.returncode == 2 and "Free some space" in errors and "Traceback" not in errors, errors)
        require((trial.out / "scores.tsv").read_bytes() == earlier, "the earlier results were harmed")
        trial.finish(expected=expected)
    return "A message and no traceback; earlier results intact; identical scores once there is room"


def damaged(folder: Path, expected: bytes) -> str:
    rng, trial = random.Random(0), Trial(folder / "damaged")
    trial.finish()
    for path in (paths := [*sorted(trial.kept()), trial.out / "scores.tsv", trial.out / "results.h5"]):
        os.truncate(path, rng.randrange(path.stat().st_size))
    trial.finish(expected=expected)
    return f"{len(paths)} files of the cache and the results cut short: identical scores"


def raced(folder: Path, expected: bytes) -> str:
    same, other = Trial(folder / "same"), Trial(folder / "other")
    same.finish(same.start(), same.start(), expected=expected)
    require(not (same.out / "earlier").exists(), "equal results were set aside")
    other.finish(other.start(), other.start("--decoder", "ridge"))
    scores = {path.read_bytes() for path in other.out.rglob("scores.tsv")}
    require(len(scores) == 2 and expected in scores, "the results of one run were lost")
    return "Identical scores; with different settings, both runs' results are kept"


def rows(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        write_study(folder := Path(name))
        run = (clean := Trial(folder / "clean")).under_way()
        start = time.time()
        expected = clean.finish(run)
        seconds = (clean.out / ".actdecode.json").stat().st_mtime - start
        yield _row("killed at random moments", lambda: killed(folder, expected, 3 if quick else 20, seconds))
        yield _row("a full disk", lambda: starved(folder, expected))
        yield _row("truncated files", lambda: damaged(folder, expected))
        yield _row("two runs that share a cache and an output folder", lambda: raced(folder, expected))


def _row(work: str, check: Callable[[], str]) -> Row:
    notes: list[str] = []
    cost = measure(lambda: notes.append(check()), children_only=True)
    return Row(f"Simulated study: {work}", cost, note=notes[0])
