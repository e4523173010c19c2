"""Leakage between betas: a video's beta may hold the response to another of its action, inflating `new-video`.

Plain least squares keeps the stimuli apart. Damping, and fitting each trial by itself, let a little of each
response into the betas of others in the run. In a random order that favours no action.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from actdecode.data import Array, Arrays
from actdecode.store.digest import seeded

HARMLESS = 0.005
"""A share of a beta's own response that is too small to matter."""
BEYOND_CHANCE = 2.5
"""Standard deviations over the shuffles."""
SHUFFLES = 200


def probes(stimuli: Array, fits: Sequence[Arrays]) -> Array:
    """Return the runs' (samples, stimuli) betas for an imagined brain with one noiseless voxel per stimulus."""
    codes, names = pd.factorize(stimuli)
    shown = np.split(codes, np.cumsum([len(fit["resolution"]) for fit in fits])[:-1])
    voxels = np.eye(len(names), dtype=np.float32)
    return np.vstack([fit["resolution"] @ voxels[own] for fit, own in zip(fits, shown, strict=True)])


def excess(betas: Array, stimuli: Array, voxels: pd.Series) -> float:
    """Return how much more of the action's other videos a beta holds than in a random order; 0 if harmless.

    Parameters
    ----------
    betas : (samples, stimuli)
        What became of the `probes`.
    stimuli : (samples,)
    voxels
        The action of each probe's stimulus, indexed by the stimulus.
    """
    held = pd.DataFrame(betas).groupby(voxels.index.get_indexer(stimuli)).mean().to_numpy()
    actions = pd.factorize(voxels.mask(voxels == ""))[0]
    first, second = np.nonzero(
        (actions[:, None] == actions) & (actions >= 0) & ~np.eye(len(held), dtype=bool)
    )
    rng = seeded("leakage between betas")
    orders = [np.arange(len(held)), *(rng.permutation(len(held)) for _ in range(SHUFFLES))]
    true, *shuffled = (held[order[first], order[second]].sum() / held.trace() for order in orders)
    more = float(true - np.mean(shuffled))
    return more if more > max(HARMLESS, BEYOND_CHANCE * float(np.std(shuffled))) else 0.0
