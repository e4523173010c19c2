import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from actdecode import Results
from actdecode.cli import main
from actdecode.fmri import write_image


@pytest.fixture(scope="session")
def planted():
    """The benchmarks' simulations."""
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "benchmarks/planted.py"))


@pytest.fixture
def run(tmp_path):
    """Write some responses as a study with further settings, and run it. Return its results."""

    def run(responses, settings="", command="run"):
        rows = []
        for number, person in enumerate(map(responses.subject, responses.subjects)):
            for file in write_image(tmp_path / f"s{number}", person.values, person.space):
                labels = person.samples[["subject", "stimulus", "run"]]
                rows.append(labels.assign(file=file.name, index=np.arange(len(person))))
        pd.concat(rows).to_csv(tmp_path / "responses.csv", index=False)
        stimuli = responses.samples[["stimulus", "action", "set", "role"]].drop_duplicates()
        stimuli.to_csv(tmp_path / "stimuli.csv", index=False)
        tables = '[responses]\ntable = "responses.csv"\n[stimuli]\ntable = "stimuli.csv"\n[evaluation]\n'
        (tmp_path / "study.toml").write_text(tables + settings)
        main([command, str(tmp_path), *["--no-report"] * (command == "run")])
        return Results.load(tmp_path / "results") if command == "run" else None

    return run


@pytest.fixture
def refusal(run, capsys):
    """Return what `check` says of a study that it must refuse."""

    def refusal(responses, settings):
        with pytest.raises(SystemExit) as stop:
            run(responses, settings, "check")
        assert stop.value.code == 2
        return " ".join(capsys.readouterr().err.split())

    return refusal
