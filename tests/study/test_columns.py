"""Users' own columns, protocols and verdicts, from the command line."""

from pathlib import Path

import pandas as pd
import pytest

from actdecode import Results, fit_study, load_data

RUN = ("run", "study.toml", "--no-report")


@pytest.fixture
def stimuli(folder):
    table = pd.read_csv("stimuli.csv")
    table["Broad Kind"] = table["action"].map(lambda name: "Tools" if name > "action 04" else "social")
    table.loc[0, "Broad Kind"], table.loc[15, "Broad Kind"] = "n/a", "tools"
    table.to_csv("stimuli.csv", index=False)
    return table


def test_another_column_is_decoded_held_out_and_kept(stimuli, cli):
    with Path("study.toml").open("a") as file:
        file.write('[protocols.Other_Actions]\nhold_out = ["Subject", "action"]\ntrain = { set = 1 }\n')
    printed = cli(
        *RUN, "--set", "stimuli.action_column=broad kind", "--set", "evaluation.protocols=other actions"
    )
    assert "3 responses have no 'broad_kind'" in printed and "Read 'tools' as 'Tools'" in printed
    found = Results.load("results").get()
    assert (found.protocol, found.actions, len(found.samples)) == ("other-actions", ("Tools", "social"), 45)
    assert "other-actions" in cli("check", "results/settings.toml")
    assert set(load_data(".")[0].label("broad_kind")) == {"", "social", "Tools", "tools"}


def test_a_table_needs_only_the_column_that_is_decoded(stimuli, edit):
    stimuli.drop(columns="action").to_csv("stimuli.csv", index=False)
    edit(Path("study.toml"), "[evaluation]", 'action_column = "broad_kind"\n[evaluation]')
    assert fit_study(".").actions == ("Tools", "social")


@pytest.mark.parametrize(
    ("starts", "words"), [((0, 0), "same file"), ((0, 1), "overlapping"), ((0, 2), None)]
)
def test_footage_on_both_sides_of_a_split_is_refused(folder, cli, refused, starts, words):
    table = pd.read_csv("stimuli.csv").assign(file="", start=float("nan"))
    table.loc[[0, 8], "file"], table.loc[[0, 8], "start"] = ["a.mp4", "b.mp4"], starts
    table.assign(end=table["start"] + 2).to_csv("stimuli.csv", index=False)
    for name in "ab":
        Path(f"{name}.mp4").write_bytes(b"one film")
    assert "ready" in cli("check", ".", "--set", "evaluation.protocols=new-subject")
    assert words in refused("check", ".") if words else "ready" in cli("check", ".")


def test_check_announces_a_confound_and_run_gives_it_no_p_value(folder, cli):
    table = pd.read_csv("responses.csv")
    table.assign(run=table["stimulus"].str[7:9]).to_csv("responses.csv", index=False)
    assert "Under 'new-video' the verdict will be 'confounded'. The run alone" in cli("check", ".")
    assert "0.000" not in cli(*RUN)
    summary = pd.read_csv("results/summary.tsv", sep="\t")
    assert set(summary["verdict"]) == {"confounded"} and summary["p"].isna().all()
