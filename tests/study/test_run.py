import os
import subprocess
import sys
import tomllib

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from actdecode import Decoder, InputError, Results, load_study, run_study
from actdecode.evaluation import together

RUN = "run", "study.toml", "--no-report"


def scores(folder="results"):
    return pd.read_csv(f"{folder}/scores.tsv", sep="\t")


def append(path, text):
    path.write_text(path.read_text() + text)


def test_a_run_writes_the_contract_s_tables(folder, cli):
    printed = cli(*RUN)
    table = scores()
    assert list(table)[:7] == ["decoder", "protocol", "roi", "subject", "top1", "top5", "pairwise"]
    assert len(table) == len(table.drop_duplicates(["protocol", "subject"])) == 6
    assert set(table["roi"]) == {"all"}
    assert table["top1"].mean() > 0.7
    predictions = pd.read_csv("results/predictions.tsv", sep="\t")
    assert (predictions["predicted"] == predictions["action"]).mean() == pytest.approx(table["top1"].mean())
    assert "12.5%" in printed
    assert nib.load("results/maps/patterns.nii.gz").shape == (6, 6, 6, 8)
    assert Results.load("results").key == run_study("study.toml").key


def test_the_settings_as_run_run_again(folder, cli):
    append(
        folder / "study.toml",
        '[features]\nbackbone = "features.h5"\n[decoders.r]\nmodel = "ridge"\ntarget = "features"\n',
    )
    cli(*RUN, "--set", "evaluation.seed=3")
    assert tomllib.loads((folder / "results/settings.toml").read_text())["evaluation"]["seed"] == 3
    cli("run", "results/settings.toml", "--no-report", "--out", "again")
    assert scores("again").equals(scores())


def test_the_record_says_what_named_predicted_features(folder):
    ways = {"readout": "", "head": "head = 12", "nearest": 'layers = "early"'}
    tables = [f'[decoders.{name}]\nmodel = "knn"\ntarget = "features"\n{line}' for name, line in ways.items()]
    append(folder / "study.toml", "\n".join(['[features]\nbackbone = "features.h5"', *tables]))
    assert run_study("study.toml").record.naming == {name: name for name in ways}


def test_check_prints_the_join_the_folds_and_chance(folder, cli):
    printed = cli("check", "study.toml")
    assert all(
        part in printed for part in ("action 01 video 1", "sim-01.nii.gz", "new-video", "12.5%", "62.5%")
    )


def test_regions_controls_and_comparisons(folder, cli):
    image = nib.load("sim-01.nii.gz")
    for name, depth in {"slab": 3, "edge": 1}.items():
        nib.save(
            nib.Nifti1Image((np.indices((6, 6, 6))[0] < depth).astype("u1"), image.affine), f"{name}.nii"
        )
    append(
        folder / "study.toml",
        """controls = ["size-matched", "ceiling", "random-features"]
        [features]
        backbone = "features.h5"
        [regions]
        slab = { mask = "slab.nii" }
        edge = { mask = "edge.nii" }
        [decoders.ridge]
        model = "ridge"
        permutations = 19
        """,
    )
    cli(*RUN, "--set", "evaluation.protocols=new-subject")
    results = Results.load("results")
    summary = results.summary.set_index(["decoder", "roi"])
    assert set(summary.index.levels[0]) == {"default", "default-random", "ridge", "ceiling"}
    assert summary["voxels"]["ridge"].to_dict() == {"all": 216, "slab": 108, "edge": 36} | {
        f"{name}-matched": 36 for name in ("all", "slab", "edge")
    }
    assert summary["p"]["ridge", "all"] == 0.05
    assert (summary["p_corrected"]["ridge"] >= 0.05).all()
    assert ("default", "ridge") in set(
        zip(results.comparisons["first"], results.comparisons["second"], strict=True)
    )


def test_decoders_inherit_and_only_what_is_asked_for_is_loaded(folder, cli):
    append(
        folder / "study.toml",
        """[features]
        backbone = "x3d-m"
        frames = 4
        [decoders.a]
        model = { kind = "mlp", epochs = 5 }
        target = "features"
        [decoders.b]
        like = "a"
        model.multitask = true
        features.size = 182
        [decoders.c]
        like = "b"
        model = "knn"
        target = "actions"
        features = "i3d"
        """,
    )
    study = load_study("study.toml", ["decoders.a.model.epochs=7"])
    assert (study.decoders["b"].model.epochs, study.decoders["b"].model.multitask) == (7, True)
    assert (study.backbone("b").frames, study.backbone("b").size) == (4, 182)
    assert study.decoders["c"].features.frames is None
    cli(*RUN, "--decoder", "c", "--decoder", "default")
    assert set(scores()["decoder"]) == {"c", "default"}


def test_an_unchanged_rerun_fits_nothing_and_a_changed_one_is_never_stale(folder, cli, edit, monkeypatch):
    cli(*RUN)
    before = scores()
    with monkeypatch.context() as patch:
        patch.setattr(Decoder, "fit", None)
        cli(*RUN)
    assert not (folder / "results/earlier").exists()

    image = nib.load("sim-01.nii.gz")
    nib.save(nib.Nifti1Image(image.get_fdata()[..., ::-1].copy(), image.affine), "sim-01.nii.gz")
    cli(*RUN)
    assert scores()["top1"][0] < 0.3 < before["top1"][0]
    cli(*RUN, "--set", "decoders.default.scaling=strict")
    assert set(scores()["scaling"]) == {"strict"}
    edit(folder / "stimuli.csv", ",action 01,", ",action 02,")
    cli(*RUN)
    assert "action 01" not in Results.load("results").get().actions


def test_a_run_destroys_nothing(folder, cli):
    (folder / "results/maps").mkdir(parents=True)
    for name in ("notes.txt", "maps/mine.txt", "scores.tsv"):
        (folder / "results" / name).write_text("mine")
    cli(*RUN)
    first = (folder / "results/scores.tsv").read_text()
    cli(*RUN, "--set", "evaluation.protocols=new-video")
    assert (folder / "results/notes.txt").exists()
    assert (folder / "results/maps/mine.txt").exists()
    assert {path.read_text() for path in folder.glob("results/earlier/*/scores.tsv")} == {"mine", first}


def test_one_failed_fold_keeps_the_others_work(folder, cli, refused, monkeypatch):
    answer, done = together.answer_siblings, []

    def flaky(job, folds, fitted):
        (fold,) = folds
        if fold.name == "sim-02" and "sim-02" not in done:
            done.append(fold.name)
            raise InputError("a bad fold")
        done.append(fold.name)
        return answer(job, folds, fitted)

    monkeypatch.setattr(together, "answer_siblings", flaky)
    assert "a bad fold" in refused(*RUN, "--set", "evaluation.seed=41")
    assert len(done) == 9
    cli(*RUN, "--set", "evaluation.seed=41")
    assert done[9:] == ["sim-02"]


def test_calibration_and_its_curve_reuse_the_fits_for_new_subjects(folder, monkeypatch):
    stimuli = pd.read_csv("stimuli.csv")
    stimuli.assign(role=np.where(stimuli["action"] < "action 05", "calibration", "")).to_csv(
        "stimuli.csv", index=False
    )
    fit, fits = Decoder.fit, []
    monkeypatch.setattr(Decoder, "fit", lambda *given, **named: fits.append(1) or fit(*given, **named))

    def run(*protocols):
        settings = [f"evaluation.protocols={list(protocols)}", "evaluation.curves=['calibration']"]
        fits.clear()
        return run_study(load_study(".", [*settings, f"compute.cache='{len(protocols)}'"]))

    alone, both = run("calibrated"), run("new-subject", "calibrated")
    assert len(fits) == 3
    assert np.array_equal(alone.predictions[0].log_probabilities, both.predictions[1].log_probabilities)
    pd.testing.assert_frame_equal(alone.curves, both.curves)


def test_names_that_look_like_formulas_stay_text(folder, cli, edit):
    edit(folder / "stimuli.csv", ",action 01,", ",=1+1,")
    cli(*RUN)
    for name in ("predictions.tsv", "maps/patterns.tsv"):
        assert "\t'=1+1" in (text := (folder / "results" / name).read_text())
        assert "\t=1+1" not in text


def test_help_and_linear_decoding_never_import_torch(folder):
    code = (
        "import sys; from actdecode.cli import main; main(['--help']); assert 'numpy' not in sys.modules;"
        f"main({list(RUN)}); assert not {{'torch', 'nilearn', 'sklearn', 'matplotlib'}} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_init_writes_a_study_that_runs(folder, cli, refused):
    assert "exists already" in refused("init", ".")
    (folder / "study.toml").unlink()
    cli("init", ".")
    cli(*RUN, "--set", "evaluation.permutations=0")
    assert set(scores()["protocol"]) == {"new-subject", "new-video"}


def test_fit_and_predict(folder, cli, refused):
    table = pd.read_csv("responses.csv")
    table[table["subject"] != "sim-01"].to_csv("responses.csv", index=False)
    table[:8].to_csv("calibration.csv", index=False)
    cli("fit", "study.toml", "--out", "d.safetensors")
    for options in ([], ["--batch"], ["--calibration", "calibration.csv"]):
        cli("predict", "d.safetensors", "sim-01.nii.gz", "--out", "ranks.tsv", *options)
        best = pd.read_csv("ranks.tsv", sep="\t").query("rank == 1")["action"]
        assert np.mean(best.to_numpy() == table["stimulus"][:16].str[:9].to_numpy()) > 0.5  # chance is 1/8
    assert (folder / "ranks.earlier-2.tsv").exists()

    np.save("wrong.npy", np.ones((2, 50)))
    assert "wrong.npy: The decoder reads 216 voxels" in refused("predict", "d.safetensors", "wrong.npy")
    assert "video-text" in refused(
        "predict", "d.safetensors", "sim-01.nii.gz", "--actions", "action 01", "diving"
    )


def test_init_on_glmsingle_writes_a_study_that_runs(tmp_path, cli):
    for subject in range(3):
        (model := tmp_path / f"sub-{subject}").mkdir()
        np.save(model / "DESIGNINFO.npy", {"stimorder": [0, 1, 2] * 2, "numtrialrun": [3, 3]})
        np.save(model / "TYPEB_FITHRF.npy", {"betasmd": np.random.default_rng(subject).random((3, 4, 5, 6))})
    cli("init", tmp_path)
    cli("run", tmp_path, "--no-report", "--set", "evaluation.permutations=0")
    assert len(scores(tmp_path / "results")) == 3


def test_a_decoder_s_predictions_are_found_under_its_own_protocol(folder):
    study = load_study(folder, ["decoders.ridge={model='ridge', protocols='new-video'}"])
    results = run_study(study)
    assert (results.get().protocol, results.get("ridge").protocol) == ("new-subject", "new-video")


def test_a_run_that_a_closed_pipe_cuts_short_does_not_report_success(folder):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-u", "-m", "actdecode", "run", "study.toml", "--no-report"]
    ended = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert ended.returncode == 141 and "Traceback" not in ended.stderr
