"""Split-half reliability of voxels and of patterns (Tarhan & Konkle 2019)."""

from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Responses
from actdecode.data.names import natural

Kind = Literal["auto", "within-set", "cross-set", "both"]

Split: TypeAlias = pd.DataFrame
"""The samples behind one correlation, indexed by row, with their ``subject``, ``condition`` and ``half``."""

FEWEST_CONDITIONS = 3
FEWEST_VOXELS = 10
CUTOFFS = np.arange(20) / 20
USUAL_CUTOFF = 0.3
SLIGHTEST_BEND = 0.02


def find_splits(samples: pd.DataFrame, kind: Kind) -> dict[str, list[Split]]:
    """Return the splits of each kind that `kind` stands for."""
    labels = samples.reset_index(drop=True)
    action = labels["action"].where(labels["action"] != "", labels["stimulus"])
    pair = [labels["subject"], labels["stimulus"]]
    run = _rank(labels["run"], pair).where(labels["run"] != "", labels.groupby(pair).cumcount())
    group = labels["set"].where(labels["set"] != "", _rank(labels["stimulus"], [action]).astype(str))
    rows = labels.assign(action=action, half=run % 2, set=group, side=_rank(group, [action]) % 2)
    repeated = rows[rows.groupby(pair)["half"].transform("nunique") == 2]

    found, reasons = {}, []
    for name in ("within-set", "cross-set") if kind in ("auto", "both") else (kind,):
        splits = _within_set(repeated) if name == "within-set" else _cross_set(rows, repeated)
        if usable := [split for split in map(_paired, splits) if len(split)]:
            found[name] = usable
        else:
            reasons.append(WHY_NOT[name])
    if reasons and not (found and kind == "auto"):
        other = f"Set kind = {next(iter(found))!r}, or remove" if found else "Remove"
        raise InputError(f"{' '.join(reasons)} {other} the voxel selection from this decoder.")
    return found


WHY_NOT = {
    "within-set": (
        f"Within-set reliability needs repeats: {FEWEST_CONDITIONS} or more stimuli that a training subject "
        "saw in two runs. The training data have too few; give betas per run, or per odd and even half."
    ),
    "cross-set": (
        f"Cross-set reliability needs {FEWEST_CONDITIONS} or more actions with training videos from two "
        "sets. The training data have too few, as when 'new-video' holds out one of two sets."
    ),
}


def _within_set(repeated: pd.DataFrame) -> list[Split]:
    """Odd against even repeats, over each set's stimuli. Sets too small to stand alone are pooled."""
    large = repeated.groupby("set")["stimulus"].transform("nunique") >= FEWEST_CONDITIONS
    sets = repeated.groupby(repeated["set"].where(large, ""))
    return [rows.assign(condition=rows["stimulus"]) for _, rows in sets]


def _cross_set(rows: pd.DataFrame, repeated: pd.DataFrame) -> list[Split]:
    """One side of the sets against the other, over actions.

    Where most stimuli repeat, one side's odd runs meet the other's even runs: then each half holds as much
    data as within a set, and a cutoff means the same for both kinds.
    """
    crossed = 2 * len(repeated) > len(rows)
    parts = (
        [part for _, part in repeated.groupby(repeated["half"] == repeated["side"])] if crossed else [rows]
    )
    return [part.assign(condition=part["action"], half=part["side"]) for part in parts]


def _paired(split: Split) -> Split:
    """Keep the conditions that are in both halves, if they are enough for a correlation."""
    split = split[split.groupby("condition")["half"].transform("nunique") == 2]
    return split if split["condition"].nunique() >= FEWEST_CONDITIONS else split[:0]


def _rank(names: pd.Series, groups: list[pd.Series]) -> pd.Series:
    """Count each group's distinct names from 0, in natural order: ``run-2`` comes before ``run-10``."""
    padded = {name: natural(name.casefold()) for name in names.unique()}
    codes = pd.Series(pd.factorize(names.map(padded), sort=True)[0])
    return codes.groupby(groups).rank(method="dense").astype(int) - 1


def split_halves(responses: Responses, kind: Kind) -> dict[str, list[tuple[Array, Array]]]:
    """Return the two (conditions, voxels) group averages of each split of each kind."""
    values = responses.values[:, : len(responses.space)]
    return {
        name: [(_average(values, s[s["half"] == 0]), _average(values, s[s["half"] == 1])) for s in splits]
        for name, splits in find_splits(responses.samples, kind).items()
    }


def _average(values: Array, half: Split) -> Array:
    """Average repeats, then subjects, into (conditions, voxels), with the conditions in sorted order.

    Each subject's baseline is taken out first. Otherwise a condition that one subject lacks would stand
    out in both halves alike, and make noise look reliable.
    """
    from scipy import sparse

    half = half.assign(condition=pd.factorize(half["condition"], sort=True)[0])
    total = np.zeros((half["condition"].max() + 1, values.shape[1]), np.float32)
    seen, baselines = np.zeros((len(total), 1), np.float32), []
    for _, own in half.groupby("subject"):
        conditions, cell, repeats = np.unique(own["condition"], return_inverse=True, return_counts=True)
        shares = (1 / repeats[cell]).astype(np.float32)
        means = sparse.csr_array((shares, (cell, own.index)), shape=(len(conditions), len(values))) @ values
        baselines.append(means.mean(axis=0, dtype=float).astype(np.float32))
        total[conditions] += means - baselines[-1]
        seen[conditions] += 1
    return total / seen + np.mean(baselines, axis=0)


def voxel_reliability(halves: list[tuple[Array, Array]]) -> Array:
    """Return each voxel's correlation over conditions, averaged over the splits by their size."""
    maps = [np.einsum("cv,cv->v", _unit(first), _unit(second)) for first, second in halves]
    return np.average(maps, axis=0, weights=[len(first) for first, _ in halves])


def _unit(half: Array) -> Array:
    """Centre each column and scale it to length 1; or to 0, if it varies only by float32's rounding."""
    mean = half.mean(axis=0, dtype=float)
    centred = half - mean
    length = np.linalg.norm(centred, axis=0)
    return centred / np.where(length > 1e-6 * np.abs(mean) * len(half) ** 0.5, length, np.inf)


def pattern_reliability(halves: list[tuple[Array, Array]], reliability: Array) -> pd.DataFrame:
    """Return the mean correlation between the halves' patterns, on the voxels that pass each cutoff."""
    passes = (reliability[:, None] > CUTOFFS).astype(float)
    voxels = passes.sum(axis=0)
    mean = passes / np.maximum(voxels, 1)
    correlations = []
    for pair in halves:
        a, b = (half - half.mean(axis=1, dtype=float, keepdims=True) for half in pair)
        ab, aa, bb = ((x * y) @ mean - (x @ mean) * (y @ mean) for x, y in ((a, b), (a, a), (b, b)))
        correlations.append(ab / np.sqrt(np.where(aa * bb > 0, aa * bb, np.inf)))
    patterns = np.where(voxels >= FEWEST_VOXELS, np.concatenate(correlations).mean(axis=0), np.nan)
    return pd.DataFrame({"cutoff": CUTOFFS, "voxels": voxels.astype(int), "reliability": patterns})


def knee(curve: pd.DataFrame) -> float:
    """Return where a curve stands highest above a line from its start; the usual cutoff if it never bends.

    The line may end at any later cutoff, since curves climb again once the cutoff eats into good voxels.
    A fall counts as level, or the point where a curve starts to drop would pass for its knee.
    """
    height = curve["reliability"].dropna().cummax().to_numpy()
    bend, step = SLIGHTEST_BEND, None
    for end in range(2, len(height)):
        above = height[: end + 1] - np.linspace(height[0], height[end], end + 1)
        if above.max() > bend:
            bend, step = above.max(), above.argmax()
    return USUAL_CUTOFF if step is None else float(CUTOFFS[step])
