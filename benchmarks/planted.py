"""Simulated studies with a planted truth, for the maps and the encoding models. The tests run small ones."""

import numpy as np
from sklearn.metrics import roc_auc_score

from actdecode import Responses, Space, importance_map, searchlight_test

PLANTED, SUPPRESSORS = slice(0, 40), slice(200, 240)


def cube(side: int) -> Space:
    return Space.from_mask(np.ones((side,) * 3), np.diag([3.0, 3, 3, 1]))


def with_suppressors(seed: int, subjects: int = 8, runs: int = 6, actions: int = 8) -> Responses:
    """Return 512 voxels, of which 40 respond. Each of those shares most of its noise with one that does not."""
    rng = np.random.default_rng(seed)
    subject, run, action = np.indices((subjects, runs, actions)).reshape(3, -1)
    values, shared = rng.normal(size=(len(action), 512)), 2 * rng.normal(size=(len(action), 40))
    values[:, PLANTED] += shared + rng.normal(size=(actions, 40))[action]
    values[:, SUPPRESSORS] += shared
    return Responses.of(values, cube(8), subject=subject, run=run, action=action)


def separation(values: np.ndarray) -> tuple[float, float]:
    """Return a map's AUC for the planted voxels: against all others, and against the suppressors alone."""
    planted = np.arange(len(values)) < PLANTED.stop
    close = np.r_[PLANTED, SUPPRESSORS]
    return roc_auc_score(planted, values), roc_auc_score(planted[close], values[close])


def importance_separation(decoder, responses: Responses) -> tuple[float, float]:
    return separation(importance_map(decoder, responses).overall)


def null_study(protocol: str, seed: int, side: int = 4) -> Responses:
    """Return smooth noise with all that a protocol must see through, and nothing that it should find.

    Each run has an offset. Across subjects, each has patterns of their own; for new videos, each video has one.
    """
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(seed)

    def patterns(count: int) -> np.ndarray:
        return gaussian_filter(rng.normal(size=(count, *[side] * 3)), (0, 0.7, 0.7, 0.7)).reshape(count, -1)

    subject, run, video = np.indices((1, 4, 12) if protocol == "within-subject" else (4, 1, 12)).reshape(
        3, -1
    )
    values = patterns(len(video)) + patterns(4)[subject + run]
    if protocol == "new-subject":
        values += patterns(24)[6 * subject + video % 6]
    if protocol == "new-video":
        values += patterns(12)[video]
    labels = {"subject": subject, "run": run, "stimulus": video, "action": video % 6, "set": video // 6}
    return Responses.of(values, cube(side), **labels)


def false_alarm(protocol: str, seed: int, permutations: int = 19) -> bool:
    """Say whether any voxel of a null study passes the corrected test."""
    found = searchlight_test(null_study(protocol, seed), protocol, 3, permutations=permutations, seed=seed)
    return bool(found.p.min() <= 0.05)
