"""A narrow `fc1` without fine-tuning: a departure from the paper for those who have no Kinetics clips."""

from collections.abc import Sequence

import numpy as np

from actdecode.data import Array, Readout


def narrow_basis(readout: Readout, actions: Sequence[str], width: int) -> Array:
    """Return an orthonormal (units, width) basis that holds the actions' classifier rows, so their logits stay exact.

    The rest of the basis is what the whole classifier uses most. It widens if the actions need more room.
    """
    weight = readout.weight.astype(float)
    basis = _span(weight[readout.rows(actions)])
    rest = _span(weight - weight @ basis @ basis.T, float(np.linalg.norm(weight)))
    return np.c_[basis, rest[:, : max(width - basis.shape[1], 0)]].astype(np.float32)


def _span(rows: Array, scale: float = 0) -> Array:
    """Return an orthonormal (units, rank) basis of some rows, from the strongest direction to the weakest."""
    _, strengths, axes = np.linalg.svd(rows, full_matrices=False)
    axes = axes[strengths > 1e-6 * (scale or strengths[0])]
    return (axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]).T
