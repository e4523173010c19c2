"""Ridge regression solved over its inputs, for when those are fewer than the samples."""

import numpy as np

from actdecode.data import Array


def primal_path(inputs: Array, targets: Array, blocks: Array, penalties: Array) -> tuple[Array, Array]:
    """Fit a ridge regression with a free intercept under each penalty, and with each block left out.

    Parameters
    ----------
    inputs : (samples, inputs) float32
        Centred.
    targets : (samples, outputs)
    blocks : (samples,) int
        With one block, samples are left out one at a time.
    penalties : (penalties,)

    Returns
    -------
    weights : (penalties, inputs + 1, outputs)
        The last row is the intercept.
    held_out : (penalties, samples, outputs)
        The predictions made without each sample's block.
    """
    design = np.c_[inputs, np.ones(len(inputs), np.float32)]
    groups = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]
    if len(groups) > 1 and len(inputs) / len(groups) > inputs.shape[1] / 2:
        return _by_refitting(design, targets, groups, penalties)
    return _by_leverage(design, targets, groups, penalties)


def _by_refitting(
    design: Array, targets: Array, groups: list[Array], penalties: Array
) -> tuple[Array, Array]:
    """For large blocks: take each one's products from the totals, and solve again."""
    from scipy.linalg import cho_factor, cho_solve

    def solve(gram: Array, cross: Array, penalty: float) -> Array:
        shrunk, size = gram.copy(), len(gram)
        shrunk.flat[: -1 : size + 1] += penalty
        return cho_solve(
            cho_factor(shrunk.T, overwrite_a=True, check_finite=False), cross, check_finite=False
        )

    parts = [design[rows] for rows in groups]
    grams = [part.T @ part for part in parts]
    crosses = [part.T @ targets[rows] for part, rows in zip(parts, groups, strict=True)]
    gram, cross = np.sum(grams, axis=0, dtype=float), np.sum(crosses, axis=0, dtype=float)
    # Single precision is twice as quick, and exact enough unless a penalty is very small.
    precision = np.float32 if penalties.min() > 1e-6 * np.trace(gram) else float
    held_out = np.empty((len(penalties), *targets.shape), np.float32)
    for rows, part, own_gram, own_cross in zip(groups, parts, grams, crosses, strict=True):
        rest = (gram - own_gram).astype(precision), (cross - own_cross).astype(precision)
        for number, penalty in enumerate(penalties):
            held_out[number, rows] = part @ solve(*rest, penalty)
    return np.array([solve(gram, cross, penalty) for penalty in penalties], np.float32), held_out


def _by_leverage(design: Array, targets: Array, groups: list[Array], penalties: Array) -> tuple[Array, Array]:
    """For small blocks: inflate the whole fit's errors by each block's part of the hat matrix."""
    samples = len(design)
    power, axes = np.linalg.eigh((design[:, :-1].T @ design[:, :-1]).astype(float))
    scores = design[:, :-1] @ axes.astype(np.float32)
    cross, mean = scores.T @ targets, targets.mean(axis=0)
    weights, held_out = [], np.empty((len(penalties), *targets.shape), np.float32)
    for number, penalty in enumerate(penalties):
        shrink = (1 / (np.maximum(power, 0) + penalty)).astype(np.float32)
        rotated = shrink[:, None] * cross
        errors = targets - mean - scores @ rotated
        if len(groups) == 1:
            errors /= (1 - 1 / samples - np.square(scores) @ shrink)[:, None]
        for rows in groups if len(groups) > 1 else ():
            hat = (scores[rows] * shrink) @ scores[rows].T + 1 / samples
            errors[rows] = np.linalg.solve(np.eye(len(rows)) - hat, errors[rows])
        held_out[number] = targets - errors
        weights.append(np.vstack([axes @ rotated, mean]))
    return np.array(weights, np.float32), held_out
