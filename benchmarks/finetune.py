"""Fine-tuning: that it learns, runs on real clips and survives being killed."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
from harness import Row, measure, real_data
from video import test_weights

from actdecode.datasets.movies import ACTIONS, render_movie
from actdecode.store.cache import Cache
from actdecode.store.runner import Runner
from actdecode.video import Backbone, Finetune, find_clips, finetune
from actdecode.video.tuned import read_metadata

MOVES = ACTIONS[:6]
"""Three pairs, each a movement and the same one backwards."""

TRAIN = """
import sys
from actdecode.video import Finetune, finetune
finetune(sys.argv[1], sys.argv[2], Finetune.model_validate_json(sys.argv[3]))
"""


def render(folder: Path, quick: bool) -> None:
    """Write class folders for training and validation, and for a test that chooses nothing."""
    parts = ["train"] * 2 + ["val", "test"] if quick else ["train"] * 30 + ["val"] * 10 + ["test"] * 20
    for number, move in enumerate(MOVES):
        for take, part in enumerate(parts):
            render_movie(folder / part / move / f"{take}.mp4", move, 1000 * number + take)


def trained(what: str, source: Path, out: Path, recipe: Finetune) -> Row:
    """Time a run, and score its weights on the test clips if there are any."""
    runner, summaries = Runner(Cache(out.with_suffix(".cache"))), []
    cost = measure(lambda: summaries.append(finetune(source, out, recipe, runner=runner)))
    (summary,) = summaries
    losses = summary.history[1].training_loss, summary.history[-1].training_loss
    note = "training loss {:.2f} to {:.2f}".format(*losses)
    note += f"; validation {summary.history[0].accuracy:.0%} to {summary.best.accuracy:.0%}"
    if (source / "test").is_dir():
        clips = find_clips(source / "test")
        features = Backbone(weights=out).extract(clips, runner)
        guesses = np.array(features.readout.classes)[features.readout(features.layer("fc1")).argmax(axis=1)]
        note += f"; test {np.mean(guesses == [clip.path.parent.name for clip in clips]):.1%} of {len(clips)}"
    return Row(f"{what}: {summary.training} clips, {recipe.epochs} epochs", cost, note=note)


def killed(source: Path, work: Path) -> Row:
    """Kill a process in its second epoch, start it again, and compare with a run that was left alone."""
    recipe = Finetune(weights=test_weights(), frames=2, size=32, epochs=3, classes=MOVES[:2])
    broken, whole = work / "broken.safetensors", work / "whole.safetensors"
    partial = broken.with_name(f"{broken.name}.partial")

    def start(out: Path) -> subprocess.Popen:
        return subprocess.Popen([sys.executable, "-c", TRAIN, source, out, recipe.model_dump_json()])

    with start(broken) as process:
        while process.poll() is None and '"number":1' not in (read_metadata(partial) or {}).get(
            "position", ""
        ):
            time.sleep(0.01)
        process.kill()
    if broken.exists():
        raise RuntimeError("The run ended before it could be killed.")
    cost = measure(lambda: start(broken).wait(), children_only=True)
    start(whole).wait()
    first, second = map(safetensors.torch.load_file, (broken, whole))
    difference = max(float((first[key] - second[key]).abs().max()) for key in second)
    return Row("Resuming a killed run", cost, note=f"largest difference from an unbroken run {difference:g}")


def rows(quick: bool) -> Iterator[Row]:
    """Yield the fine-tuning benchmarks."""
    shared = {"weights": test_weights()} | ({"epochs": 1} if quick else {})
    with tempfile.TemporaryDirectory() as name:
        work, moves = Path(name), Path(name) / "moves"
        render(moves, quick)
        recipe = Finetune(frames=8, size=64, **shared)
        yield trained("Fine-tuning on generated movements", moves, work / "full.safetensors", recipe)
        recipe = Finetune(frames=8, size=160, quick=True, **shared)
        yield trained("The same in quick mode", moves, work / "quick.safetensors", recipe)
        recipe = Finetune(backbone="x3d-xs", weights=test_weights(), epochs=1 if quick else 5)
        yield trained("Fine-tuning on real clips", real_data() / "clips", work / "real.safetensors", recipe)
        yield killed(moves, work)
