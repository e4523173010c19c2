"""Simulated subjects with known truth, for the demo, for tests, and for trying a design before scanning."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat, PositiveInt

from actdecode.data import Array, Features, Readout, Responses, Space
from actdecode.store.digest import seeded
from actdecode.store.settings import Settings

VOXEL_MM = 3
FEATURES = 24
SHARED_NOISES = 5


class Simulation(Settings):
    """Responses made of a part for the action, a part for the video, and a part that its features drive.

    Every subject has the same smooth patterns, but shifted, rescaled, overlaid with patterns of their own,
    and hidden in noise that is correlated over space. Only a central ball of voxels responds.
    """

    subjects: PositiveInt = 6
    """The number of subjects."""
    actions: PositiveInt = 8
    """The number of actions, where `simulate` makes up the stimuli."""
    videos: PositiveInt = 2
    """Videos per action, one in each set, where `simulate` makes up the stimuli."""
    runs: PositiveInt = 1
    """How often each subject sees each video."""
    shape: tuple[PositiveInt, PositiveInt, PositiveInt] = (6, 6, 6)
    """The voxel grid."""
    action_signal: NonNegativeFloat = 0.3
    """The size of what all videos of an action share, relative to the noise."""
    video_signal: NonNegativeFloat = 0.3
    """The size of what is particular to a video."""
    feature_signal: NonNegativeFloat = 0.3
    """The size of what is a linear function of the features."""
    individuality: NonNegativeFloat = 0.7
    """The size of each subject's own version of the signal, relative to the shared one."""
    seed: int = 0
    """Changes everything that is random."""

    @property
    def space(self) -> Space:
        """All voxels of the grid."""
        affine = np.diag([VOXEL_MM] * 3 + [1]).astype(float)
        affine[:3, 3] = -VOXEL_MM * (np.array(self.shape) - 1) / 2
        return Space.from_mask(np.ones(self.shape), affine)

    @property
    def responsive(self) -> Array:
        """(voxels,) booleans: where the signal is planted."""
        offsets = np.indices(self.shape).reshape(3, -1).T / np.maximum(np.array(self.shape) - 1, 1) - 0.5
        return np.linalg.norm(offsets, axis=1) < 0.6

    def simulate(self) -> tuple[Responses, Features]:
        """Make up stimuli and features with a readout, and return the responses to them."""
        rng = seeded("stimuli", self.seed)
        actions = [f"action {number + 1:02}" for number in range(self.actions)]
        rows = [
            (f"{action} video {k + 1}", action, str(k + 1)) for k in range(self.videos) for action in actions
        ]
        stimuli = pd.DataFrame(rows, columns=["stimulus", "action", "set"])
        # Meanings span few dimensions, so that known actions say something about unknown ones.
        meanings = rng.normal(size=(self.actions, 4)) @ rng.normal(size=(4, FEATURES)) / 2
        meanings += 0.5 * rng.normal(size=meanings.shape)
        late = np.tile(meanings, (self.videos, 1)) + 0.5 * rng.normal(size=(len(stimuli), FEATURES))
        layers = {"early": late + rng.normal(size=late.shape), "late": late}
        readout = Readout(
            "late",
            tuple(actions),
            meanings.astype(np.float32),
            -0.5 * np.square(meanings, dtype=np.float32).sum(axis=1),
        )
        layers = {name: layer.astype(np.float32) for name, layer in layers.items()}
        features = Features(tuple(stimuli["stimulus"]), layers, readout, "simulated features")
        return self.respond(stimuli, late), features

    def respond(self, stimuli: pd.DataFrame, features: Array) -> Responses:
        """Return the responses to a table of stimuli (``stimulus``, ``action``, ...) with (stimuli, units) features."""
        rng, action = seeded("brain", self.seed), pd.factorize(stimuli["action"])[0]
        centred = (features - features.mean(axis=0)).astype(np.float32)
        axes, strengths, _ = np.linalg.svd(centred, full_matrices=False)
        drive = (axes * strengths)[:, :FEATURES]
        drive /= np.sqrt(np.square(drive).sum(axis=1).mean())

        def signal() -> Array:
            patterns = self.action_signal * self._patterns(rng, action.max() + 1)[action]
            patterns += self.video_signal * self._patterns(rng, len(stimuli))
            return patterns + self.feature_signal * drive @ self._patterns(rng, drive.shape[1])

        shared, noises = signal(), self._patterns(rng, SHARED_NOISES)
        values = np.empty((self.subjects, self.runs, *shared.shape), np.float32)
        for runs in values:
            own = np.roll(shared.reshape(-1, *self.shape), rng.integers(2), axis=rng.integers(1, 4))
            own = (own.reshape(shared.shape) + self.individuality * signal()) * self.responsive
            baseline, gain = 0.7 * self._patterns(rng, 1), rng.uniform(0.7, 1.4)
            for run in runs:
                noise = 0.5 * rng.standard_normal((len(run), SHARED_NOISES), np.float32) @ noises
                noise += 0.6 * self._patterns(rng, len(run)) + 0.8 * rng.standard_normal(
                    run.shape, np.float32
                )
                run[:] = gain * (baseline + own + noise)
        subject, run, row = np.indices(values.shape[:3]).reshape(3, -1)
        labels: Mapping[str, object] = {
            name: stimuli[name].to_numpy()[row]
            for name in ("stimulus", "action", "set", "role")
            if name in stimuli
        }
        subjects = np.array([f"sim-{number + 1:02}" for number in range(self.subjects)])[subject]
        runs = run + 1 if self.runs > 1 else ""
        return Responses.of(
            values.reshape(len(row), -1), self.space, (), subject=subjects, run=runs, **labels
        )

    def _patterns(self, rng: np.random.Generator, count: int) -> Array:
        """Return (count, voxels) smooth random patterns of unit variance."""
        from scipy.ndimage import gaussian_filter

        smooth = gaussian_filter(
            rng.standard_normal((count, *self.shape), np.float32), (0, 0.8, 0.8, 0.8), mode="wrap"
        )
        return smooth.reshape(count, -1) / smooth.std()
