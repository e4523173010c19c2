"""The protocols: the only place where samples are split into training and test."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
from pydantic import Field

from actdecode.data import Array, InputError, Responses, listing, suggest
from actdecode.store.settings import Settings

Protocol = Literal["new-subject", "new-video", "new-action", "calibrated", "within-subject"]
PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)


class Folds(Settings):
    """How finely the protocols split the data."""

    subjects: int | None = Field(None, ge=2)
    """Leave subjects out in this many groups. By default, one at a time."""
    videos: int = Field(10, ge=2)
    """Without a `set` column, each action's k-th video is left out, in at most this many groups."""
    actions: int = Field(6, ge=2)
    """`new-action` deals the actions, in order of appearance, into at most this many groups."""


@dataclass(frozen=True, eq=False)
class Fold:
    """One split.

    Attributes
    ----------
    train, test, calibration : int
        Positions of samples. The calibration samples are the test subjects' own, to other videos.
    actions
        The candidates that a test sample is ranked among.
    videos
        ``new`` if most test videos are absent from the training, and else ``same``.
    """

    name: str
    train: Array
    test: Array
    calibration: Array
    actions: tuple[str, ...]
    videos: Literal["same", "new"]


Split = tuple[str, Array, Array, Array]
"""A fold's name, and masks of its training, test and calibration samples."""


def for_protocol(responses: Responses, protocol: str) -> Responses:
    """Return the responses as a protocol sees them: `new-action` uses every action, whatever its role."""
    if protocol not in PROTOCOLS:
        raise InputError(f"There is no protocol {protocol!r}. {suggest(protocol, PROTOCOLS)}")
    return (
        replace(responses, samples=responses.samples.assign(role=""))
        if protocol == "new-action"
        else responses
    )


def make_folds(responses: Responses, protocol: Protocol, settings: Folds) -> list[Fold]:
    """Return a protocol's folds for responses from `for_protocol`, or say why the data cannot support it."""
    subject, stimulus, action = (responses.label(name) for name in ("subject", "stimulus", "action"))
    scored = responses.label("role") != "calibration"
    if len(set(action[scored])) < 2:
        raise InputError(
            "Fewer than two actions have stimuli to score. Clear the role 'calibration' of some."
        )
    if protocol == "within-subject":
        splits = _within_subject(responses, settings)
    else:
        splits = _across_subjects(responses, protocol, settings)

    (videos, video), (names, code) = (np.unique(label, return_inverse=True) for label in (stimulus, action))
    # What must not be both learnt from and tested: a video, or a video as one subject saw it.
    seen = video if protocol == "new-video" else video + len(videos) * pd.factorize(subject)[0]
    folds = []
    for name, train, test, calibration in splits:
        candidates = np.unique(code[test if protocol == "new-action" else train & scored])
        test = test & scored & np.isin(code, candidates)
        if not test.any() or len(candidates) < 2:
            continue
        if (both := test & np.isin(seen, seen[train if protocol == "new-video" else calibration])).any():
            raise InputError(
                f"Under {protocol!r}, the stimuli {listing(pd.unique(stimulus[both]))} would be both learnt "
                "from and tested. Give each video a 'stimulus' name of its own, with one 'set' and one 'role'."
            )
        rows = np.flatnonzero(train), np.flatnonzero(test), np.flatnonzero(calibration)
        novel = np.isin(video[test], video[train]).mean() < 0.5
        folds.append(Fold(name, *rows, tuple(names[candidates].tolist()), "new" if novel else "same"))
    tested = {name for fold in folds for name in subject[fold.test]}
    if untested := [name for name in dict.fromkeys(subject[scored]) if name not in tested]:
        raise InputError(
            f"Under {protocol!r}, nothing of {listing(untested)} can be tested: {NEEDS[protocol]}"
        )
    return folds


NEEDS = {
    "new-subject": "each subject needs two or more actions that other subjects also saw.",
    "new-video": "it needs two or more videos of an action, in different sets if the stimuli have sets. With "
    "one video per action, use 'new-subject'.",
    "new-action": "it needs four or more actions.",
    "calibrated": "each subject needs videos to calibrate on and others to score. Give some stimuli the role "
    "'calibration'.",
    "within-subject": "each subject needs responses to an action in two runs, or to two videos of it. Fill in "
    "the 'run' column of the responses.",
}


def video_groups(responses: Responses, settings: Folds) -> Array:
    """Return each sample's `set`, or else the rank of its video among its action's, by name."""
    samples = responses.samples
    sets, scored = responses.label("set"), samples["role"] != "calibration"
    if (sets[scored] != "").any():
        if len(blank := samples["stimulus"][scored & (sets == "")].unique()):
            raise InputError(f"The stimuli {listing(blank)} have no 'set'. Give every stimulus one, or none.")
        return sets
    codes = pd.Series(pd.factorize(samples["stimulus"], sort=True)[0])
    rank = codes.groupby([samples["action"], scored]).rank(method="dense").to_numpy(int)
    return ((rank - 1) % settings.videos + 1).astype(str)


def action_groups(responses: Responses, settings: Folds) -> Array:
    """Return each sample's group of actions. A group has at least two, to rank against each other."""
    codes, actions = pd.factorize(responses.samples["action"])
    return (codes % max(1, min(settings.actions, len(actions) // 2)) + 1).astype(str)


def own_blocks(responses: Responses, settings: Folds) -> Array:
    """Return what `within-subject` leaves out: each sample's run, or its video group if there is one run."""
    runs = responses.samples.groupby("subject")["run"].transform("nunique").to_numpy() > 1
    if runs.all():
        return responses.label("run")
    return np.where(runs, responses.label("run"), np.char.add("set ", video_groups(responses, settings)))


def _across_subjects(responses: Responses, protocol: Protocol, settings: Folds) -> Iterator[Split]:
    subjects = responses.subjects
    if len(subjects) < 2:
        raise InputError(
            f"The protocol {protocol!r} tests a subject that the decoder has not met, but there is only one "
            f"subject, {subjects[0]!r}. Add more, or set evaluation.protocols = ['within-subject']."
        )
    if protocol != "calibrated":
        _ = responses.space  # pooling by anatomy needs one, and the error says who differs
    count = min(settings.subjects or len(subjects), len(subjects))
    everything = np.ones(len(responses), bool)
    roles = responses.label("role") == "calibration"
    if protocol == "new-subject":
        parts = {"": everything}
    elif protocol == "calibrated" and roles.any():
        parts = {"": ~roles}
    else:
        word, groups = ("actions", action_groups) if protocol == "new-action" else ("set", video_groups)
        labels = groups(responses, settings)
        parts = {
            f", {word} {label}": labels == label for label in np.unique(labels) if (labels != label).any()
        }
    for number in range(count):
        members = subjects[number::count]
        out = np.isin(responses.label("subject"), members)
        for suffix, part in parts.items():
            name = (members[0] if len(members) == 1 else f"subjects {number + 1}") + suffix
            train = ~out if protocol in ("new-subject", "calibrated") else ~out & ~part
            yield name, train, out & part, out & ~part & (protocol == "calibrated")


def _within_subject(responses: Responses, settings: Folds) -> Iterator[Split]:
    blocks, subjects = own_blocks(responses, settings), responses.label("subject")
    for subject in responses.subjects:
        own = subjects == subject
        for block in dict.fromkeys(blocks[own]):
            yield f"{subject}, {block}", own & (blocks != block), own & (blocks == block), own & False
