"""Simulated studies with a known truth, in clean designs and in designs that invite a false discovery."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from actdecode import Features, Readout, Responses

VOXELS, MEANINGS = 60, 4
SPACING, DURATION = 8, 3


@dataclass(frozen=True)
class Design:
    """Every subject sees each video once in each run, unless each run has one action.

    The noise is correlated from trial to trial, has an offset for each run, and drifts alike in all subjects.
    """

    protocol: str
    subjects: int
    actions: int
    videos: int
    runs: int
    weak: float = 0
    """The size of a weak effect: one that a permutation test finds about half the time."""
    order: str = "random"
    """`random` trials, `blocks` of an action in a random order, `fixed` blocks, or `action per run`."""
    given: tuple[str, ...] = ("run", "onset")
    """The columns that the user supplies."""
    video_signal: float = 0
    """What each video evokes in everyone, whatever its action."""
    own_signal: float = 0
    """What each action evokes in one subject alone."""
    mixing: float = 0
    """The share of each trial's response that leaks into its neighbours' betas."""
    drift: float = 0.5

    def study(self, seed: int, effect: float = 0) -> tuple[Responses, Features]:
        """Return one study, whose actions evoke patterns of some size in every subject."""
        rng = np.random.default_rng(seed)
        meanings = rng.normal(size=(self.actions, MEANINGS))
        through_features = meanings @ rng.normal(size=(MEANINGS, VOXELS)) / MEANINGS**0.5
        patterns = (
            through_features if self.protocol == "new-action" else rng.normal(size=(self.actions, VOXELS))
        )
        action_of = np.arange(self.actions).repeat(self.videos)
        evoked = effect * patterns[action_of] + self.video_signal * rng.normal(size=(len(action_of), VOXELS))
        drift = self.drift * _serial(rng, len(action_of), 0.9)
        by_run = self.drift * rng.normal(size=(self.runs * self.actions, VOXELS))

        values, rows = [], []
        for subject in range(self.subjects):
            gain = 1 + (self.subjects > 1) * rng.uniform(-0.3, 0.3)  # one subject stands for nobody else
            own = gain * evoked + self.own_signal * rng.normal(size=(self.actions, VOXELS))[action_of]
            for run, videos in enumerate(self._runs(rng)):
                signal = own[videos]
                signal[1:] += self.mixing * own[videos[:-1]]
                signal[:-1] += self.mixing * own[videos[1:]]
                offset = by_run[run] + 0.5 * rng.normal(size=VOXELS)
                values.append(signal + offset + drift[: len(videos)] + _serial(rng, len(videos), 0.5))
                rows += [(subject, run + 1, SPACING * n, video) for n, video in enumerate(videos)]
        table = pd.DataFrame(rows, columns=["subject", "run", "onset", "video"])
        actions = np.array([f"a{action:02}" for action in range(self.actions)])
        names = np.array([f"{actions[action]} v{n % self.videos}" for n, action in enumerate(action_of)])
        labels = {"stimulus": names[table["video"]], "action": actions[action_of[table["video"]]]}
        labels |= {name: table[name] for name in ("subject", *self.given)}
        layer = (meanings[action_of] + 0.3 * rng.normal(size=(len(names), MEANINGS))).astype(np.float32)
        readout = Readout("late", tuple(actions), meanings, -0.5 * np.square(meanings).sum(axis=1))
        return Responses.of(np.vstack(values), duration=DURATION, **labels), Features(
            tuple(names), {"late": layer}, readout
        )

    def _runs(self, rng: np.random.Generator) -> list[np.ndarray]:
        blocks = np.arange(self.actions * self.videos).reshape(self.actions, self.videos)
        if self.order == "action per run":
            return [block for _ in range(self.runs) for block in blocks]
        draw = {
            "random": lambda: rng.permutation(blocks.ravel()),
            "blocks": lambda: rng.permuted(rng.permutation(blocks), axis=1).ravel(),
            "fixed": blocks.ravel,
        }[self.order]
        return [draw() for _ in range(self.runs)]


def _serial(rng: np.random.Generator, samples: int, correlation: float) -> np.ndarray:
    """Return (samples, voxels) noise of unit variance that is correlated from each sample to the next."""
    noise = rng.normal(size=(samples, VOXELS))
    noise[1:] *= (1 - correlation**2) ** 0.5
    return lfilter([1], [1, -correlation], noise, axis=0)


CLEAN = {
    "new-subject": Design("new-subject", 5, 8, 2, 2, 0.1),
    "new-subject, each with own patterns": Design("new-subject", 5, 8, 2, 2, 0.13, own_signal=0.4),
    "new-video": Design("new-video", 4, 8, 2, 2, 0.17, video_signal=0.3),
    "new-action": Design("new-action", 2, 30, 2, 1, 0.18),
    "calibrated": Design("calibrated", 4, 8, 2, 2, 0.13),
    "calibrated-new-video": Design("calibrated-new-video", 3, 8, 2, 2, 0.19, video_signal=0.3),
    "within-subject": Design("within-subject", 1, 8, 2, 5, 0.15),
    "within-subject, 2 actions": Design("within-subject", 1, 2, 4, 8, 0.13),
    "within-subject, blocks": Design("within-subject", 1, 6, 4, 6, 0.17, "blocks"),
    "within-subject, one run": Design("within-subject", 1, 4, 24, 1, 0.14),
}
RISKY = {
    "within-subject, one run, blocks": Design("within-subject", 2, 8, 4, 1, order="blocks"),
    "The same, with no run or onset": Design("within-subject", 2, 8, 4, 1, order="blocks", given=()),
    "within-subject, blocks, no onset": Design("within-subject", 1, 6, 4, 6, order="blocks", given=("run",)),
    "within-subject, the same blocks in every run": Design("within-subject", 1, 8, 2, 5, order="fixed"),
    "within-subject, one action per run": Design("within-subject", 1, 4, 4, 3, order="action per run"),
    "calibrated, one run, blocks": Design("calibrated", 4, 8, 4, 1, order="blocks"),
    "new-subject, one action per run": Design("new-subject", 5, 8, 4, 1, order="action per run"),
    "new-video, one action per run": Design("new-video", 5, 8, 4, 1, order="action per run", given=("run",)),
    "new-video, one blocked order": Design("new-video", 5, 8, 4, 1, order="fixed"),
    "The same, with no onset": Design("new-video", 5, 8, 4, 1, order="fixed", given=("run",)),
    "new-video, overlapping betas in blocks": Design(
        "new-video", 5, 8, 2, 2, order="blocks", video_signal=1, mixing=0.4
    ),
}
