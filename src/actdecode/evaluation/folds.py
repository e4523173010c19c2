"""From a protocol's splits to folds that are safe to run, whichever protocol drew them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Responses, listing
from actdecode.data.metrics import membership
from actdecode.data.names import split_actions
from actdecode.decode.fitted import Videos
from actdecode.evaluation.partitions import RUNS_NEEDED
from actdecode.evaluation.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Split:
    """One split, as a protocol draws it.

    Attributes
    ----------
    name
        For the tables.
    train, test, calibration : (samples,) bool, or positions
        The calibration samples are the test subjects' own. They fit a trained decoder to each of them.
    held_out
        What is left out, as nouns for the methods, such as ``("subject", "run")``.
    independent
        Whether the user vouches that the two sides share no noise. Otherwise, neighbours in time are kept apart.
    """

    name: str
    train: Array
    test: Array
    calibration: Array | None = None
    held_out: tuple[str, ...] = ()
    independent: bool = False


@dataclass(frozen=True, eq=False)
class Fold:
    """One split, checked and ready to run.

    Attributes
    ----------
    train, test, calibration : int
        Positions of samples.
    actions
        The candidates that a test sample is ranked among.
    videos
        ``new`` if most test videos are absent from the training, and else ``same``.
    zero_shot
        Whether the candidates are absent from the training.
    """

    name: str
    train: Array
    test: Array
    calibration: Array
    actions: tuple[str, ...]
    videos: Videos
    zero_shot: bool
    held_out: tuple[str, ...]


def make_folds(responses: Responses, splits: Iterable[Split], time: Timeline) -> list[Fold]:
    """Keep neighbours in time apart, settle each split's candidates, and leave out what cannot be scored."""
    label, labels = pd.factorize(responses.samples["action"])
    actions = np.unique([action for cell in labels for action in split_actions(cell)])
    shown = membership(labels, actions.tolist())
    scored, subject = responses.label("role") != "calibration", responses.label("subject")
    if shown[label[scored]].any(axis=0).sum() < 2:
        raise InputError(
            "fewer than two actions have stimuli to score. Clear the role 'calibration' of some."
        )

    def among(rows: Array) -> Array:
        return shown[np.unique(label[rows])].any(axis=0)

    folds, wanted, everything = [], set(), np.arange(len(responses))
    for split in splits:
        train, test = everything[split.train], everything[split.test]
        calibration = everything[:0] if split.calibration is None else everything[split.calibration]
        test = test[scored[test]]
        if np.isin(test, np.r_[train, calibration]).any():
            raise InputError(f"the fold {split.name!r} would test responses that it also learns from.")
        wanted.update(subject[test].tolist())
        if not split.independent:
            train, calibration = (_apart(rows, test, train, time, subject) for rows in (train, calibration))
        zero_shot = not (among(test) & among(train)).any()
        candidates = among(test if zero_shot else train[scored[train]])
        test = test[(shown @ candidates)[label[test]]]
        if len(test) and candidates.sum() >= 2 and among(train).sum() >= 2:
            repeated = np.isin(time.stimulus[test], time.stimulus[train]).mean() >= 0.5
            videos: Videos = "same" if repeated else "new"
            names = tuple(actions[candidates].tolist())
            folds.append(Fold(split.name, train, test, calibration, names, videos, zero_shot, split.held_out))

    # A stray fold whose actions the training happens to lack is no test of new actions.
    if not all(fold.zero_shot for fold in folds):
        folds = [fold for fold in folds if not fold.zero_shot]
    tested = {name for fold in folds for name in subject[fold.test].tolist()}
    if (untested := sorted(wanted - tested)) or not folds:
        raise InputError(
            f"nothing of {listing(untested or responses.subjects)} can be tested. Each fold needs two or more "
            "actions to learn, and test responses to the same actions. Those must come from another subject or "
            "run, or from another time in the run: an action that fills one block cannot be told from drift."
        )
    return folds


def _apart(rows: Array, test: Array, train: Array, time: Timeline, subject: Array) -> Array:
    """Return the rows that may be learnt from: those that are no test sample's neighbours in time."""
    beside = rows[np.isin(time.scan[rows], time.scan[test])]
    unknown = beside[~time.timed[beside] & np.isin(time.action[beside], time.action[test])]
    if len(unknown):
        raise InputError(
            f"responses of {listing(pd.unique(subject[unknown]))} from one run would be both learnt from and "
            f"tested, and neighbours in time share their noise. {RUNS_NEEDED}"
        )
    # In a film, the moments beside a new one evoke much the same response in everybody.
    new_videos = not np.isin(time.stimulus[test], time.stimulus[train]).any()
    film = time.film and new_videos and np.isin(time.action[test], time.action[train]).any()
    if not (len(beside) or film):
        return rows
    near = time.near(test)
    if film:
        near = np.isin(time.stimulus, time.stimulus[near])
    return rows[~near[rows]]
