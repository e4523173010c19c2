"""What some folds hold out, read from the folds themselves rather than from their protocol's name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from actdecode.data import Array, Responses
from actdecode.evaluation.folds import Fold
from actdecode.evaluation.timeline import codes


@dataclass(frozen=True)
class Novelty:
    """What is new at test time.

    Attributes
    ----------
    subjects
        Whether the test subjects are absent from the training.
    strangers
        Whether, besides, they gave no labelled response to the tested actions for calibration.
    actions
        Whether the tested actions are absent from the training.
    repeated_videos, own_videos
        The shares of test samples whose video was in the training, and in the subject's calibration.
    calibrated
        Whether there are calibration samples.
    """

    subjects: bool
    strangers: bool
    actions: bool
    repeated_videos: float
    own_videos: float
    calibrated: bool

    @classmethod
    def of(cls, responses: Responses, folds: Sequence[Fold]) -> Self:
        """Compare each fold's test samples with those that it learns from."""
        subject, stimulus, action = (
            codes(responses.samples[name]) for name in ("subject", "stimulus", "action")
        )

        def share(labels: Array, side: str) -> float:
            met = [np.isin(labels[fold.test], labels[getattr(fold, side)]) for fold in folds]
            return float(np.concatenate(met).mean())

        subjects = share(subject, "train") == 0
        return cls(
            subjects,
            strangers=subjects and share(codes(subject, action), "calibration") == 0,
            actions=folds[0].zero_shot,
            repeated_videos=share(stimulus, "train"),
            own_videos=share(codes(subject, stimulus), "calibration"),
            calibrated=any(len(fold.calibration) for fold in folds),
        )

    @property
    def videos(self) -> bool:
        """Whether most tested videos are new."""
        return max(self.repeated_videos, self.own_videos) < 0.5
