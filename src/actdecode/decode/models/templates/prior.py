"""Kernel priors over templates: what one video's response says about another's."""

from collections.abc import Sequence

import numpy as np

from actdecode.data import Array, Readout
from actdecode.decode.targets import unit_rows

STEPS = 15


def krige(
    gram: Array, kernels: Sequence[Array], crosses: Sequence[Array], start: Sequence[float] = ()
) -> Array:
    """Return the (templates, targets) mixtures of known templates that best predict some unknown ones.

    Parameters
    ----------
    gram : (templates, templates)
        The known templates' inner products.
    kernels : each (templates, templates)
        Ways in which templates may be alike. They are weighted by maximum likelihood, beside a part that is
        each template's own.
    crosses : each (templates, targets)
        The same kernels, between the known templates and the unknown.
    start
        The kernels' first weights, where the templates' own part has 1. Kernels that the templates cannot
        tell apart stay in this proportion. By default, all are 1.
    """
    stack = np.array([np.eye(len(gram)), *kernels])
    gram = gram * len(gram) / (np.trace(gram) or 1) + 1e-3 * stack[0]
    weights = np.array([1, *(start or [1.0] * len(kernels))])
    weights /= weights.sum()
    flat = stack.reshape(len(stack), -1)
    for _ in range(STEPS):  # a majorise-minimise update, which keeps the weights positive
        precision = np.linalg.inv((weights @ flat).reshape(gram.shape))
        explained, expected = flat @ (precision @ gram @ precision).ravel(), flat @ precision.ravel()
        weights *= np.sqrt(np.maximum(explained, 0) / np.maximum(expected, 1e-12))
    cross = np.tensordot(weights[1:], np.array(crosses), 1)
    return np.linalg.solve((weights @ flat).reshape(gram.shape), cross)


def directions(rows: Array, reference: Array) -> Array:
    """Standardise features as some reference rows are, and give each row the length 1."""
    spread = reference.std(axis=0)
    return unit_rows((rows - reference.mean(axis=0)) / (spread + 0.1 * spread.mean() + 1e-12))


def meanings(actions: Sequence[str] | Array, readout: Readout, known: Sequence[str] | Array) -> Array:
    """Return (actions, units) directions of the readout's rows, from the centre of the `known` actions'.

    An action that the readout lacks gets zeros, which makes it like no other.
    """
    rows, centre = readout.rows(actions), readout.rows(np.unique(known))
    origin = readout.weight[centre[centre >= 0]].mean(axis=0) if (centre >= 0).any() else 0
    return unit_rows(readout.weight[rows] - origin) * (rows >= 0)[:, None]
