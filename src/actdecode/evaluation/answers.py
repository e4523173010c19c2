"""A fitted decoder's answers for one fold. The decoder never sees a test label."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from actdecode.data import Array, Features, Responses
from actdecode.data.codec import storable
from actdecode.data.metrics import TOP1, TOP5, by_label, membership
from actdecode.data.responses import SCAN, TIMES
from actdecode.decode import Decoder, Fitted
from actdecode.decode.answers import Answers
from actdecode.decode.preprocessing.scaling import LARGEST_SHARE
from actdecode.evaluation.design import Siblings
from actdecode.evaluation.folds import Fold

VISIBLE = (*SCAN, *TIMES, "source")
"""What a decoder may know of a test sample. Any other column could give its label away."""


@storable
@dataclass(frozen=True, eq=False)
class Outcome:
    """What came of some test samples.

    Attributes
    ----------
    log_probabilities : (samples, candidates)
        NaN if the decoder cannot name the candidates.
    evidence : (samples, candidates)
        The same or, if it cannot, how well each response matches each candidate's videos.
    samples
        Each one's scores, whether it was scaled in a ``batch``, and the ``voxels`` and ``components`` used.
    """

    log_probabilities: Array
    evidence: Array
    samples: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Job:
    """A decoder and the data to try it on. `features` has passed through `Decoder.usable`."""

    decoder: Decoder
    responses: Responses
    features: Features | None
    seed: int
    device: str

    def people(self, fold: Fold) -> Iterator[tuple[Array, bool]]:
        """Return `people_of` a fold of the job's responses."""
        return people_of(self.responses, fold)

    def fit(self, fold: Fold) -> Fitted:
        """Fit the decoder on a fold's training samples."""
        return self.decoder.fit(
            self.responses.view(fold.train), self.features, seed=self.seed, device=self.device
        )


def people_of(responses: Responses, fold: Fold) -> Iterator[tuple[Array, bool]]:
    """Yield a mask of each test subject's share of the fold, and whether their actions are varied."""
    subjects, actions = (responses.label(name)[fold.test] for name in ("subject", "action"))
    for subject in dict.fromkeys(subjects):
        own = subjects == subject
        commonest = np.unique(actions[own], return_counts=True)[1].max()
        yield own, bool(commonest <= LARGEST_SHARE * own.sum())


def answer_siblings(job: Job, folds: Siblings, fitted: Fitted | None = None) -> list[Outcome]:
    """Return each fold's outcome, from one fit. It is made here unless it is given."""
    fitted = fitted or job.fit(folds[0])
    return [answer(job, fold, fitted) for fold in folds]


def answer(job: Job, fold: Fold, fitted: Fitted) -> Outcome:
    """Decode each of a fold's test subjects on their own, and return the outcome in the fold's order."""
    calibration, parts, places = job.responses[fold.calibration], [], []
    features = job.features and job.features.z_scored_on(job.responses.label("stimulus")[fold.train])
    for own, varied in job.people(fold):
        test = job.responses[fold.test[own]]
        personal = fitted.calibrate(calibration.subject(test.subjects[0])) if len(calibration) else fitted
        videos = np.unique(test.label("stimulus"))
        candidates = features.take(videos) if features else Features(tuple(videos), {})
        hidden = test.samples.assign(**{name: "" for name in test.samples if name not in VISIBLE})
        answers = personal.decode(
            replace(test, samples=hidden), fold.actions, fold.videos, candidates, varied
        )
        parts.append(score(answers, test.samples, fold.actions))
        places.append(np.flatnonzero(own))
    if len(parts) == 1:
        return parts[0]
    order = np.argsort(np.concatenate(places))
    return Outcome(
        np.vstack([part.log_probabilities for part in parts])[order],
        np.vstack([part.evidence for part in parts])[order],
        pd.concat([part.samples for part in parts]).iloc[order].reset_index(drop=True),
    )


def score(answers: Answers, samples: pd.DataFrame, actions: tuple[str, ...]) -> Outcome:
    """Score one subject's answers. The columns of `answers.match` are the samples' videos, sorted by name."""
    logs, rows = answers.log_probabilities, np.arange(len(samples))
    _, first, video = np.unique(samples["stimulus"].to_numpy(str), return_index=True, return_inverse=True)
    shown, videos = membership(samples["action"].to_numpy()[first], actions), len(first)
    match = answers.match
    if match is None:  # a video is then as likely as its action
        match = logs[:, shown.argmax(axis=1)]

    own = match[rows, video][:, None]
    beaten = (match < own).sum(axis=1) + ((match == own).sum(axis=1) - 1) / 2
    has_choice = np.where(np.isfinite(own[:, 0]) & (videos > 1), 1, np.nan)
    named = np.where(np.isfinite(logs).any(axis=1), 1, np.nan)
    columns = {
        "pairwise": has_choice * beaten / max(videos - 1, 1),
        "identify": has_choice * TOP1.credit(match)[rows, video],
        "videos": videos,
    }
    for metric in (TOP1, TOP5):
        columns[f"{metric.name}_strict"] = named * by_label(metric.credit(answers.strict), shown)[rows, video]
    evidence = logs
    if np.isnan(named).all():
        counts = shown.sum(axis=0)
        evidence = match @ shown / np.where(counts, counts, np.nan)
    table = pd.DataFrame(columns | {"batch": answers.transductive} | answers.details)
    return Outcome(logs.astype(np.float32), evidence.astype(np.float32), table)
