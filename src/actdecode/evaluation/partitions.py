"""How the values of a held-out column become the parts that folds leave out in turn."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import Field

from actdecode.data import Array, InputError, Responses, listing
from actdecode.evaluation.timeline import GAP, Timeline, codes, varies_within
from actdecode.store.settings import Settings

RUNS_NEEDED = (
    "Give the responses a 'run' column with two or more runs, or an 'onset' column in seconds. If groups of "
    "stimuli were measured independently, name them in a 'set' column."
)
STRETCH = f"stretch of time (with a gap of {GAP:g} s on either side)"


class Folds(Settings):
    """How finely the protocols split the data."""

    subjects: int | None = Field(None, ge=2)
    """Leave subjects out in this many groups. By default, one at a time."""
    videos: int = Field(10, ge=2)
    """Where nothing else groups the videos, each action's k-th video is left out, in at most this many groups."""
    actions: int = Field(6, ge=2)
    """`new-action` deals the actions, in order of appearance, into at most this many groups of three or more."""


@dataclass(frozen=True, eq=False)
class Partition:
    """Samples in named parts.

    Attributes
    ----------
    parts : (samples,) str
        The name of each sample's part.
    noun
        What one part is, for the methods.
    independent
        Whether the user drew the parts, and so vouches that they share no noise.
    """

    parts: Array
    noun: str
    independent: bool = False


def partition(column: str, responses: Responses, settings: Folds) -> Partition:
    """Return the parts that holding out a column leaves out."""
    special = {"subject": subjects, "set": new_videos, "stimulus": videos, "action": actions, "run": runs}
    if column in special:
        return special[column](responses, settings)
    values = responses.label(column)
    if len(blank := responses.label("source")[values == ""]):
        raise InputError(
            f"{len(blank):,} responses have no {column!r}, such as one in {blank[0] or 'the array'}."
        )
    return Partition(np.char.add(f"{column} ", values), column, independent=True)


def subjects(responses: Responses, settings: Folds) -> Partition:
    """One subject at a time, or groups of them."""
    code, names = pd.factorize(responses.samples["subject"])
    if len(names) < 2:
        raise InputError(
            f"it tests a subject that the decoder has not met, but there is only one subject, {names[0]!r}. "
            "Add more, or set evaluation.protocols = ['within-subject']."
        )
    count = min(settings.subjects or len(names), len(names))
    groups = [names[n] if len(names[n::count]) == 1 else f"subjects {n + 1}" for n in range(count)]
    return Partition(
        np.array(groups)[code % count], "subject" if count == len(names) else "group of subjects"
    )


def new_videos(responses: Responses, settings: Folds) -> Partition:
    """`sets`, provided that they share no video."""
    found, stimulus = sets(responses, settings), responses.label("stimulus")
    if len(both := pd.unique(stimulus[varies_within(stimulus, found.parts)])):
        raise InputError(
            f"the stimuli {listing(both)} are in two sets, so they would be both learnt from and tested. Give "
            "each video a 'stimulus' name of its own, with one 'set'."
        )
    if len(set(found.parts)) < 2:
        raise InputError(
            "it needs two or more videos of an action, in different sets if the stimuli have sets. With one "
            "video per action, use 'new-subject'."
        )
    return found


def sets(responses: Responses, settings: Folds) -> Partition:
    """The user's sets if there are any, and else `videos`."""
    names, scored = responses.label("set"), responses.label("role") != "calibration"
    if (names[scored] == "").all():
        return videos(responses, settings)
    if len(blank := pd.unique(responses.label("stimulus")[scored & (names == "")])):
        raise InputError(f"the stimuli {listing(blank)} have no 'set'. Give every stimulus one, or none.")
    return Partition(np.char.add("set ", names), "set of videos", independent=True)


def videos(responses: Responses, settings: Folds) -> Partition:
    """Whole runs, where everyone saw a video in the same one; or a film's stretches; or each action's k-th video."""
    time = Timeline.of(responses)
    in_other_runs = varies_within(time.action, time.run).mean()
    if not varies_within(time.stimulus, time.run).any() and in_other_runs > (0.5 if time.continuous else 0.9):
        return Partition(np.char.add("run ", time.run), "run")
    if time.film:
        stretch = pd.Series(time.stretches(codes(time.run))).groupby(time.stimulus).transform("first")
        if varies_within(time.action, stretch.to_numpy()).mean() > 0.5:
            return Partition(np.char.add("stretch ", stretch.to_numpy(str)), STRETCH)
    samples = responses.samples
    by_name = pd.Series(pd.factorize(samples["stimulus"], sort=True)[0])
    rank = by_name.groupby([samples["action"], samples["role"]]).rank(method="dense").to_numpy(int)
    group = (rank - 1) % settings.videos + 1
    return Partition(np.char.add("set ", group.astype(str)), "group of videos")


def actions(responses: Responses, settings: Folds) -> Partition:
    """Groups of actions, which are ranked against each other. Pairs could be relabelled in too few ways to test."""
    code, names = pd.factorize(responses.samples["action"])
    if several := [name for name in names if ";" in name]:
        raise InputError(
            f"actions cannot be held out where a stimulus has several, as in {listing(several, 2)}."
        )
    if len(names) < 4:
        raise InputError("it needs four or more actions.")
    count = min(settings.actions, max(2, len(names) // 3))
    return Partition(np.char.add("actions ", (code % count + 1).astype(str)), "group of actions")


def runs(responses: Responses, settings: Folds) -> Partition:
    """Whole runs. If there is only one: the user's sets, or else stretches of time."""
    time, names = Timeline.of(responses), responses.label("run")
    for run in (names, time.run):
        if len(set(run)) > 1:
            return Partition(np.char.add("run ", run), "run")
    if (responses.label("set") != "").any():
        return sets(responses, settings)
    if not time.timed.all():
        raise InputError(
            f"the responses of {listing(responses.subjects)} come from one run, or from runs that are not known. "
            f"Neighbours in time share their noise, so they cannot be split safely. {RUNS_NEEDED}"
        )
    return Partition(np.char.add("stretch ", time.stretches(time.scan).astype(str)), STRETCH)
