"""The cached work on one run: from its BOLD file to betas and to what the data checks need."""

from functools import partial
from typing import Any

import numpy as np

from actdecode.data import InputError, Space
from actdecode.fmri import glm
from actdecode.fmri.bids import voxels
from actdecode.fmri.bids.runs import Run, build_design
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.store.digest import digest
from actdecode.store.runner import Task

VERSION = 2
MODEL = {"smoothing", "high_pass", "hrf", "ar_order", "scaling"}


def task(run: Run, content: str, mask: Space | None, settings: BidsSettings) -> Task:
    """Return the task that fits a run whose BOLD has the digest `content`. Labels are not in its key."""
    confounds = run.confounds and (run.confounds.values, run.confounds.filtered)
    data = content, run.brain, mask, run.grid.name
    design = run.times, run.conditions.events, run.conditions.others, confounds, settings.betas == "trial"
    key = digest("glm", VERSION, data, design, settings.model_dump(include=MODEL))
    return Task(key, partial(fit_run, run, mask, settings))


def fit_run(run: Run, mask: Space | None, settings: BidsSettings) -> dict[str, Any]:
    """Return (conditions, voxels) ``betas``, their ``space``, and the figures behind the data checks."""
    design = build_design(run, settings)
    series, space, dropped = voxels.load(run, mask, settings.smoothing)
    if settings.scaling == "percent" and (series.mean(axis=1) <= series.std(axis=1)).mean() > 0.5:
        raise InputError(f'{run.bold[0]} has had its mean removed, so scaling = "percent" has no meaning.')
    covariance, alone = design.variances()
    return {
        "betas": glm.fit(series, design, settings.ar_order, settings.scaling),
        "timing": glm.timing_curve(series, design, run.times, run.conditions.events, settings.hrf),
        "covariance": covariance,
        "alone": alone,
        "resolution": (design.estimator() @ design.task).astype(np.float32),
        "dropped": np.array(dropped),
        "space": space,
    }
