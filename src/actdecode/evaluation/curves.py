"""Learning curves: accuracy against the number of training subjects, and of calibration videos.

Every point tests the same samples. Each curve ends at the experiment itself, whose folds a study has cached.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from actdecode.data import InputError, Predictions
from actdecode.decode.preprocessing.alignment import FEWEST_VIDEOS
from actdecode.evaluation.design import Design
from actdecode.evaluation.evaluating import gather
from actdecode.evaluation.folds import Fold, Split, make_folds
from actdecode.evaluation.loop import Experiment
from actdecode.evaluation.novelty import Novelty
from actdecode.evaluation.statistics import interval
from actdecode.store.digest import seeded

CurveName = Literal["subjects", "calibration"]
MOST_SIZES = 4
"""Besides none and all."""

Points = Iterator[tuple[int, Predictions]]
"""Sizes, each with the predictions made at that size."""


@dataclass(frozen=True)
class Curve:
    """One kind of learning curve.

    Attributes
    ----------
    preset
        The protocol that it runs under if none of a study's `suits` it.
    sizes
        Returns the sizes below an experiment's own at which its decoder can run, and then its own.
    points
        Runs an experiment at those smaller sizes.
    sharing
        Returns the experiments behind those points that train as the experiment itself does.
    """

    preset: str
    suits: Callable[[Design], bool]
    sizes: Callable[[Experiment], list[int]]
    points: Callable[[Experiment, list[int]], Points]
    sharing: Callable[[Experiment], list[Experiment]] = lambda experiment: []

    def run(self, experiment: Experiment) -> pd.DataFrame:
        """Return each ``size``'s ``top1``, its interval and ``chance``, and the ``training`` samples in a fold."""
        *smaller, largest = self.sizes(experiment)
        points = [*self.points(experiment, smaller), (largest, gather(experiment, experiment.outcomes()))]
        rows = []
        for size, found in points:
            top1, chance = interval(found), found.scores()["chance"].mean()
            rows.append((size, top1.mean, top1.low, top1.high, chance, found.tags.training))
        return pd.DataFrame(rows, columns=["size", "top1", "low", "high", "chance", "training"])


def _spaced(fewest: int, most: int) -> list[int]:
    """Return a few sizes from `fewest` to well below `most`, each at least twice the one before.

    >>> _spaced(1, 12), _spaced(1, 3), _spaced(4, 60), _spaced(1, 200)
    ([1, 2, 4, 8], [1, 2], [4, 8, 16, 32], [1, 4, 16, 64])
    """
    factor = max(2, int(np.ceil((0.8 * most / fewest) ** (1 / MOST_SIZES))))
    return [size for size in (fewest * factor**step for step in range(MOST_SIZES)) if size <= 0.8 * most]


def _tests_new_subjects(design: Design) -> bool:
    return Novelty.of(design.responses, design.folds).subjects and not design.meaning.zero_shot


def _can_run(experiment: Experiment, design: Callable[[], Design]) -> bool:
    """Say whether an experiment's decoder accepts a smaller design. Mixup, for one, needs two subjects."""
    job = experiment.job
    try:
        Experiment.of(job.decoder, job.responses, job.features, design(), job.seed, experiment.runner)
    except InputError:
        return False
    return True


def _subject_sizes(experiment: Experiment) -> list[int]:
    design, subject = experiment.design, experiment.design.responses.label("subject")
    counts = [len(set(subject[fold.train])) for fold in design.folds]
    fewer = partial(_fewer_subjects, design, experiment.job.seed)
    sizes = [size for size in _spaced(1, min(counts)) if _can_run(experiment, partial(fewer, size))]
    if not sizes:
        raise InputError(
            f"'subjects' needs a decoder that can be trained on fewer subjects than the {min(counts)} of "
            f"{design.name!r}. Add subjects, or remove the curve."
        )
    return [*sizes, round(np.mean(counts))]


def _subject_points(experiment: Experiment, sizes: list[int]) -> Points:
    for size in sizes:
        fewer = replace(experiment, design=_fewer_subjects(experiment.design, experiment.job.seed, size))
        yield size, gather(fewer, fewer.outcomes(f"Training on {size} of the subjects"))


def _fewer_subjects(design: Design, seed: int, size: int) -> Design:
    """Train each fold on only some of its subjects.

    The subjects stand in a ring, in random order. Each stretch of it is tested on a fit to those who come next. So the
    folds of a stretch share that fit, and everyone takes a turn at training.
    """
    responses, subject = design.responses, design.responses.label("subject")
    tested = [tuple(dict.fromkeys(subject[fold.test].tolist())) for fold in design.folds]
    untested = np.setdiff1d(subject, subject[design.tested]).tolist()
    groups = [*dict.fromkeys(tested), *zip(untested)]
    order = seeded("curve", seed).permutation(len(groups))
    ring = list(dict.fromkeys(name for number in order for name in groups[number]))
    stretch = max(1, min(size, len(ring) - size))

    splits = []
    for fold, names in zip(design.folds, tested, strict=True):
        start = (max(map(ring.index, names)) // stretch + 1) * stretch
        allowed = set(subject[fold.train])
        chosen = [name for name in ring[start:] + ring[:start] if name in allowed][:size]
        train = fold.train[np.isin(subject[fold.train], chosen)]
        splits.append(Split(fold.name, train, fold.test, fold.calibration, fold.held_out, independent=True))
    splits.sort(key=lambda split: split.train.tobytes())
    return replace(design, folds=make_folds(responses, splits, design.timeline))


def _calibration_videos(design: Design, fold: Fold, seed: int) -> pd.Series:
    """Rank each calibration sample's video among its subject's, at random. One that the training lacks has no rank."""
    samples = design.responses.samples
    own = samples.iloc[fold.calibration]
    own = own[own["stimulus"].isin(samples["stimulus"].iloc[fold.train])]
    ranks = pd.Series(np.nan, fold.calibration)
    for subject, videos in own.groupby("subject")["stimulus"]:
        number, names = pd.factorize(videos, sort=True)
        ranks[videos.index] = seeded("curve", seed, subject).permutation(len(names))[number]
    return ranks


def _fewer_videos(design: Design, seed: int, size: int) -> Design:
    """Calibrate each fold's subjects on only their first videos, in the order of `_calibration_videos`."""
    kept = [fold.calibration[_calibration_videos(design, fold, seed) < size] for fold in design.folds]
    return replace(
        design, folds=[replace(fold, calibration=rows) for fold, rows in zip(design.folds, kept, strict=True)]
    )


def _calibration_sizes(experiment: Experiment) -> list[int]:
    design, job = experiment.design, experiment.job
    subject = design.responses.label("subject")
    counts = pd.concat(
        _calibration_videos(design, fold, job.seed).groupby(subject[fold.calibration]).nunique()
        for fold in design.folds
    )
    fewer = partial(_fewer_videos, design, job.seed)
    sizes = [
        size
        for size in (0, *_spaced(FEWEST_VIDEOS, counts.min()))
        if _can_run(experiment, partial(fewer, size))
    ]
    if not sizes:
        raise InputError(
            f"'calibration' needs more than the {counts.min()} calibration videos of {design.name!r}. "
            "Add some, or remove the curve."
        )
    return [*sizes, round(counts.mean())]


def _calibration_points(experiment: Experiment, sizes: list[int]) -> Points:
    """Calibrate on ever more of the same videos. The training set never changes, so one fit serves every size."""
    outcomes = _every_size(experiment, sizes).outcomes("Calibrating on fewer videos")
    for number, size in enumerate(sizes):
        yield size, gather(experiment, outcomes[number :: len(sizes)])


def _every_size(experiment: Experiment, sizes: list[int]) -> Experiment:
    designs = [_fewer_videos(experiment.design, experiment.job.seed, size) for size in sizes]
    folds = [fold for alike in zip(*(design.folds for design in designs), strict=True) for fold in alike]
    return replace(experiment, design=replace(experiment.design, folds=folds))


CURVES: dict[CurveName, Curve] = {
    "subjects": Curve("new-subject", _tests_new_subjects, _subject_sizes, _subject_points),
    "calibration": Curve(
        "calibrated",
        lambda design: design.meaning.calibrated and not design.meaning.zero_shot,
        _calibration_sizes,
        _calibration_points,
        lambda experiment: [_every_size(experiment, _calibration_sizes(experiment)[:-1])],
    ),
}
