"""A fitted decoder's answers for one fold. The test labels are read only to score them, afterwards."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from actdecode.data import Array, Arrays, Features, Responses
from actdecode.data.predictions import credit
from actdecode.decode import Decoder, Fitted
from actdecode.decode.fitted import FEWEST_TO_SCALE
from actdecode.evaluation.protocols import Fold
from actdecode.store.digest import seeded

LARGEST_SHARE = 0.6
"""Test rows set their own scaling only if no action has more than this share of them."""
SHUFFLES = 1999


@dataclass(frozen=True, eq=False)
class Job:
    """A decoder and the data to try it on. `features` has passed through `Decoder.usable`."""

    decoder: Decoder
    responses: Responses
    features: Features | None
    seed: int
    device: str

    def people(self, fold: Fold) -> Iterator[tuple[Array, bool]]:
        """Yield a mask of each test subject's share of the fold, and whether it may set their scaling."""
        subjects, actions = (self.responses.label(name)[fold.test] for name in ("subject", "action"))
        for subject in dict.fromkeys(subjects):
            own = subjects == subject
            varied = np.unique(actions[own], return_counts=True)[1].max() <= LARGEST_SHARE * own.sum()
            allowed = self.decoder.scaling == "subject" and not len(fold.calibration)
            yield own, bool(allowed and varied and own.sum() >= FEWEST_TO_SCALE)

    def decode(self, fold: Fold) -> Iterator[tuple[Array, bool, Fitted, Responses]]:
        """Fit on the fold, and yield each of `people` with their decoder and their unlabelled responses."""
        fitted = self.decoder.fit(
            self.responses[fold.train], self.features, seed=self.seed, device=self.device
        )
        calibration = self.responses[fold.calibration]
        for own, batch in self.people(fold):
            test = self.responses[fold.test[own]]
            personal = fitted.calibrate(calibration.subject(test.subjects[0])) if len(calibration) else fitted
            yield own, batch, personal, replace(test, samples=test.samples.assign(stimulus="", action=""))

    def name(self, fold: Fold, fitted: Fitted, rows: Array, batch: bool) -> Array:
        """Return (samples, actions) log-probabilities; NaN if the decoder has no way to name the actions."""
        if fitted.unknown(fold.actions):
            return np.full((len(rows), len(fold.actions)), np.nan)
        return fitted.log_probabilities(rows, fold.actions, "new" if fold.novel else "same", batch)

    def truth(self, fold: Fold) -> Array:
        """Return each test sample's place among the fold's actions."""
        return np.searchsorted(fold.actions, self.responses.label("action")[fold.test])


def answer(job: Job, fold: Fold) -> Arrays:
    """Return the ``logs`` and the scores of a fold's test samples, in the fold's order."""
    stimuli, truth = job.responses.label("stimulus")[fold.test], job.truth(fold)
    sets = job.responses.label("set")[fold.test]
    parts = []
    for own, batch, fitted, test in job.decode(fold):
        rows = fitted.prepare(test, batch)
        logs = job.name(fold, fitted, rows, batch)
        strict = job.name(fold, fitted, fitted.prepare(test), False) if batch else logs

        videos, first, video = np.unique(stimuli[own], return_index=True, return_inverse=True)
        candidates = job.features.take(videos) if job.features else Features(tuple(videos), {})
        match = fitted.model.match(rows, candidates)
        match = logs[:, truth[own][first]] if match is None else match
        scores = score(logs, match, truth[own], video, sets[own][first], seeded(job.seed, fold.name))
        scores |= {f"top{k}_strict": credit(strict, truth[own], k) for k in (1, 5)}
        components = getattr(fitted.model, "components", None)
        used = {"batch": batch, "voxels": len(fitted.person.space or ()), "components": len(components or ())}
        parts.append(
            scores | {"row": np.flatnonzero(own)} | {k: np.full(len(rows), v) for k, v in used.items()}
        )
    order = np.argsort(np.concatenate([part.pop("row") for part in parts]))
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def score(
    logs: Array, match: Array, truth: Array, video: Array, sets: Array, rng: np.random.Generator
) -> Arrays:
    """Score one subject's (samples, actions) log-probabilities and (samples, videos) matches.

    `truth` and `video` are each sample's column of the two, and `sets` is each video's set.
    """
    own = match[np.arange(len(match)), video][:, None]
    beaten = (match < own).sum(axis=1) + ((match == own).sum(axis=1) - 1) / 2
    return {
        "logs": logs.astype(np.float32),
        "pairwise": np.where(np.isfinite(own[:, 0]), beaten / max(len(sets) - 1, 1), np.nan),
        "identify": credit(match, video, 1),
        "videos": np.full(len(logs), len(sets)),
        "shuffle_p": np.full(len(logs), _shuffle_p(logs, truth, video, sets, rng)),
    }


def _shuffle_p(logs: Array, truth: Array, video: Array, sets: Array, rng: np.random.Generator) -> float:
    """Test one subject's answers against shuffles of their videos' actions. Given the fit, this is exact."""
    if np.isnan(logs).all():
        return np.nan
    best = logs == logs.max(axis=1, keepdims=True)
    hits, action = np.zeros((len(sets), logs.shape[1])), np.zeros(len(sets), int)
    np.add.at(hits, video, best / best.sum(axis=1, keepdims=True))
    action[video] = truth
    shuffled = np.tile(action, (SHUFFLES, 1))
    for name in np.unique(sets):
        shuffled[:, sets == name] = rng.permuted(shuffled[:, sets == name], axis=1)
    videos = np.arange(len(sets))
    return (1 + (hits[videos, shuffled].sum(axis=1) >= hits[videos, action].sum() - 1e-9).sum()) / (
        1 + SHUFFLES
    )
