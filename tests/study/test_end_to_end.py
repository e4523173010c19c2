"""Whole studies, from files to scores."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

from actdecode import Backbone, Clip, Reliable, Results, Runner, load_study, read_features
from actdecode.datasets.movies import ACTIONS, render_movie
from actdecode.datasets.scanner import simulate_fmriprep
from actdecode.study.plan import Plan

QUICK = "--no-report", "--set", "evaluation.permutations=0"


def top1(folder):
    return Results.load(folder).summary.set_index(["decoder", "protocol"])["top1"]


def test_the_demo(tmp_path, cli):
    printed = cli("demo", "--out", tmp_path)
    assert "simulated" in printed
    assert "actdecode example tarhan-konkle" in printed
    assert (tmp_path / "report.html").read_text().count("<figure") >= 6
    scores = top1(tmp_path)["default"]
    assert scores["new-subject"] > scores["new-video"] > 0.2

    cli("features", tmp_path / "study/videos", "--backbone", "motion-energy", "--out", tmp_path / "f.h5")
    direct = Backbone(backbone="motion-energy").extract(
        [Clip("a", tmp_path / "study/videos/rising-1.mp4")], Runner()
    )
    assert read_features(tmp_path / "f.h5").take(["rising-1"]).layer("motion") == pytest.approx(
        direct.layer("motion")
    )


@pytest.mark.parametrize("signal", [1, 0])
def test_from_bold_and_videos_to_scores(tmp_path, cli, signal):
    rows = [(f"{a}-{k}.mp4", a, str(k), tmp_path / f"{a}-{k}.mp4") for k in (1, 2) for a in ACTIONS]
    for seed, (_, action, _, file) in enumerate(rows):
        render_movie(file, action, seed, size=64)
    stimuli = pd.DataFrame(rows, columns=["stimulus", "action", "set", "file"])
    truth = simulate_fmriprep(tmp_path / "bids", stimuli, signal=signal)
    (study := tmp_path / "study.toml").write_text(
        'responses.bids = "bids"\nfeatures.backbone = "motion-energy"\n'
        'decoders.default.select = true\nevaluation.protocols = ["new-subject", "new-video"]\n'
    )
    cli("run", study, *QUICK)
    scores = top1(tmp_path / "results")["default"]
    assert Results.load(tmp_path / "results").record.backbones["default"].startswith("motion energy")
    if not signal:
        assert (abs(scores - 1 / 16) < 0.05).all()
        return
    assert (scores > 0.3).all()
    responses = Plan.of(load_study(study)).read()
    kept, planted = Reliable(0.5).columns(responses), truth.planted.locate(responses.space) >= 0
    assert kept[planted].mean() > 0.9 > 0.3 > kept[~planted].mean()


def test_haxby(real_data, tmp_path, cli):
    lay_out = runpy.run_path(Path(__file__).parents[2] / "benchmarks/haxby.py")["lay_out_haxby"]
    lay_out(real_data / "haxby", tmp_path / "bids")
    (study := tmp_path / "study.toml").write_text(
        'responses.bids = "bids"\nevaluation.protocols = ["within-subject"]\n'
    )
    assert "earlier" in cli("run", study, *QUICK)
    assert "earlier" not in cli("run", study, *QUICK, "--set", "responses.onset_offset=-5")
    assert top1(tmp_path / "results")["default", "within-subject"] >= 0.76


def test_the_paper_s_ridge_and_our_default_on_the_real_subjects(real_data, tmp_path, cli):
    cli("example", "tarhan-konkle", tmp_path)
    weights = real_data / "x3d/x3d_xs_k400_dequantised.npz"
    options = "--set", f"features.weights={weights}", "--set", "decoders.default.regions=['all']"
    cli("run", tmp_path / "paper.toml", "--decoder", "ridge", "--decoder", "default", *options, *QUICK)
    scores = top1(tmp_path / "results-paper")
    assert 0.09 <= scores["ridge", "new-subject"] <= 0.15
    assert scores["default", "new-subject"] >= 0.51
