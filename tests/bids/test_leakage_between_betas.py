"""Voxels that tell videos apart but know nothing of actions must leave `new-video` at chance."""

import numpy as np
import pytest

from actdecode import Decoder, evaluate, run_study
from actdecode.datasets.scanner import boxcar_response
from actdecode.fmri.bids import leakage

ACTIONS, VOXELS = 16, (6, 6, 6)


@pytest.fixture
def shown(folder):
    """Write three subjects' runs of videos that follow each other every 2 s, in pairs by action or at random."""

    def write(paired, named=True):
        rng, videos = np.random.default_rng(0), 2 * ACTIONS
        patterns, onsets = rng.normal(size=(videos, np.prod(VOXELS))), 10 + 2 * np.arange(videos)
        folder.write("bold.json", {"RepetitionTime": 1})
        for stem in [f"sub-{subject}_task-a_run-{run}" for subject in "123" for run in "12"]:
            pairs = 2 * rng.permutation(ACTIONS)[:, None] + rng.permuted([[0, 1]] * ACTIONS, axis=1)
            order = pairs.ravel() if paired else rng.permutation(videos)
            lines = [
                f"{t}\t5\tv{n}\t{f'a{n // 2}' if named else 'video'}"
                for t, n in zip(onsets, order, strict=True)
            ]
            series = boxcar_response(np.arange(110)[:, None] - onsets) @ patterns[order]
            series += 1000 + 0.2 * rng.normal(size=series.shape)
            events = "\n".join(["onset\tduration\tstim_file\ttrial_type", *lines])
            folder.run(stem, events, series.T.reshape(*VOXELS, -1))
        return folder

    return write


def new_video(responses):
    return evaluate(Decoder(), responses, protocol="new-video").scores()["top1"].mean()


def test_damping_is_eased_where_it_would_pass_for_decoding(shown, monkeypatch):
    folder = shown(paired=True)
    guarded = folder.read(template="MNI")
    assert folder.says(guarded, "max_inflation was raised") and new_video(guarded) < 2.5 / ACTIONS
    monkeypatch.setattr(leakage, "HARMLESS", np.inf)
    assert new_video(folder.read(template="MNI")) > 5 / ACTIONS


def test_a_random_order_keeps_its_damping(shown):
    folder = shown(paired=False)
    responses = folder.read(template="MNI")
    assert folder.says(responses, "are damped") and not folder.says(responses, "new-video")


@pytest.mark.parametrize(("paired", "verdict"), [(True, "confounded"), (False, "not above chance")])
def test_trials_fitted_by_themselves_are_confounded_if_an_action_s_videos_are_adjacent(
    shown, paired, verdict
):
    responses = shown(paired=paired).read(betas="trial", template="MNI")
    assert evaluate(Decoder(model="ridge"), responses, protocol="new-video").significance.verdict == verdict


def test_the_actions_may_come_from_the_stimulus_table(shown):
    folder = shown(paired=True, named=False)
    folder.write(
        "stimuli.csv", "\n".join(["stimulus,action", *(f"V{n},a{n // 2}" for n in range(2 * ACTIONS))])
    )
    study = folder.write(
        "study.toml",
        'responses = { bids = ".", template = "MNI" }\nstimuli.table = "stimuli.csv"\nevaluation.permutations = 0',
    )
    assert any("max_inflation was raised" in note for note in run_study(study).record.notes)
