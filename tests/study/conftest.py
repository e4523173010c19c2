import numpy as np
import pandas as pd
import pytest

from actdecode import Simulation
from actdecode.cli import main
from actdecode.fmri import write_image
from actdecode.video import write_features

STUDY = """\
[responses]
table = "responses.csv"
[stimuli]
table = "stimuli.csv"
[evaluation]
protocols = ["new-subject", "new-video"]
permutations = 0
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The smallest study, as NIfTI files, with precomputed features beside it. It is the current folder."""
    responses, features = Simulation(subjects=3, action_signal=1, individuality=0.3).simulate()
    rows = []
    for person in map(responses.subject, responses.subjects):
        (image,) = write_image(tmp_path / person.subjects[0], person.values, person.space)
        rows.append(
            person.samples[["subject", "stimulus"]].assign(file=image.name, index=np.arange(len(person)))
        )
    pd.concat(rows).to_csv(tmp_path / "responses.csv", index=False)
    responses.samples[["stimulus", "action", "set"]].drop_duplicates().to_csv(
        tmp_path / "stimuli.csv", index=False
    )
    write_features(tmp_path / "features.h5", features)
    (tmp_path / "study.toml").write_text(STUDY)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(capsys):
    """Run a command that must succeed, and return what it printed."""

    def run(*arguments):
        main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run


@pytest.fixture
def refused(capsys):
    """Run a command that must exit with 2, and return its message."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        assert stop.value.code == 2
        return capsys.readouterr().err

    return run


@pytest.fixture
def edit():
    def replace(path, old, new):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    return replace
