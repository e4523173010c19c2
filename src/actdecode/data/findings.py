"""What travels with an experiment's predictions: which experiment it was, what it asked, and its verdict."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from actdecode.data.arrays import Array
from actdecode.data.codec import storable

ALPHA = 0.05
WHOLE = "all"
"""The region that is all voxels."""
CEILING, RANDOM, MATCHED = "ceiling", "-random", "-matched"
"""How tables name the controls: as a decoder, by the ending of a decoder, and by the ending of a region."""

Control = Literal["size-matched", "ceiling", "random-features"]
Verdict = Literal["above chance", "not above chance", "confounded", "not tested"]


@storable
@dataclass(frozen=True)
class Tags:
    """Which experiment some predictions come from.

    Attributes
    ----------
    protocol, decoder, region
        Their names in the study.
    control
        The kind of control that this is for that decoder and region, or empty.
    label
        The column that was decoded.
    training
        The mean number of training samples in a fold, or 0 if that is not known.
    """

    protocol: str
    decoder: str = "default"
    region: str = WHOLE
    control: Control | Literal[""] = ""
    label: str = "action"
    training: int = 0


@storable
@dataclass(frozen=True)
class Meaning:
    """A protocol in words, as it turned out on some data.

    Attributes
    ----------
    question
        What it asks.
    split
        How it split the data: a clause that follows "Under NAME,".
    shows, limit
        What a score above chance shows, and does not show: clauses that follow those words.
    repeated_videos
        The share of the test samples whose video was also in their fold's training.
    zero_shot
        Whether the tested actions were absent from the training.
    calibrated
        Whether test subjects were calibrated on labelled responses of their own.
    """

    question: str
    split: str
    shows: str
    limit: str
    repeated_videos: float = 0.0
    zero_shot: bool = False
    calibrated: bool = False


@storable
@dataclass(frozen=True, eq=False)
class Significance:
    """An experiment's test against chance.

    Attributes
    ----------
    p
        The p-value that the verdict rests on: from refitting where that ran, and else `p_bound`.
    p_bound
        The p-value from shuffling the test labels, which needs no refitting.
    null : (permutations,)
        Top-1 accuracy after each refit on permuted labels. Empty if there was none.
    method
        How `p` was found, in sentences for a paper.
    confound
        What else in the design predicts the labels, if anything does. There is then no p-value.
    obstacle
        Why no p-value can reach 0.05, if that is so.
    """

    p: float = np.nan
    p_bound: float = np.nan
    null: Array = field(default_factory=lambda: np.zeros(0))
    method: str = ""
    confound: str = ""
    obstacle: str = ""

    @property
    def verdict(self) -> Verdict:
        """``above chance``, ``not above chance``, ``confounded`` or ``not tested``."""
        if self.confound:
            return "confounded"
        if self.obstacle or np.isnan(self.p):
            return "not tested"
        return "above chance" if self.p <= ALPHA else "not above chance"
