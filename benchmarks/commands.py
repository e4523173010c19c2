"""What users wait for at the command line, and one prediction in Python."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Row, command, measure
from real import example

from actdecode import load_decoder


def rows(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        cache = Path(name, "cache")
        yield Row("`--help`", command("--help", cache=cache, repeats=3))
        yield Row("`demo`, with its report", command("demo", "--out", name, cache=cache))
    if quick:
        return
    with example() as (folder, _):
        cache, decoder = folder / "cache", folder / "decoder.safetensors"
        yield Row("`check`, the real example", command("check", folder, cache=cache))
        first = command("run", folder, "--no-report", cache=cache)
        yield Row("`run`, the real example", first, note="X-CLIP features and four protocols, with no report")
        yield Row(
            "`report`, the real example",
            command("report", folder / "results", cache=cache),
            note=f"{(folder / 'results/report.html').stat().st_size / 1e6:.1f} MB",
        )
        yield Row("`run` again, unchanged", command("run", folder, cache=cache, repeats=2))
        yield Row("`fit`", command("fit", folder, "--out", decoder, cache=cache))
        responses = folder / "betas/sub-01.npy"
        yield Row("`predict`, 120 responses", command("predict", decoder, responses, cache=cache))
        fitted, row = load_decoder(decoder), np.load(responses)[0]
        yield Row(
            "One prediction from a loaded decoder",
            measure(lambda: fitted.predict(row), 20),
            note="The best of 20 calls",
        )
