"""Refusing what stands on both sides of a split under two names: a response, or a video."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from actdecode.data import Array, InputError, Responses
from actdecode.evaluation.folds import Fold
from actdecode.store.digest import seeded

FEWEST_VOXELS, MOST_VOXELS, SKETCH = 16, 512, 12
FEWEST_TO_Z_SCORE = 4
"""Z-scoring fewer responses than this makes unrelated ones look like copies."""
RAW, SCALED = 1e-10, 1e-5
"""How near to 1 two responses must correlate to be copies. Raw ones may share a baseline that dwarfs their noise."""


def refuse_copies(responses: Responses, folds: Sequence[Fold]) -> None:
    """Refuse a test response that is also learnt from, even in other units or with each voxel rescaled."""
    pairs = np.vstack([np.zeros((0, 2), int), *_copies(responses)])
    pairs = np.r_[pairs, pairs[:, ::-1]]
    for fold in folds if len(pairs) else ():
        across = np.isin(pairs[:, 0], fold.test) & np.isin(pairs[:, 1], np.r_[fold.train, fold.calibration])
        if across.any():
            tested, learnt = (_describe(responses, row) for row in pairs[across][0])
            raise InputError(
                f"{tested} is a copy of {learnt}, so it would be both learnt from and tested. That fold has "
                f"{across.sum():,} such pairs. Remove the copies, and check that no file is listed under two names."
            )


def refuse_twins(responses: Responses, folds: Sequence[Fold], twins: Sequence[tuple[str, str]]) -> None:
    """Refuse folds that test a video as new while they learn from its twin: the same footage under another name."""
    stimulus = responses.label("stimulus")
    for fold in folds if twins else ():
        tested = set(stimulus[fold.test].tolist())
        for learnt in (set(stimulus[rows].tolist()) for rows in (fold.train, fold.calibration)):
            for pair in twins:
                for new, known in (pair, pair[::-1]):
                    if new in tested and new not in learnt and known in learnt:
                        raise InputError(
                            f"the stimuli {new!r} and {known!r} are the same file, or overlapping spans of it, so "
                            "the same footage would be both learnt from and tested. Give them one name, or put "
                            "them in one 'set'."
                        )


def _copies(responses: Responses) -> Iterator[Array]:
    """Yield (pairs, 2) positions of copies: among the responses as they are, and with each subject's z-scored."""
    width = min(map(len, responses.spaces.values()))
    if not responses.values.size or width < FEWEST_VOXELS:
        return
    columns = np.unique(np.linspace(0, width - 1, MOST_VOXELS).astype(int))
    rows = responses.values[:, columns].astype(float)
    yield _alike(rows, RAW)
    subject = responses.label("subject")
    for name in responses.subjects:
        own = rows[subject == name] - rows[subject == name].mean(axis=0)
        spread = own.std(axis=0)
        rows[subject == name] = own / np.where(spread > 0, spread, 1) * (len(own) >= FEWEST_TO_Z_SCORE)
    yield _alike(rows, SCALED)


def _alike(rows: Array, tolerance: float) -> Array:
    """Return the (pairs, 2) rows that correlate within a tolerance of 1. A random sketch finds the candidates."""
    from scipy.spatial import KDTree

    centred = rows - rows.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1)
    varied = np.flatnonzero(lengths > 1e-9 * lengths.max())
    if len(varied) < 2:
        return np.zeros((0, 2), int)
    units = centred[varied] / lengths[varied, None]
    axes = np.linalg.qr(seeded("sketch").standard_normal((rows.shape[1], SKETCH)))[0]
    pairs = KDTree(units @ axes).query_pairs((2 * tolerance) ** 0.5, output_type="ndarray")[:100_000]
    alike = np.einsum("pv,pv->p", units[pairs[:, 0]], units[pairs[:, 1]]) > 1 - tolerance
    return varied[pairs[alike]]


def _describe(responses: Responses, row: int) -> str:
    sample = responses.samples.iloc[row]
    run = f" in run {sample['run']}" if sample["run"] else ""
    source = f" ({Path(sample['source']).name})" if sample["source"] else ""
    return f"the response of {sample['subject']!r} to {sample['stimulus']!r}{run}{source}"
