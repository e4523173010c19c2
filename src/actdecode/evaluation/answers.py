"""A fitted decoder's answers for one fold. The decoder never sees a test label."""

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

Siblings = tuple[Fold, ...]
"""Folds with the same training samples and candidates, such as those that calibrate one subject on different videos."""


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

    def fit(self, fold: Fold) -> Fitted:
        """Fit the decoder on a fold's training samples."""
        return self.decoder.fit(self.responses[fold.train], self.features, seed=self.seed, device=self.device)

    def decode(self, fold: Fold, fitted: Fitted) -> Iterator[tuple[Array, bool, Fitted, Responses]]:
        """Yield each of `people`, with the fold's fit as it is for them, and their unlabelled responses."""
        calibration = self.responses[fold.calibration]
        for own, batch in self.people(fold):
            test = self.responses[fold.test[own]]
            personal = fitted.calibrate(calibration.subject(test.subjects[0])) if len(calibration) else fitted
            yield own, batch, personal, replace(test, samples=test.samples.assign(stimulus="", action=""))

    def truth(self, fold: Fold) -> Array:
        """Return each test sample's place among the fold's actions."""
        return np.searchsorted(fold.actions, self.responses.label("action")[fold.test])


def answer_siblings(job: Job, folds: Siblings, fit: Fitted | None = None) -> list[Arrays]:
    """Return the folds' packed answers, from one fit. It is made here unless it is given."""
    fit = fit or job.fit(folds[0])
    return [answer(job, fold, fit) for fold in folds]


def answer(job: Job, fold: Fold, fit: Fitted) -> Arrays:
    """Return the ``logs`` and the scores of a fold's test samples, in the fold's order."""
    stimuli, truth = job.responses.label("stimulus")[fold.test], job.truth(fold)
    # Where the actions themselves are new, an action's videos are named rightly or wrongly together.
    new_actions = not np.isin(fold.actions, job.responses.label("action")[fold.train]).any()
    units, strata = (truth, truth * 0) if new_actions else (stimuli, job.responses.label("set")[fold.test])
    parts = []
    for own, batch, fitted, test in job.decode(fold, fit):
        videos, first, video = np.unique(stimuli[own], return_index=True, return_inverse=True)
        candidates = job.features.take(videos) if job.features else Features(tuple(videos), {})
        found = fitted.decode(test, fold.actions, fold.videos, candidates, batch)
        logs = found.log_probabilities
        scores = score(logs, logs[:, truth[own][first]] if found.match is None else found.match, video)
        scores |= shuffle_test(logs, truth[own], units[own], strata[own], seeded(job.seed, fold.name))
        scores |= {f"top{k}_strict": credit(found.strict, truth[own], k) for k in (1, 5)}
        used = {"batch": found.transductive} | found.details
        parts.append(
            scores | {"row": np.flatnonzero(own)} | {k: np.full(len(logs), v) for k, v in used.items()}
        )
    order = np.argsort(np.concatenate([part.pop("row") for part in parts]))
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def score(logs: Array, match: Array, video: Array) -> Arrays:
    """Keep one subject's (samples, actions) log-probabilities, and score their (samples, videos) matches."""
    own, videos = match[np.arange(len(match)), video][:, None], match.shape[1]
    beaten = (match < own).sum(axis=1) + ((match == own).sum(axis=1) - 1) / 2
    choice = np.where(np.isfinite(own[:, 0]) & (videos > 1), 1, np.nan)
    return {
        "logs": logs.astype(np.float32),
        "pairwise": choice * beaten / max(videos - 1, 1),
        "identify": choice * credit(match, video, 1),
        "videos": np.full(len(logs), videos),
    }


def shuffle_test(logs: Array, truth: Array, units: Array, strata: Array, rng: np.random.Generator) -> Arrays:
    """Test one subject's answers against shuffles of the true actions among the units of each stratum.

    Given the fit, this is exact. Each sample gets the one ``shuffle_p``.
    """
    if np.isnan(logs).all():
        return {"shuffle_p": np.full(len(logs), np.nan)}
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    best, hits = logs == logs.max(axis=1, keepdims=True), np.zeros((len(first), logs.shape[1]))
    np.add.at(hits, unit, best / best.sum(axis=1, keepdims=True))
    labellings = np.tile(truth[first], (1 + SHUFFLES, 1))
    for stratum in np.unique(strata):
        inside = strata[first] == stratum
        labellings[1:, inside] = rng.permuted(labellings[1:, inside], axis=1)
    totals = hits[np.arange(len(first)), labellings].sum(axis=1)
    return {"shuffle_p": np.full(len(logs), np.mean(totals >= totals[0] - 1e-9))}
