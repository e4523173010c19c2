"""What the fitted runs say about the data, as sentences. Nothing here changes a beta."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from actdecode.data import Array, Arrays, listing
from actdecode.fmri.bids.runs import Run
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.fmri.glm.timing import NATURAL, best_shift

HIGH_INFLATION = 10.0


def dropped(fits: Sequence[Arrays]) -> list[str]:
    """Count the voxels that could not be fitted."""
    counts = np.array([fit["dropped"] for fit in fits])
    return [
        f"Voxels that are {cause} were dropped: {'up to ' * bool(np.ptp(count))}{count.max():,} in each run."
        for cause, count in zip(("NaN or infinite", "constant"), counts.T, strict=True)
        if count.any()
    ]


def design(
    samples: pd.DataFrame, inflation: Array, efficiency: Array, limit: float, settings: BidsSettings
) -> list[str]:
    """Report each sample's variance inflation and its design's efficiency. Damping started at `limit`."""
    places = (samples["subject"] + " " + samples["run"]).str.strip().to_numpy()
    notes = [
        f"The design's variance inflation is {np.median(inflation):,.1f} for the median beta, and at most "
        f"{inflation.max():,.1f}. Its efficiency for differences between stimuli is "
        f"{np.median(efficiency):.2g} at the median, and {efficiency.min():.2g} at worst "
        f"({places[efficiency.argmin()]})."
    ]
    if count := (inflation > HIGH_INFLATION).sum():
        worst = [f"{samples['stimulus'][row]} in {places[row]}" for row in np.argsort(-inflation)[:count]]
        note = (
            f"{count:,} of {len(samples):,} betas have a variance inflation above {HIGH_INFLATION:g}: "
            f"{listing(worst, 3)}. Other events, drifts or confounds resemble their regressors."
        )
        if settings.betas != "trial" and limit < inflation.max():
            note += " The contrasts that are measured worst are damped."
        if settings.betas == "run":
            note += ' With betas = "half" or "video", runs make up for each other.'
        notes.append(note)
    return notes


def leakage(excess: float, limit: float, settings: BidsSettings) -> list[str]:
    """Say that the order of events mixes an action's videos, and what was done about it."""
    if not excess:
        return []
    cause = "The videos of an action keep the same distance from each other in the runs"
    if settings.betas == "trial":
        return [
            f"{cause}, so each trial's beta holds {excess:.0%} of the response to the others. That inflates "
            """'new-video'. For that protocol, use betas = "run"."""
        ]
    return [
        f"{cause}. Damping would have let {excess:.1%} of their responses into each other's betas, and "
        f"inflated 'new-video', so max_inflation was raised to {limit:g}. The betas are noisier for it."
    ]


def timing(runs: Sequence[Run], fits: Sequence[Arrays], offset: float) -> list[str]:
    """Say whether the responses come earlier or later than predicted, in everyone or in some subjects."""
    curves = np.array([fit["timing"] for fit in fits])
    subjects = np.array([run.subject for run in runs])
    shifts = {subject: best_shift(curves[subjects == subject]) for subject in np.unique(subjects).tolist()}
    notes = []
    if common := best_shift(curves):
        notes.append(
            f"The responses come about {_lag(common)} than the events predict. Check how the onsets were "
            f"logged, and try onset_offset = {offset + common:g} under [responses]."
        )
    return notes + [
        f"The responses of {subject} come about {_lag(shift)} than the events predict. Check their onsets."
        for subject, shift in shifts.items()
        if shift and abs(shift - common) > NATURAL
    ]


def _lag(shift: float) -> str:
    return f"{abs(shift):g} s {'later' if shift > 0 else 'earlier'}"
