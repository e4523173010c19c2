"""What ``actdecode init`` drafts can be checked, or it says what is missing."""

import ntpath
from pathlib import Path

import pytest

from actdecode import InputError
from actdecode.fmri.layouts import relative_path
from actdecode.study import load_study
from actdecode.study.starting import init_study


@pytest.mark.parametrize(
    ("name", "counts"),
    [("mdtb", [12, 29, 2]), ("fingers", [7, 5, 8]), ("tarhan-konkle", [13, 120, 1])],
)
def test_real_betas_need_no_editing(real_data, tmp_path, name, counts):
    study, notes = init_study(real_data / name, tmp_path)
    assert not any("cannot run yet" in note for note in notes)
    samples = load_study(study).responses.plan().samples
    assert samples[["subject", "stimulus", "run"]].nunique().tolist() == counts


def test_what_cannot_run_is_said_at_once(real_data, tmp_path):
    assert "cannot run yet" in init_study(real_data / "brainvoyager", tmp_path)[1][-1]
    with pytest.raises(InputError, match="52 events files but no BOLD images"):
        init_study(real_data / "bold-moments", tmp_path / "other")


def test_data_on_another_windows_drive_keep_their_whole_path(monkeypatch):
    monkeypatch.setattr("os.path.relpath", lambda path, start: ntpath.relpath(f"D:{path}", f"C:{start}"))
    assert relative_path(Path("/data/betas"), Path("/study")) == Path("/data/betas").absolute().as_posix()
