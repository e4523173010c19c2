"""BIDS runs as time series."""

import numpy as np
import pandas as pd
import pytest


def test_events_are_averaged_after_the_confounds_are_removed(folder):
    spike = np.eye(40)[15]
    series = folder.series() + 400 * spike
    series[:, 36:] = np.nan
    folder.preprocessed(values=series, dvars=spike)
    responses = folder.read(betas="mean", confounds="dvars", scaling="zscore")
    assert (
        responses.values[:, :3].argmax(axis=1).tolist() == [0, 1, 2]
        and responses.values.diagonal().min() > 1.5
    )
    assert responses.samples[["onset", "volumes"]].to_numpy().tolist() == [[4, "3"], [24, "3"], [44, "3"]]
    assert folder.read(betas="mean", confounds=[], scaling="zscore").values[1, 5] > 1 > responses.values[1, 5]


def test_windows_need_no_events(folder):
    for subject in "12":
        folder.image(f"sub-{subject}_task-film_bold.nii.gz")
    plan, responses = folder.plan(window=10, template="MNI"), folder.read(window=10, template="MNI")
    pd.testing.assert_frame_equal(plan.samples, responses.samples)
    assert len(responses) == 14 and responses.samples["action"].nunique() == 7 and responses.shares_space
    with pytest.raises(ValueError, match="onset_offset"):
        folder.plan(lag=3)


def test_windows_keep_their_trial_type_for_decoding(folder):
    folder.run()
    plan = folder.plan(window=8)
    assert plan.samples["action"].is_unique
    assert plan.samples.set_index("onset")["trial_type"][[16, 24]].tolist() == ["", "sit"]
