"""Features as a study names them: several backbones, descriptions, and a film's windows."""

import numpy as np
import pandas as pd
import pytest

from actdecode import Backbone, Clip, Results, load_study
from actdecode.data import Readout
from actdecode.datasets.movies import render_movie
from actdecode.study.plan import Plan
from actdecode.study.running import load_data
from actdecode.video import hub, read_features, sentences


@pytest.fixture
def texts(monkeypatch):
    """Stand in for a language model, which embeds a text as its length and 1. Collect what it is given."""
    read = []

    def embed(settings, texts, device):
        read.extend(texts)
        return np.array([[len(text), 1.0] for text in texts])

    monkeypatch.setattr(sentences, "_embed", embed)
    for name in ("check", "identify", "reads_text"):
        monkeypatch.setattr(hub, name, lambda *_: False)
    return read


def test_several_backbones_are_joined_and_their_settings_run_again(folder, cli, texts):
    stimuli = pd.read_csv("stimuli.csv")
    stimuli.assign(**{"What Happens": "one " + stimuli["stimulus"]}).to_csv("stimuli.csv", index=False)
    with (folder / "study.toml").open("a") as file:
        file.write('[[features]]\nbackbone = "features.h5"\nName = "net"\n')
        file.write('[[features]]\nbackbone = "lab/words"\ntext = "What Happens"\n')
    _, features = load_data("study.toml")
    assert list(features.layers) == ["net/early", "net/late", "words What Happens/embedding", "joint"]
    assert sorted(texts) == sorted("one " + stimuli["stimulus"])
    cli("run", "study.toml", "--set", "evaluation.protocols=new-video", "--no-report")
    assert "lab/words, reading" in Results.load("results").record.backbones["default"]
    assert load_study("results/settings.toml").features == load_study("study.toml").features


def test_each_of_a_stimulus_s_several_actions_is_in_the_readout(folder, texts, monkeypatch):
    def describe(settings, names):
        return Readout("embedding", names, np.ones((len(names), 2)), np.zeros(len(names)))

    monkeypatch.setattr(hub, "reads_text", lambda _: True)
    monkeypatch.setattr(hub, "describe", describe)
    stimuli = pd.read_csv("stimuli.csv")
    stimuli.assign(action=stimuli["action"] + ";talk", what=stimuli["stimulus"]).to_csv("stimuli.csv")
    _, features = load_data(load_study(folder, ["features={backbone='lab/words', text='what'}"]))
    assert set(features.readout.classes) == {*stimuli["action"], "talk"}


def test_a_second_row_for_a_stimulus_is_not_dropped_in_silence(folder, cli):
    stimuli = pd.read_csv("stimuli.csv").assign(what="one thing")
    pd.concat([stimuli, stimuli[:1]]).to_csv("stimuli.csv", index=False)
    assert "Note" not in cli("check", "study.toml")
    pd.concat([stimuli, stimuli[:1].assign(what="another")]).to_csv("stimuli.csv", index=False)
    assert "'action 01 video 1' on several rows, which differ in 'what'" in cli("check", "study.toml")


def test_lists_of_backbones_can_be_named_and_changed(folder, refused):
    def backbones(*overrides, decoder="default"):
        found = load_study("study.toml", overrides).backbone(decoder)
        return [(one.backbone, one.grid) for one in found.root]

    listed = "features=[x3d-s, motion-energy]"
    assert backbones(listed, "features.grid=3") == [("x3d-s", 3), ("motion-energy", 3)]
    assert backbones("features={backbone=['c3d', 'i3d'], grid=1}") == [("c3d", 1), ("i3d", 1)]
    assert backbones(listed, "decoders.b.features.grid=4", decoder="b") == [
        ("x3d-s", 4),
        ("motion-energy", 4),
    ]
    message = refused("check", "study.toml", "--set", "features=[{backbone='c3d'}, {grd=1}]")
    assert message.strip().endswith("there is no setting 'features.1.grd'. Did you mean 'grid'?")


def test_a_column_of_noise_counts_the_same_in_any_unit(folder, cli):
    features = read_features("features.h5")
    table = pd.DataFrame(features.layer("late").astype(float)).assign(stimulus=features.stimuli)
    noise, found = np.random.default_rng(0).random(len(table)), []
    for name, unit in ("seconds", 1), ("milliseconds", 1000):
        table.assign(time=noise * unit).to_csv(f"{name}.csv", index=False)
        changes = [f"features={name}.csv", "evaluation.protocols=new-video"]
        changes += ["decoders.ridge={model='ridge', target='features'}"]
        cli("run", "study.toml", "--out", name, "--no-report", *(f"--set={change}" for change in changes))
        found.append(Results.load(name).scores)
    pd.testing.assert_frame_equal(*found)


@pytest.fixture
def series(tmp_path):
    """Two people who saw two films in opposite orders. Each film starts 2 s into its scan."""
    rows = []
    for number, film in enumerate("abba"):
        np.save(tmp_path / f"{number}.npy", np.random.default_rng(number).normal(size=(14, 20)))
        rows.append((f"s{number // 2}", number % 2 + 1, f"{number}.npy", "events.csv", f"{film}.mp4", 2, 3))
    for seed, film in enumerate("ab"):
        render_movie(tmp_path / f"{film}.mp4", "circling", seed, 48, 48, 12)
    columns = ["subject", "run", "file", "events", "film", "film_onset", "first_volume"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "runs.csv", index=False)
    (tmp_path / "events.csv").write_text("onset,duration,what\n2,1,a; b\n3,4,c\n7,3,dd\n10,4,\n")
    (tmp_path / "study.toml").write_text(
        '[responses]\ntimeseries = "runs.csv"\ntr = 1\nlag = 0\nwindow = 4\n'
    )
    return tmp_path


def test_windows_are_cut_from_the_film_that_their_run_showed(series):
    responses, features = load_data(load_study(series, ["features=motion-energy"]))
    assert len(features.stimuli) == 6
    last = responses.samples.iloc[-1]
    alone = Backbone(backbone="motion-energy").extract([Clip("last", series / "a.mp4", 8, 12)])
    np.testing.assert_array_equal(features.take([last["stimulus"]]).layer("motion"), alone.layer("motion"))


def test_a_window_is_described_by_all_that_it_overlaps(series, texts):
    study = load_study(series, ["features={backbone='lab/words', text='What'}"])
    assert Plan.of(study).stimuli.rows["what"].tolist() == ["a; b\nc", "c\ndd"] * 2
    assert load_data(study)[1].layer("embedding").shape == (4, 2)
    assert sorted(texts) == ["a; b", "c", "dd"]


def test_files_that_are_not_fetched_stop_only_a_backbone_that_reads_them(folder, cli, refused):
    (folder / "a.mp4").symlink_to(".git/annex/objects/a.mp4")
    pd.read_csv("stimuli.csv").assign(file="a.mp4").to_csv("stimuli.csv", index=False)
    assert "ready" in cli("check", "study.toml")
    assert "datalad get" in refused("check", "study.toml", "--set", "features=motion-energy")
