"""Which of a test subject's own samples may calibrate the decoder, where the user has not named them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from actdecode.data import InputError, Responses, listing
from actdecode.decode.preprocessing.alignment import FEWEST_VIDEOS
from actdecode.evaluation.folds import Split
from actdecode.evaluation.partitions import Folds, Partition, runs, sets
from actdecode.evaluation.timeline import Timeline


def calibrated(labels: Responses, split: Split, settings: Folds) -> Iterator[Split]:
    """Yield splits in which the test and the calibration share no sample, and no run if that matters.

    `split` has masks, and its `calibration` is all that could be used. If that includes test samples, the
    calibration is the stimuli of that role, or else each time the other sets of videos.
    """
    assert split.calibration is not None
    own, role = split.calibration, labels.label("role") == "calibration"
    if not (own & split.test).any():
        yield from _across_runs(labels, split, settings)
    elif role.any():
        stimulus, group = labels.label("stimulus"), labels.label("set")
        test, own = split.test & ~role, own & role
        if len(both := np.intersect1d(stimulus[test], stimulus[own])):
            raise InputError(
                f"the stimuli {listing(both)} would be both learnt from and tested. Give each video a "
                "'stimulus' name of its own, with one 'role'."
            )
        in_other_sets = not np.isin(group[test], group[own]).any()
        by_role = replace(split, test=test, calibration=own, independent=in_other_sets)
        yield from _across_runs(labels, by_role, settings)
    elif videos := _sets_to_rotate(labels, settings):
        for name in pd.unique(videos.parts):
            inside = videos.parts == name
            title, vouched = f"{split.name}, {name}", videos.independent
            by_set = Split(title, split.train, split.test & inside, own & ~inside, split.held_out, vouched)
            yield from _across_runs(labels, by_set, settings)
    else:
        yield from _across_runs(labels, split, settings)


def _sets_to_rotate(labels: Responses, settings: Folds) -> Partition | None:
    """Return sets of videos, if there are several and other runs or times would not bring other videos anyway."""
    videos = sets(labels, settings)
    repeated = labels.samples.duplicated(["subject", "stimulus"]).any()
    return videos if len(set(videos.parts)) > 1 and (videos.independent or repeated) else None


def _across_runs(labels: Responses, split: Split, settings: Folds) -> Iterator[Split]:
    """Test each run after calibrating on the others, if one run would give an action's samples to both sides."""
    assert split.calibration is not None
    scan, action, subject = labels.scans, labels.label("action"), labels.label("subject")
    beside = split.calibration & np.isin(scan, scan[split.test])
    if split.independent or not np.isin(action[beside], action[split.test]).any():
        yield split
        return
    time = Timeline.of(labels)
    for person in pd.unique(subject[split.test]):
        rows = np.flatnonzero(subject == person)
        try:
            blocks = runs(labels[rows], settings)
        except InputError as error:
            raise InputError(
                f"{error} Or give some other actions' stimuli the role 'calibration'."
            ) from error
        for name in pd.unique(blocks.parts):
            inside, outside = rows[blocks.parts == name], rows[blocks.parts != name]
            test, calibration = inside[split.test[inside]], outside[split.calibration[outside]]
            # A short run has no videos to spare for a gap. In a random order, neighbours tell nothing of the label.
            spared = set(time.stimulus[calibration[~time.near(test)[calibration]]].tolist())
            no_gap = (
                len(spared) < FEWEST_VIDEOS and time.timed.all() and not (time.blocked or time.continuous)
            )
            title = f"{split.name}, {name}"
            yield Split(
                title, split.train, test, calibration, split.held_out, blocks.independent or bool(no_gap)
            )
