"""How often labels that were drawn at random for stretches of the real Sherlock film are called above chance.

As a script: ``python benchmarks/random_labels.py [DRAWS]``.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Row, measure

from actdecode import Decoder, Folds, HoldOut, Responses, Runner, evaluate, load_study
from actdecode.data import InputError
from actdecode.datasets.sherlock import write_example

SUBJECTS, LABELS, WINDOW = 4, 4, 15
PROTOCOLS = {
    **{
        name: name
        for name in ("new-subject", "new-video", "calibrated", "calibrated-new-video", "within-subject")
    },
    "new subject and run": HoldOut("subject", "run"),
    "new subject, aligned on run 1": HoldOut("subject", calibrate={"run": "1"}),
    "within a subject's first run": HoldOut("run", within="subject"),
}


def film() -> Responses:
    with tempfile.TemporaryDirectory() as name:
        write_example(Path(name))
        settings = [f"responses.window={WINDOW}", "responses.keep_volumes=true"]
        return load_study(name, settings).responses.read(Runner())


def draw(responses: Responses, seed: int) -> Responses:
    """Take some subjects, and give each stretch of one to four windows a label, the same for all of them."""
    rng = np.random.default_rng(seed)
    chosen = responses[
        np.isin(responses.label("subject"), rng.choice(responses.subjects, SUBJECTS, replace=False))
    ]
    windows, window = np.unique(chosen.label("stimulus"), return_inverse=True)
    labels = rng.integers(LABELS, size=len(windows)).repeat(rng.integers(1, 5, len(windows)))
    return chosen.assign(action=labels[window])


def verdict(responses: Responses, name: str) -> str:
    if "first run" in name:
        responses = responses[responses.label("run") == "1"]
    options = {"protocol": PROTOCOLS[name], "folds": Folds(subjects=2, videos=3), "runner": Runner(workers=1)}
    try:
        return evaluate(Decoder(model="ridge"), responses, **options).significance.verdict
    except InputError:
        return "refused"


def count(draws: int) -> Iterator[Row]:
    responses = film()
    for name in PROTOCOLS:
        verdicts: Counter[str] = Counter()
        cost = measure(lambda: verdicts.update(verdict(draw(responses, n), name) for n in range(draws)))  # noqa: B023
        note = ", ".join(f"{word}: {number}" for word, number in sorted(verdicts.items()))
        yield Row(
            f"{draws} random labellings of Sherlock, {SUBJECTS} subjects, ridge, {name}", cost, note=note
        )


def rows(quick: bool) -> Iterator[Row]:
    return count(5 if quick else 200)


if __name__ == "__main__":
    for row in count(int(sys.argv[1]) if sys.argv[1:] else 200):
        print(f"{row.work}: {row.note}", flush=True)
