"""The cached work on one run: from its BOLD file to betas and to what the data checks need."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from actdecode.data import Array, InputError, Space, listing
from actdecode.fmri import glm
from actdecode.fmri.bids.masks import head
from actdecode.fmri.bids.runs import Run
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.fmri.formats import Image, open_image
from actdecode.fmri.images import masked, read_mask, resample_mask
from actdecode.store.digest import digest
from actdecode.store.memory import require_memory
from actdecode.store.runner import Task

VERSION = 2
MODEL = {"smoothing", "high_pass", "hrf", "ar_order", "scaling"}
COPIES = 3
"""A run is in memory up to this many times over while it is fitted."""


def task(run: Run, content: str, mask: Space | None, settings: BidsSettings) -> Task:
    """Return the task that fits a run whose BOLD has the digest `content`. Labels are not in its key."""
    confounds = run.confounds and (run.confounds.values, run.confounds.filtered)
    data = content, run.brain, mask, run.grid.name
    design = run.times, run.conditions.events, run.conditions.others, confounds, settings.betas == "trial"
    key = digest("glm", VERSION, data, design, settings.model_dump(include=MODEL))
    return Task(key, partial(fit_run, run, mask, settings))


def fit_run(run: Run, mask: Space | None, settings: BidsSettings) -> dict[str, Any]:
    """Return (conditions, voxels) ``betas``, their ``space``, and the figures behind the data checks."""
    from actdecode.fmri.glm.smooth import smooth

    design = build_design(run, settings)
    series, space, dropped = _load(run, mask)
    if settings.smoothing and space.kind == "nifti":
        smooth(series, space, settings.smoothing)
    # The mask is applied after smoothing, so that a voxel's beta does not depend on which mask it is in.
    if mask is not None:
        inside = resample_mask(mask, space)
        if not inside.any():
            raise InputError(
                f"No usable voxel of {run.bold[0]} lies in the mask. Check that they belong together."
            )
        series, space = series[inside], space[inside]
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


def build_design(run: Run, settings: BidsSettings) -> glm.Design:
    """Return a run's design, or refuse one whose stimuli cannot be told apart."""
    design = glm.Design.of(
        run.times,
        run.conditions.events,
        run.conditions.others,
        run.confounds.values if run.confounds else None,
        hrf=settings.hrf,
        high_pass=0 if run.confounds and run.confounds.filtered else settings.high_pass,
        separate=settings.betas == "trial",
    )
    if len(tied := design.inseparable()):
        raise InputError(
            f"{run.events_file}: the responses to {listing(run.conditions.stimulus[n] for n in tied)} "
            f"cannot be told from each other, from other events or from the confounds of {run.bold[0].name}. "
            "Look for events that always coincide: keep one of them, or list the others under 'baseline'."
        )
    return design


def voxels_to_read(run: Run, image: Image, mask: Space | None) -> Array:
    """Return the columns in fMRIPrep's brain mask. Without one, those of the head and of the user's mask."""
    if run.brain is not None:
        return masked(image, read_mask(run.brain))[0]
    if image.space.kind != "nifti":
        return np.arange(len(image.space))
    if mask is None:
        return head(image)
    return np.union1d(head(image), np.flatnonzero(resample_mask(mask, image.space)))


def _load(run: Run, mask: Space | None) -> tuple[Array, Space, tuple[int, int]]:
    """Return (voxels, volumes) series, their space, and how many voxels were not finite and were constant."""
    image = open_image(run.bold)
    columns = voxels_to_read(run, image, mask)
    require_memory(
        COPIES * 4 * image.rows * len(columns), f"Fitting {image}", "Resample the runs to larger voxels."
    )
    values = image.read(columns=columns)
    low, high = values.min(axis=0), values.max(axis=0)
    finite = np.isfinite(low) & np.isfinite(high)
    usable = finite & (low < high)
    if not usable.any():
        raise InputError(
            f"{image} has no voxel that is finite in every volume and varies over time. Check the file and "
            "its mask."
        )
    space = replace(image.space[columns[usable]], name=run.grid.name)
    return values.T[usable], space, (int((~finite).sum()), int((finite & ~usable).sum()))
