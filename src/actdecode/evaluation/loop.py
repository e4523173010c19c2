"""The one fold loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import Self

import numpy as np

from actdecode.data import Arrays, Features, InputError, Predictions, Responses, listing
from actdecode.decode import Decoder
from actdecode.decode.preprocessing.alignment import FEWEST_VIDEOS
from actdecode.evaluation.answers import Job, Siblings, answer_siblings
from actdecode.evaluation.protocols import Fold, Folds, Protocol, for_protocol, make_folds
from actdecode.evaluation.together import answer_together
from actdecode.store.digest import digest
from actdecode.store.memory import GB
from actdecode.store.runner import Mode, Runner, Task

VERSION = 4
"""Raise this whenever a change alters what a decoder predicts, so that cached folds are not reused."""

SAMPLE_COLUMNS = ("pairwise", "identify", "videos", "top1_strict", "top5_strict", "shuffle_p")


@dataclass(frozen=True, eq=False)
class Experiment:
    """A decoder under a protocol, checked and split, and ready to run. `memory` is one fold's peak."""

    job: Job
    protocol: Protocol
    settings: Folds
    folds: list[Fold]
    runner: Runner
    memory: float

    @classmethod
    def of(
        cls,
        decoder: Decoder,
        responses: Responses,
        features: Features | None,
        protocol: Protocol,
        folds: Folds | None = None,
        seed: int = 0,
        runner: Runner | None = None,
    ) -> Self:
        """Make the folds, and refuse what the data or the decoder cannot support."""
        settings, runner = folds or Folds(), runner or Runner()
        responses.require_labels()
        decoder = Decoder.of(decoder)
        responses, features = for_protocol(responses, protocol), decoder.usable(features)
        split = make_folds(responses, protocol, settings)
        check(decoder, responses, protocol, split, features is not None)
        if features is not None:
            features = features.take(np.unique(responses.label("stimulus")))
            if features.readout and decoder.regresses and protocol != "new-action":
                features.readout.select({action: action for fold in split for action in fold.actions})
        fold, voxels = max(split, key=lambda fold: len(fold.train)), max(map(len, responses.spaces.values()))
        memory = decoder.memory(
            responses.samples.iloc[fold.train], voxels, len(fold.test), len(fold.calibration)
        )
        unread = 0 if responses.values.size else 4 * len(responses) * max(map(len, responses.spaces.values()))
        runner.require(
            memory,
            unread,
            f"One fold of {protocol!r}",
            "Decode from a mask or a region, or average each subject's repeats of a video.",
        )
        job = Job(decoder, responses, features, seed, runner.device)
        return cls(job, protocol, settings, split, runner, memory)

    @cached_property
    def key(self) -> str:
        """A digest of all that the answers depend on."""
        responses, features = self.job.responses, self.job.features
        data = responses.values, responses.samples.drop(columns="source"), responses.spaces
        return digest(
            VERSION,
            self.job.decoder,
            data,
            features,
            self.job.seed,
            self.protocol,
            self.settings,
        )

    @cached_property
    def siblings(self) -> list[Siblings]:
        """The folds in order, grouped so that none is fitted twice."""
        return [
            tuple(group)
            for _, group in groupby(self.folds, lambda fold: (fold.train.tobytes(), fold.actions))
        ]

    def over_folds(
        self, title: str, work: Callable[[Siblings], Arrays], identity: object, python_bound: bool
    ) -> list[Arrays]:
        """Run some work on all `siblings`, cached under the experiment's key and the work's `identity`.

        Work that is `python_bound` spends its time in many small steps, so it gets processes, not threads.
        """
        mode: Mode = "processes" if python_bound else "threads"
        tasks = [Task(key, partial(work, folds)) for folds, key in self._keys(identity).items()]
        return self.runner.run(title, tasks, "serial" if self.memory > 2 * GB else mode, self.memory)

    def predictions(self, title: str = "Decoding") -> Predictions:
        """Fit and test every fold."""
        job, mlp = self.job, self.job.decoder.trains_together
        together = mlp and answer_together(title, job, self._keys("answer"), self.runner, self.memory)
        packed = together or self.over_folds(title, partial(answer_siblings, job), "answer", mlp)
        return self.gather([answer for answers in packed for answer in answers])

    def _keys(self, identity: object) -> dict[Siblings, str | None]:
        cached = self.runner.cache.folder is not None
        return {
            folds: digest(self.key, identity, folds[0].name) if cached else None for folds in self.siblings
        }

    def gather(self, answers: Sequence[Arrays]) -> Predictions:
        """Join the folds' answers."""
        actions = sorted({action for fold in self.folds for action in fold.actions})
        logs = [np.full((len(fold.test), len(actions)), np.nan, np.float32) for fold in self.folds]
        for fold, arrays, full in zip(self.folds, answers, logs, strict=True):
            full[:, np.searchsorted(actions, fold.actions)] = arrays["logs"]
        tested = self.job.responses.samples.iloc[np.concatenate([fold.test for fold in self.folds])]
        samples = tested[["subject", "stimulus", "action", "run"]].reset_index(drop=True)
        samples["fold"] = [fold.name for fold in self.folds for _ in fold.test]
        for name in SAMPLE_COLUMNS:
            samples[name] = np.concatenate([arrays[name] for arrays in answers])
        used = {
            name: float(np.mean([a[name].mean() for a in answers]))
            for name in ("batch", "voxels", "components")
        }
        scaling = (
            "subject" if used.pop("batch") else "none" if self.job.decoder.scaling == "none" else "strict"
        )
        details = {name: round(value, 1) for name, value in used.items() if value or name == "voxels"}
        return Predictions(samples, tuple(actions), np.vstack(logs), self.protocol, scaling, details)


def evaluate(
    decoder: Decoder,
    responses: Responses,
    features: Features | None = None,
    protocol: Protocol = "new-subject",
    *,
    folds: Folds | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> Predictions:
    """Fit a decoder on each fold's training samples, and return what it says of the test samples.

    Parameters
    ----------
    protocol
        What is new at test time: ``new-subject``, ``new-video``, ``new-action``, ``calibrated`` or
        ``within-subject``.
    runner
        Where the folds run, and their cache. By default, on this machine's CPUs, with no cache.
    """
    return Experiment.of(decoder, responses, features, protocol, folds, seed, runner).predictions()


def check(
    decoder: Decoder, responses: Responses, protocol: Protocol, folds: list[Fold], has_features: bool
) -> None:
    """Refuse, from the labels alone, a decoder that cannot run on these folds."""
    if protocol == "new-action" and not (has_features and decoder.uses_features):
        raise InputError(
            "The protocol 'new-action' needs video features to reach actions that were never trained on. Name "
            "a backbone under [features], with the model 'templates' or with target = 'features'."
        )
    if decoder.align == "shared" and protocol != "calibrated":
        raise InputError(f"align = 'shared' needs calibration videos, so it cannot run under {protocol!r}.")
    if protocol == "calibrated" and (decoder.align == "none" or decoder.select):
        _ = responses.space
    subject, stimulus = responses.label("subject"), responses.label("stimulus")
    for fold in folds:
        decoder.check(responses.samples.iloc[fold.train], has_features)
        if protocol == "calibrated":
            shared = fold.calibration[np.isin(stimulus[fold.calibration], stimulus[fold.train])]
            counts = {
                name: len(set(stimulus[shared[subject[shared] == name]])) for name in subject[fold.test]
            }
            if few := [name for name, count in counts.items() if count < FEWEST_VIDEOS]:
                raise InputError(
                    f"Under 'calibrated', each subject needs {FEWEST_VIDEOS} or more calibration videos that "
                    f"other subjects also saw, but {listing(few)} has fewer. Give more stimuli the role 'calibration'."
                )
