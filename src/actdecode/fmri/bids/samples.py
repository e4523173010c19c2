"""The samples that runs yield: their labels, and their betas over runs."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from actdecode.data import Array, Arrays, Responses, Space, listing
from actdecode.data.responses import TIMES
from actdecode.fmri import glm
from actdecode.fmri.bids import checks, leakage
from actdecode.fmri.bids.runs import Run
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.fmri.columns import agreed

EASING = np.array([1, 1e1, 1e2, 1e3, 1e8])
"""The multiples of `max_inflation` to try in turn. The last damps nothing."""


def label(runs: Sequence[Run], betas: Sequence[Array], spaces: Sequence[Space]) -> list[Responses]:
    """Label each run's (conditions, voxels) betas."""
    actions = _actions(runs)
    parts = []
    for run, values, space in zip(runs, betas, spaces, strict=True):
        named = [min(actions[name]) if len(actions[name]) == 1 else "" for name in run.conditions.stimulus]
        part = Responses.of(values, space, subject=run.subject, run=run.label, source=str(run.bold[0]))
        parts.append(part.assign(action=named, **run.entities, **run.conditions.labels))
    return parts


def ambiguous(runs: Sequence[Run]) -> list[str]:
    """Name the stimuli to which the events give more than one action."""
    names = [f"{name}: {' or '.join(sorted(seen))}" for name, seen in _actions(runs).items() if len(seen) > 1]
    note = (
        f"The events give some stimuli several actions, so they get none: {listing(names, 3)}. Give their "
        "actions in a stimulus table, or list the trial types that are not actions under 'nuisance'."
    )
    return [note] if names else []


def merge(samples: pd.DataFrame, betas: str) -> tuple[pd.DataFrame, Array, list[str]]:
    """Return the samples that per-run samples become, the row of them that each goes to, and notes.

    Odd and even are counted among the runs of a subject that show the stimulus. A sample that pools runs has no
    time, and keeps the labels that its runs agree on. Where no stimulus is in two runs, there is nothing to pool.
    """
    turn = samples.groupby(["subject", "stimulus"]).cumcount().to_numpy()
    if betas in ("run", "trial") or not turn.any():
        return samples, np.arange(len(samples)), []
    merged = samples.assign(run=np.where(turn % 2, "even", "odd") if betas == "half" else "")
    rows = merged.groupby(["subject", "run", "stimulus"], sort=False).ngroup().to_numpy()
    mixed = (merged["run"].groupby([samples["subject"], samples["run"]]).nunique() > 1).any()
    note = (
        "Some runs are odd for one stimulus and even for another, so the halves share some noise. To test "
        'within a subject, use betas = "run".'
    )
    pooled = agreed(merged.drop(columns=list(TIMES)), rows).reindex(columns=samples.columns)
    pooled["source"] = merged["source"].groupby(rows).first()
    # Were only some samples to keep their session, one half would pass for two runs that share no noise.
    scans = [name for name in ("session", "task") if name in pooled and (pooled[name] == "").any()]
    return pooled.assign(**dict.fromkeys(scans, "")), rows, [note] if mixed else []


def combine(per_run: Responses, actions: Array, fits: Sequence[Arrays], settings: BidsSettings) -> Responses:
    """Turn each run's least-squares betas into the samples that are asked for, and check the design.

    Parameters
    ----------
    per_run
        The betas of every run, in the order of `fits`.
    actions : (samples,)
        They decide only whether damping must be eased, for the whole study alike.
    fits
        What `betas.fit_run` returned for each run.
    """
    samples, rows, notes = merge(per_run.samples, settings.betas)
    pool = partial(_pool, samples, rows, fits, settings.betas == "trial")
    stimuli = per_run.label("stimulus")
    probes, voxels = leakage.probes(stimuli, fits), pd.Series(actions).groupby(stimuli, sort=False).first()
    easing = EASING[:1] if settings.betas == "trial" else EASING  # The betas of trials are never damped.
    excesses = []
    for limit in settings.max_inflation * easing:
        excesses.append(leakage.excess(pool(probes, limit)[0], samples["stimulus"].to_numpy(), voxels))
        if not excesses[-1]:
            break
    values, inflation, efficiency = pool(per_run.values, limit)
    notes += checks.design(samples, inflation, efficiency, limit, settings)
    notes += checks.leakage(excesses[0], limit, settings)
    return Responses(values, samples, per_run.spaces, (*per_run.notes, *notes))


def _pool(
    samples: pd.DataFrame, rows: Array, fits: Sequence[Arrays], trials: bool, betas: Array, limit: float
) -> tuple[Array, Array, Array]:
    """Return the samples' values, variance inflation and efficiency. `rows` is the sample of each of `betas`."""
    units = samples.groupby(["subject", "run"], sort=False).ngroup().to_numpy()
    parts: dict[int, list[tuple[glm.Estimate, Array, Array]]] = defaultdict(list)
    edges = np.cumsum([0, *(len(fit["alone"]) for fit in fits)])
    for fit, start, stop in zip(fits, edges, edges[1:], strict=False):
        estimate = glm.Estimate(betas[start:stop], fit["covariance"], fit["alone"])
        for unit in np.unique(units[targets := rows[start:stop]]):
            parts[unit].append((estimate, units[targets] == unit, targets))

    values = np.empty((len(samples), betas.shape[1]), np.float32)
    inflation, efficiency = np.empty((2, len(samples)))
    for unit, members in parts.items():
        own = np.flatnonzero(units == unit)
        estimates = [estimate.part(chosen) for estimate, chosen, _ in members]
        places = [np.searchsorted(own, targets[chosen]) for _, chosen, targets in members]
        joint = estimates[0] if trials else glm.pool(estimates, places, limit)
        values[own], inflation[own], efficiency[own] = joint.betas, joint.inflation, joint.efficiency
    return values, inflation, efficiency


def _actions(runs: Sequence[Run]) -> dict[str, set[str]]:
    actions: dict[str, set[str]] = defaultdict(set)
    for run in runs:
        for stimulus, action in run.conditions.actions:
            actions[stimulus] |= {action} - {""}
    return actions
