"""Whole data sets: the real runs of Haxby et al., and a simulated fMRIPrep folder."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from actdecode.data import InputError
from actdecode.datasets.scanner import simulate_fmriprep
from actdecode.fmri.bids import Bids, betas
from actdecode.store.cache import Cache
from actdecode.store.runner import Runner

STIMULI = pd.DataFrame(
    [(f"set{group}/{action}.mp4", f"action{action}", group) for group in (1, 2) for action in range(10)],
    columns=["stimulus", "action", "set"],
)


def accuracy(responses, folds):
    decoder = make_pipeline(StandardScaler(), RidgeClassifier(100))
    actions, groups = responses.label("action"), responses.label(folds)
    return cross_val_score(decoder, responses.values, actions, groups=groups, cv=LeaveOneGroupOut()).mean()


def test_haxby_decodes_with_the_offset(haxby):
    responses = Bids(bids=haxby, onset_offset=-5).read(Runner())
    assert accuracy(responses, "run") >= 0.76
    assert not any("events predict" in note for note in responses.notes)


def test_haxby_responds_earlier_than_its_events(haxby):
    (note,) = [note for note in Bids(bids=haxby).read(Runner()).notes if "events predict" in note]
    assert "earlier" in note
    assert -8 <= float(note.split("onset_offset = ")[1].split()[0]) <= -4


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("simulated")
    truth = simulate_fmriprep(root / "bids", STIMULI, subjects=2, signal=2, shape=(8, 8, 8))
    return root / "bids", truth, Runner(Cache(root / "cache"))


@pytest.mark.parametrize(
    ("kind", "runs", "least"), [("run", 8, 0.75), ("half", 2, 0.85), ("video", 1, 0.9), ("trial", 8, 0.7)]
)
def test_each_kind_of_beta_is_planned_and_recovers_the_truth(study, kind, runs, least):
    root, truth, runner = study
    source = Bids(bids=root, betas=kind, smoothing=0, scaling="none")
    plan, responses = source.plan(), source.read(runner)
    assert plan.values.shape == (len(responses), 0) and plan.shares_space
    pd.testing.assert_frame_equal(plan.samples, responses.samples)
    assert responses.samples["run"].nunique() == runs
    planted = truth.betas.samples.reset_index().merge(responses.samples, "right", ["subject", "stimulus"])
    assert (planted["action_x"] == planted["action_y"]).all()
    assert np.corrcoef(responses.values.ravel(), truth.betas.values[planted["index"]].ravel())[0, 1] > least
    assert not any("events predict" in note or "lack" in note or "share" in note for note in responses.notes)


def test_the_planted_voxels_are_the_reliable_ones(study):
    root, truth, runner = study
    halves = Bids(bids=root, betas="half", smoothing=0, scaling="none").read(runner)
    table = pd.DataFrame(
        halves.values, pd.MultiIndex.from_frame(halves.samples[["run", "subject", "stimulus"]])
    )
    reliable = table.loc["odd"].corrwith(table.loc["even"]).to_numpy() > 0.45
    assert np.mean(reliable == np.isin(halves.space.index, truth.planted.index)) > 0.95


def test_defaults_decode_a_new_subject_and_noise_does_not(study, tmp_path):
    root, _, runner = study
    assert accuracy(Bids(bids=root).read(runner), "subject") > 0.7
    simulate_fmriprep(tmp_path, STIMULI, subjects=2, signal=0, shape=(6, 6, 6))
    noise = Bids(bids=tmp_path).read(runner)
    assert accuracy(noise, "subject") < 0.18
    assert not any("events predict" in note for note in noise.notes)


def test_late_responses_are_reported_with_the_offset_that_cures_them(tmp_path):
    simulate_fmriprep(tmp_path, STIMULI, subjects=1, runs=4, shape=(8, 8, 8), lag=6)
    notes = " ".join(Bids(bids=tmp_path, onset_offset=1).read(Runner()).notes)
    assert "s later" in notes
    assert float(notes.split("onset_offset = ")[1].split()[0]) == pytest.approx(6, abs=0.5)


def test_grey_matter_is_part_of_the_brain_with_the_same_betas(study):
    root, _, runner = study
    brain, grey = (Bids(bids=root, mask=mask, entities={"run": 1}).read(runner) for mask in ("brain", "grey"))
    assert 0.5 * len(brain.space) < len(grey.space) < len(brain.space)
    np.testing.assert_allclose(grey.values, brain.values[:, brain.space.locate(grey.space)], atol=0.1)


def test_the_cache_follows_content_not_names(folder, tmp_path, monkeypatch):
    folder.run(), folder.run("sub-1_task-a_run-2")
    fitted, fit_run, runner = [], betas.fit_run, Runner(Cache(tmp_path / "cache"), workers=1)
    monkeypatch.setattr(betas, "fit_run", lambda run, *rest: fitted.append(run.label) or fit_run(run, *rest))

    def refits(**settings):
        fitted.clear()
        folder.source(**settings).read(runner)
        return fitted

    assert refits() == ["run-1", "run-2"]
    assert refits(betas="video", bids=shutil.copytree(folder.root, tmp_path / "moved")) == []
    folder.run("sub-1_task-a_run-2")
    assert refits() == ["run-2"]
    folder.write("sub-1_task-a_run-1_events.tsv", folder.EVENTS.replace("24", "25"))
    assert refits() == ["run-1"]
    folder.confounds("sub-1_task-a_run-2")
    assert refits() == ["run-2"]
    assert refits(onset_offset=1) == refits(smoothing=2) == refits(ar_order=1) == ["run-1", "run-2"]


def test_tasks_survive_pickling(folder):
    class Remote(Runner):
        def run(self, title, tasks, **options):
            return super().run(title, pickle.loads(pickle.dumps(tasks)), **options)

    folder.preprocessed()
    assert folder.is_right(folder.source().read(Remote()))


def test_a_rerun_imports_nothing_heavy(study):
    root, _, runner = study
    Bids(bids=root).read(runner)
    code = """
import sys, pathlib
from actdecode.fmri.bids import Bids
from actdecode.store.runner import Cache, Runner
source = Bids(bids=sys.argv[1])
source.plan(), source.read(Runner(Cache(pathlib.Path(sys.argv[2]))))
assert not {"nilearn", "sklearn", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, root, runner.cache.folder], check=True)


def test_the_simulation_copies_videos_and_overwrites_nothing(tmp_path):
    (video := tmp_path / "clip.mp4").write_bytes(b"video")
    simulate_fmriprep(tmp_path / "bids", STIMULI.assign(file=video), subjects=1, runs=2, shape=(4, 4, 4))
    files = Bids(bids=tmp_path / "bids").stimulus_files()
    assert set(files) == set(STIMULI["stimulus"]) and files["set2/3.mp4"].read_bytes() == b"video"
    with pytest.raises(InputError, match="not empty"):
        simulate_fmriprep(tmp_path / "bids", STIMULI)
