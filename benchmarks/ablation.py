"""The paper's Table 2, whole, on a simulated study: two fine-tuned networks and four decoders."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Row, command
from video import test_weights

from actdecode import Results
from actdecode.datasets.demo import BRAINS, SCORED, write_simulated
from actdecode.datasets.movies import ACTIONS, render_movie

STUDY = """\
about.simulated = true
responses.table = "responses.tsv"
stimuli.table = "stimuli.tsv"
evaluation = {{ protocols = ["new-subject"], controls = ["ceiling"] }}
comparisons."Table 2" = ["baseline", "non-local", "multitask", "mixup"]

[decoders]
baseline = {{ model = {{ kind = "mlp", epochs = {epochs} }}, target = "features", scaling = "none", \
components = 1000, features.weights = "plain.safetensors" }}
non-local = {{ like = "baseline", features.weights = "non-local.safetensors" }}
multitask = {{ like = "non-local", model.multitask = true }}
mixup = {{ like = "multitask", mixup = true }}
"""


def rows(quick: bool) -> Iterator[Row]:
    takes, epochs = (3, 2) if quick else (20, 300)
    with tempfile.TemporaryDirectory() as name:
        folder, cache = Path(name), Path(name, "cache")
        write_simulated(BRAINS, STUDY.format(epochs=epochs), folder)
        for number, action in enumerate(ACTIONS[:SCORED]):
            for take in range(takes):
                render_movie(folder / "clips" / action / f"{take}.mp4", action, 1000 * (number + 1) + take)
        recipe = "--weights", test_weights(), "--quick", "--set", "frames=8", "--set", "size=112"
        for network, switch in {"plain": ["--no-non-local"], "non-local": []}.items():
            out = folder / f"{network}.safetensors"
            cost = command("finetune", folder / "clips", "--out", out, *recipe, *switch, cache=cache)
            yield Row(f"`finetune --quick`, {network}, {SCORED * takes} generated clips", cost)
        cost = command("run", folder, cache=cache)
        summary = Results.load(folder / "results").summary
    note = "; ".join(f"{row.decoder} {row.top1:.1%} / {row.top5:.1%}" for row in summary.itertuples())
    yield Row(f"Table 2 at {epochs} epochs", cost, note=f"Simulated, top-1 / top-5, chance 10%: {note}")
