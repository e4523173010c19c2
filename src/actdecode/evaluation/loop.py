"""The one fold loop. Decoding, refits, controls and maps are all work that it runs on each fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self, TypeVar

from actdecode.data import Features, Responses
from actdecode.decode import Decoder
from actdecode.evaluation.answers import Job, Outcome
from actdecode.evaluation.design import Design, Siblings, under
from actdecode.evaluation.labels import features_of
from actdecode.evaluation.requirements import on_volumes, require_fit
from actdecode.evaluation.together import Keys, answer_ahead, answer_together
from actdecode.store.digest import digest
from actdecode.store.memory import GB
from actdecode.store.runner import Mode, Runner, Task

VERSION = 9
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
        One task's peak in bytes. Large tasks run one at a time, on all threads, unless each CPU of this machine
        can have one.
    """
    tasks = [Task(fold_key(key, folds), partial(work, folds)) for folds in design.siblings]
    together = memory <= 2 * GB or (
        runner is runner.here and runner.cpus <= min(len(tasks), runner.memory / memory)
    )
    return runner.run(title, tasks, mode if together else "serial", memory)


def fold_key(key: str | None, folds: Siblings) -> str | None:
    """Return the cache key of some work on some folds. It covers their rows, never their names."""
    return key and digest(key, [(f.train, f.test, f.calibration, f.actions, f.videos) for f in folds])


def content(responses: Responses) -> object:
    """Return all of some responses that a result can depend on, for a digest."""
    return responses.values, responses.samples.drop(columns="source"), responses.spaces, responses.series


@dataclass(frozen=True, eq=False)
class Experiment:
    """A decoder under a protocol, checked and ready to run.

    Attributes
    ----------
    memory
        One fold's peak, in bytes.
    later
        Experiments that will run after this one. Their folds that train as one of its own does are answered from
        the same fit, and wait in the cache.
    """

    job: Job
    design: Design
    runner: Runner
    memory: float
    later: Sequence["Experiment"] = ()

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
        decoder, responses = on_volumes(decoder, responses, design)
        features = decoder.usable(features)
        with under(design.name):
            require_fit(decoder, responses, design, features is not None)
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
        key = self._key(identity)
        return over_folds(self.design, work, key, self.runner, title, _mode(python_bound), self.memory)

    def outcomes(self, title: str = "Decoding") -> list[Outcome]:
        """Fit and test every fold."""
        job, batched = self.job, self.job.decoder.trains_together
        grouped = (
            answer_together(title, job, self._answer_keys(), self.runner, self.memory) if batched else None
        )
        if not grouped:
            alike = [other for other in self.later if self.key and other.key == self.key]
            ahead = {folds: key for other in alike for folds, key in other._answer_keys().items()}
            work = partial(answer_ahead, job, ahead, self.runner.cache)
            memory = max(experiment.memory for experiment in (self, *alike))
            grouped = over_folds(
                self.design, work, self._key("answer"), self.runner, title, _mode(batched), memory
            )
        return [outcome for outcomes in grouped for outcome in outcomes]

    def _key(self, identity: object) -> str | None:
        return self.key and digest(self.key, identity)

    def _answer_keys(self) -> Keys:
        return {folds: fold_key(self._key("answer"), folds) for folds in self.design.siblings}


def _mode(python_bound: bool) -> Mode:
    return "processes" if python_bound else "threads"
