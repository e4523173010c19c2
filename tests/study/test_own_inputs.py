"""No command moves or replaces a file that it reads."""

import shutil
from pathlib import Path

import pytest

from actdecode import run_study
from actdecode.data import InputError
from actdecode.datasets.movies import render_movie
from actdecode.study.plan import Plan
from actdecode.study.results import REPORT_FILES, RESULT_FILES

QUICK = ("--set", "evaluation.protocols=new-subject", "--no-report")


@pytest.fixture
def untouched(folder):
    """Return a check that every file is still as it was when the check was made."""

    def remember():
        before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        return lambda: all(path.is_file() and path.read_bytes() == data for path, data in before.items())

    return remember


@pytest.mark.parametrize(
    ("old", "new", "named_in"),
    [
        ("stimuli.csv", "subjects.tsv", "study.toml"),
        ("features.h5", "results.h5", "study.toml"),
        ("sim-02.nii.gz", "maps/patterns.nii.gz", "responses.csv"),
        ("study.toml", "settings.toml", None),
        ("responses.csv", "calibration.tsv", "study.toml"),
    ],
)
def test_results_do_not_replace_an_input(folder, refused, edit, untouched, monkeypatch, old, new, named_in):
    monkeypatch.setattr(Plan, "read", lambda _: pytest.fail("The work started."))
    edit(folder / "study.toml", "[stimuli]", '[features]\nbackbone = "features.h5"\n[stimuli]')
    (folder / "maps").mkdir()
    (folder / old).rename(folder / new)
    if named_in:
        edit(folder / named_in, old, new)
    intact = untouched()
    assert f"reads {new!r}" in refused("run", "study.toml" if named_in else new, "--out", ".")
    assert intact()


def test_the_names_that_are_checked_before_a_run_are_all_that_it_writes(folder, cli):
    asked = ["features=features.h5", "decoders.r.model=ridge", "evaluation.searchlight=4"]
    asked += ["evaluation.encoding=true", "evaluation.curves=subjects", "evaluation.permutations=19"]
    cli("run", "study.toml", *(f"--set={change}" for change in asked))
    results = folder / "results"
    written = {path for path in results.rglob("[!.]*") if path.is_file() and path.parent.name != "figures"}
    assert written == {path for pattern in RESULT_FILES + REPORT_FILES for path in results.glob(pattern)}


def test_saved_settings_run_again_into_their_own_folder(folder, cli):
    cli("run", "study.toml", *QUICK, "--set", "about.limits=A limit that is\nwrapped.")
    assert "Tables: results" in cli("run", "results/settings.toml", "--out", "results", "--no-report")


def test_python_and_a_later_report_know_the_inputs_too(folder, cli, refused, edit, untouched, monkeypatch):
    monkeypatch.setattr(
        "actdecode.report.page.write_page", lambda _, page: page.with_name("actions.tsv").touch()
    )
    edit(folder / "study.toml", "stimuli.csv", (folder / "stimuli.csv").rename("actions.tsv").name)
    intact = untouched()
    cli("run", "study.toml", "--out", ".", *QUICK)
    assert "would replace 'actions.tsv'" in refused("report", ".")
    with pytest.raises(InputError, match=r"would replace 'settings\.toml'"):
        run_study(shutil.copy("study.toml", "settings.toml")).save(".")
    assert intact()


def test_a_file_is_not_written_over_an_input(folder, cli, refused, untouched, monkeypatch):
    cli("fit", "study.toml")
    monkeypatch.setattr("actdecode.decode.load_decoder", lambda _: pytest.fail("The work started."))
    Path("responses").symlink_to("responses.csv")
    render_movie("clips/a/1.mp4", "rising", 0)
    intact = untouched()
    for arguments in (
        ["fit", "study.toml", "--out", "responses"],
        ["predict", "decoder.safetensors", "responses.csv", "--out", "responses.csv"],
        ["predict", "decoder.safetensors", "study.toml", "--out", "responses.csv"],
        ["finetune", "clips", "--weights", "decoder.safetensors", "--out", "decoder.safetensors"],
        ["features", "clips", "--backbone", "features.h5", "--out", "features.h5"],
    ):
        assert "one of this command's inputs" in refused(*arguments)
    assert intact()
