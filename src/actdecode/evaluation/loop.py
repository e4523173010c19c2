"""The one fold loop. Decoding, refits, controls and maps are all work that it runs on each fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from actdecode.data import Features, InputError, Responses, listing
from actdecode.decode import Decoder
from actdecode.decode.preprocessing.alignment import FEWEST_VIDEOS, require_videos
from actdecode.decode.preprocessing.shared_film import require_shared_volumes, shared_stimuli
from actdecode.evaluation.answers import Job, Outcome, answer_siblings
from actdecode.evaluation.design import Design, Siblings, under
from actdecode.evaluation.labels import features_of
from actdecode.evaluation.together import answer_together
from actdecode.store.digest import digest
from actdecode.store.memory import GB
from actdecode.store.runner import Mode, Runner, Task

VERSION = 6
"""Raise this whenever a change alters what a decoder predicts, so that cached folds are not reused."""

T = TypeVar("T")


def over_folds(
    design: Design,
    work: Callable[[Siblings], T],
    key: str | None,
    runner: Runner,
    title: str,
    mode: Mode = "threads",
    memory: float = 0,
) -> list[T]:
    """Run some work on each group of folds that share their training, and return its results in order.

    Parameters
    ----------
    key
        A digest of all that the work depends on besides the folds. None if it is not to be cached.
    memory
        One task's peak in bytes. Large tasks run one at a time, on all threads.
    """
    tasks = [Task(fold_key(key, folds), partial(work, folds)) for folds in design.siblings]
    return runner.run(title, tasks, "serial" if memory > 2 * GB else mode, memory)


def fold_key(key: str | None, folds: Siblings) -> str | None:
    """Return the cache key of some work on some folds. It covers their rows, never their names."""
    return key and digest(key, [(f.train, f.test, f.calibration, f.actions, f.videos) for f in folds])


def content(responses: Responses) -> object:
    """Return all of some responses that a result can depend on, for a digest."""
    return responses.values, responses.samples.drop(columns="source"), responses.spaces, responses.series


@dataclass(frozen=True, eq=False)
class Experiment:
    """A decoder under a protocol, checked and ready to run. `memory` is one fold's peak."""

    job: Job
    design: Design
    runner: Runner
    memory: float

    @classmethod
    def of(
        cls,
        decoder: Any,
        responses: Responses,
        features: Features | None,
        design: Design,
        seed: int = 0,
        runner: Runner | None = None,
    ) -> Self:
        """Refuse a decoder that cannot run on a design's folds. `responses` are any voxels of its samples."""
        decoder, responses, runner = Decoder.of(decoder), design.labelling(responses), runner or Runner()
        decoder, responses = _on_volumes(decoder, responses, design)
        features = decoder.usable(features)
        with under(design.name):
            _check(decoder, responses, design, features is not None)
        if features is not None:
            features = features_of(responses, features)
            if features.readout and decoder.regresses and not design.folds[0].zero_shot:
                features.readout.select({action: action for action in design.actions})

        fold, voxels = (
            max(design.folds, key=lambda fold: len(fold.train)),
            max(map(len, responses.spaces.values())),
        )
        memory = decoder.memory(
            responses.samples.iloc[fold.train], voxels, len(fold.test), len(fold.calibration)
        )
        unread = 0 if responses.values.size else 4 * len(responses) * voxels
        fix = "Decode from a mask or a region, or average each subject's repeats of a video."
        runner.require(memory, unread, f"One fold of {design.name!r}", fix)
        return cls(Job(decoder, responses, features, seed, runner.device), design, runner, memory)

    @cached_property
    def key(self) -> str | None:
        """A digest of all that a fold's answers depend on besides its rows; None if nothing is cached."""
        job = self.job
        if self.runner.cache.folder is None:
            return None
        return digest(VERSION, job.decoder, content(job.responses), job.features, job.seed)

    def run(self, title: str, work: Callable[[Siblings], T], identity: object, python_bound: bool) -> list[T]:
        """Run some work `over_folds`, cached under the experiment's key and the work's `identity`.

        Work that is `python_bound` spends its time in many small steps, so it gets processes, not threads.
        """
        key, mode = self.key and digest(self.key, identity), "processes" if python_bound else "threads"
        return over_folds(self.design, work, key, self.runner, title, mode, self.memory)  # type: ignore[arg-type]

    def outcomes(self, title: str = "Decoding") -> list[Outcome]:
        """Fit and test every fold."""
        job, batched = self.job, self.job.decoder.trains_together
        grouped: Sequence[list[Outcome]] | None = None
        if batched:
            key = self.key and digest(self.key, "answer")
            keys = {folds: fold_key(key, folds) for folds in self.design.siblings}
            grouped = answer_together(title, job, keys, self.runner, self.memory)
        grouped = grouped or self.run(title, partial(answer_siblings, job), "answer", batched)
        return [outcome for outcomes in grouped for outcome in outcomes]


def _on_volumes(decoder: Decoder, responses: Responses, design: Design) -> tuple[Decoder, Responses]:
    """Align time series on their volumes if the protocol calibrates, and otherwise let the volumes go."""
    expected = "volumes" in responses.samples and not responses.values.size
    if not (design.meaning.calibrated and decoder.align != "none" and (responses.series or expected)):
        return decoder, replace(responses, series=())
    with under(design.name):
        for fold in design.folds:
            shared = shared_stimuli(responses.samples.iloc[fold.train])
            require_shared_volumes(responses.samples.iloc[fold.calibration], shared)
    return decoder.model_copy(update={"align": "shared"}), responses


def _check(decoder: Decoder, responses: Responses, design: Design, has_features: bool) -> None:
    """Refuse, from the labels and spaces alone, a decoder that cannot run on a design's folds."""
    calibrated = design.meaning.calibrated
    if design.meaning.zero_shot and not has_features:
        raise InputError(
            "none of the actions that it tests is trained on. If that is not intended, each action needs responses "
            "in two or more runs or separate stretches of time, since one block of it cannot be told from drift. "
            "If it is, it needs video features to reach them: name a backbone under [features], with the model "
            "'templates' or with target = 'features'."
        )
    if decoder.align == "shared" and not calibrated:
        raise InputError("align = 'shared' needs calibration videos, and this protocol has none.")
    by_anatomy = not calibrated or decoder.align == "none" or decoder.select
    subject, stimulus = responses.label("subject"), responses.label("stimulus")
    for folds in design.siblings:
        train = folds[0].train
        if by_anatomy and not responses.shares_space:
            people = dict.fromkeys(subject[np.r_[train, folds[0].test]].tolist())
            _ = Responses(responses.values, responses.samples, {n: responses.spaces[n] for n in people}).space
        elif not responses.shares_space:
            require_videos(responses.samples.iloc[train])
        decoder.check(responses.samples.iloc[train], has_features)
        for fold in folds if calibrated else ():
            shared = fold.calibration[np.isin(stimulus[fold.calibration], stimulus[train])]
            counts = pd.Series(stimulus[shared]).groupby(subject[shared]).nunique()
            if few := [name for name in np.unique(subject[fold.test]) if counts.get(name, 0) < FEWEST_VIDEOS]:
                raise InputError(
                    f"each subject needs {FEWEST_VIDEOS} or more calibration videos that other subjects also saw, "
                    f"but {listing(few)} has fewer. Give more stimuli the role 'calibration'."
                )
