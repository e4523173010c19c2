"""Simulated studies that are drawn from a wide range of designs, signals and noises.

They stand for data that nobody here has seen. Each has one training set and a large test set, so that two
decoders can be told apart. Its signal is scaled until a plain LDA is neither at chance nor at the ceiling.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from peers import PEERS, lda, zscored
from scipy.ndimage import gaussian_filter

from actdecode import Decoder, Responses, Space

TEST_SAMPLES, MOST_TRAINING = 500, 1500
CHOICES = {
    "subjects": (1, 1, 1, 1, 2, 3, 6, 12),
    "actions": (2, 4, 8, 16, 40, 100),
    "runs": (1, 2, 4, 8),
    "repeats": (1, 1, 3, 8),
    "side": (3, 5, 8, 12, 16),
    "signal_blur": (0, 0.8, 1.5),
    "signal_rank": (3, 10, 1000),
    "responsive": (0.2, 1, 1),
    "noise_blur": (0.7, 1.5),
    "local_noise": (0, 0.7, 1.5),
    "shared_noise": (0, 0.4, 1),
    "voxel_spread": (0.1, 0.3, 0.8),
    "signal_follows": (0, 0.5, 1),
    "action_spread": (0, 0, 0.4),
    "trial_spread": (0, 0.15, 0.5),
    "individuality": (0.5, 1, 2),
}


@dataclass(frozen=True)
class Regime:
    """One kind of study. Sizes of noise are relative to the white noise, and blurs are in voxels."""

    seed: int
    subjects: int
    """Those in the training set. One is tested on further runs; more are tested on further subjects."""
    actions: int
    runs: int
    repeats: int
    """Of each action, in each run."""
    side: int
    """Of the cube of voxels."""
    signal_blur: float
    signal_rank: int
    responsive: float
    """The share of the voxels that hold signal."""
    noise_blur: float
    local_noise: float
    shared_noise: float
    """A few patterns that move all voxels together."""
    voxel_spread: float
    """How much the noise differs between voxels, as the SD of its log."""
    signal_follows: float
    """From 0 to 1: how far noisier voxels also respond more."""
    action_spread: float
    trial_spread: float
    """How much the noise differs between actions, and between trials."""
    individuality: float
    """The size of each subject's own patterns, relative to the shared ones."""

    @classmethod
    def draw(cls, seed: int) -> Self:
        """Return a regime whose training set has repeats of each action, and is quick to fit."""
        rng = np.random.default_rng(seed)
        while True:
            drawn = cls(seed, **{name: values[rng.integers(len(values))] for name, values in CHOICES.items()})
            each = drawn.subjects * drawn.runs * drawn.repeats
            if (
                each > 1
                and 16 <= each * drawn.actions <= MOST_TRAINING
                and drawn.actions * drawn.repeats >= 4
            ):
                return drawn

    @cached_property
    def study(self) -> tuple[Responses, list[Responses]]:
        """The training responses, and each test run or subject."""
        signal, noise, labels, trained = self._parts()
        space = Space.from_mask(np.ones((self.side,) * 3), np.diag([3.0, 3, 3, 1]))
        groups = labels["run" if self.subjects == 1 else "subject"]
        above_chance = np.random.default_rng(self.seed).uniform(0.2, 0.6)
        wanted, low, high = above_chance + (1 - above_chance) / self.actions, -5.0, 2.0
        for _ in range(8):
            middle = (low + high) / 2
            whole = Responses.of(np.exp(middle) * signal + noise, space, **labels)
            study = whole[trained], [whole[groups == group] for group in np.unique(groups[~trained])]
            low, high = (middle, high) if self._peer(lda, *study) < wanted else (low, middle)
        return study

    def peers(self) -> dict[str, float]:
        """Return each peer's accuracy."""
        return {name: self._peer(peer, *self.study) for name, peer in PEERS.items()}

    def default(self) -> tuple[float, float]:
        """Return the default decoder's accuracy as it decodes, and under strict scaling."""
        train, tests = self.study
        fitted, hits = Decoder().fit(train), []
        for test in tests:
            answers = fitted.decode(test, fitted.actions, "same")
            named = np.array(fitted.actions)[np.argmax([answers.log_probabilities, answers.strict], axis=2)]
            hits.append(named == test.label("action"))
        return tuple(np.hstack(hits).mean(axis=1).tolist())

    def _peer(self, peer, train: Responses, tests: list[Responses]) -> float:
        by_run, test = self.subjects == 1, Responses.concat(tests)
        actions, codes = np.unique(train.label("action"), return_inverse=True)
        blocks = np.unique(train.scans if by_run else train.label("subject"), return_inverse=True)[1]
        named = actions[peer(zscored(train, by_run), codes, blocks, zscored(test, by_run))]
        return float(np.mean(named == test.label("action")))

    def _parts(self) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray], np.ndarray]:
        """Return the (samples, voxels) signal and noise, the labels, and which samples are for training."""
        rng, in_run = np.random.default_rng([1, self.seed]), self.actions * self.repeats

        def patterns(count: int, blur: float) -> np.ndarray:
            white = rng.standard_normal((count, *[self.side] * 3), np.float32)
            smooth = gaussian_filter(white, (0, blur, blur, blur), mode="wrap").reshape(count, -1)
            return smooth / np.sqrt(np.square(smooth).mean())

        alone = self.subjects == 1
        extra = min(-(-TEST_SAMPLES // (in_run * (1 if alone else self.runs))), 40)
        shape = self.subjects + extra * (not alone), self.runs + extra * alone, in_run
        subject, run, trial = np.indices(shape).reshape(3, -1)
        action, rank = trial % self.actions, min(self.signal_rank, self.actions)

        tuning = rng.normal(size=(self.actions, rank)) / rank**0.5 if rank < self.actions else np.eye(rank)
        field, shared = patterns(1, 2)[0], patterns(rank, self.signal_blur)
        own = [shared + self.individuality * patterns(rank, self.signal_blur) for _ in range(shape[0])]
        spread = np.exp(self.voxel_spread * (patterns(1, 0)[0] + patterns(1, 1.5)[0]) / 2**0.5)
        size = (field >= np.quantile(field, 1 - self.responsive)) * spread**self.signal_follows
        signal = (tuning @ np.array(own) * size)[subject, action]

        modes = np.r_[np.ones((1, self.side**3)), patterns(4, 3), patterns(4, 0)] / 3
        noise = patterns(len(trial), 0) + self.local_noise * patterns(len(trial), self.noise_blur)
        noise += self.shared_noise * rng.normal(size=(len(trial), len(modes))) @ modes
        loudness = self.action_spread * rng.normal(size=self.actions)[action]
        noise *= np.exp(loudness + self.trial_spread * rng.normal(size=len(trial)))[:, None]
        noise += (
            patterns(shape[0], 1)[subject] + 0.4 * patterns(shape[0] * shape[1], 1)[subject * shape[1] + run]
        )
        trained = (subject < self.subjects) & (run < self.runs)
        return signal, noise * spread, {"subject": subject, "run": run, "action": action}, trained
