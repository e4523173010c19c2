"""What ``actdecode init`` drafts can be checked, or it says what is missing."""

import ntpath
from pathlib import Path

import pytest

from actdecode import InputError
from actdecode.fmri.layouts import relative_path
from actdecode.store.tables import read_table
from actdecode.study import load_study
from actdecode.study.starting import init_study


@pytest.mark.parametrize(
    ("name", "counts"),
    [("mdtb", [12, 29, 2]), ("fingers", [7, 5, 8]), ("tarhan-konkle", [13, 120, 1]), ("haxby", [1, 96, 12])],
)
def test_real_data_sets_need_no_editing(real_data, tmp_path, name, counts):
    study, notes = init_study(real_data / name, tmp_path)
    assert not any("cannot run yet" in note for note in notes)
    samples = load_study(study).responses.plan().samples
    assert samples[["subject", "stimulus", "run"]].nunique().tolist() == counts


def test_what_cannot_run_is_said_at_once(real_data, tmp_path):
    assert "cannot run yet" in init_study(real_data / "brainvoyager", tmp_path)[1][-1]
    with pytest.raises(InputError, match="52 events files but no BOLD images"):
        init_study(real_data / "bold-moments", tmp_path / "other")


def test_time_series_with_no_header_ask_for_their_tr(real_data, tmp_path):
    study, notes = init_study(real_data / "sherlock", tmp_path)
    assert "'responses.tr' is missing" in notes[-1]
    runs = read_table(tmp_path / "runs.tsv", ["subject", "task", "events"])
    assert runs.groupby("task")["subject"].nunique().to_dict() == {"movie": 17, "recall": 17}
    assert runs["events"].iloc[-1].endswith("recall/s17_events.tsv")
    assert load_study(study, ["responses.tr=1.5"]).responses.mask[0].name == "pmc_nn.nii"


def test_data_on_another_windows_drive_keep_their_whole_path(monkeypatch):
    monkeypatch.setattr("os.path.relpath", lambda path, start: ntpath.relpath(f"D:{path}", f"C:{start}"))
    assert relative_path(Path("/data/betas"), Path("/study")) == Path("/data/betas").absolute().as_posix()
