"""Centred rows' inner products, from which PCA and ridge work.

Folds share most of their subjects, so the products of two subjects' rows are remembered. They are found by the
rows' content alone, so a fit can reuse only what it would have computed from its own training data.
"""

from itertools import combinations_with_replacement

import numpy as np

from actdecode.data import Array
from actdecode.store.digest import digest

FEWEST_ROWS = 32
"""Groups smaller than this, on average, make products that are too small to be efficient."""
MOST_VALUES = 1 << 25

_remembered: dict[tuple[str, str], Array] = {}


def centre(rows: Array, groups: Array) -> tuple[Array, Array]:
    """Centre (samples, voxels) rows in place, and return their mean and their float64 inner products.

    `groups` is (samples,) codes of what folds keep or leave out whole. It changes only the time taken.
    """
    edges = np.flatnonzero(np.diff(groups)) + 1
    parts = np.split(rows, edges if len(rows) >= FEWEST_ROWS * (len(edges) + 1) else [])
    sizes = [len(part) for part in parts]
    means = np.array([part.mean(axis=0, dtype=float) for part in parts], np.float32)
    mean = np.average(means, axis=0, weights=sizes).astype(np.float32)
    # A row is its difference from its group's mean, which no fold changes, plus the group's offset.
    for part, own in zip(parts, means, strict=True):
        part -= own
    offsets, group = means - mean, np.repeat(np.arange(len(parts)), sizes)
    cross = (rows @ offsets.T + (offsets @ offsets.T)[group] / 2).astype(float)[:, group]
    gram = _within(parts) + cross + cross.T
    for part, offset in zip(parts, offsets, strict=True):
        part += offset
    return mean, gram


def _within(parts: list[Array]) -> Array:
    if sum(product.size for product in list(_remembered.values())) > MOST_VALUES:
        _remembered.clear()
    keys, products = list(map(digest, parts)), {}
    pairs = list(combinations_with_replacement(range(len(parts)), 2))
    # In an order of their own, so that folds which start together do not compute the same products.
    for first, second in sorted(pairs, key=lambda pair: digest(keys[0], keys[-1], pair)):
        if (product := _remembered.get(key := (keys[first], keys[second]))) is None:
            product = parts[first] @ parts[second].T
        if len(parts) > 1:
            _remembered[key] = product
        products[first, second], products[second, first] = product, product.T
    return np.block(
        [[products[first, second] for second in range(len(parts))] for first in range(len(parts))]
    )
