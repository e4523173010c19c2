"""Whether the times of events can be seconds, judged by the length of their run."""

from pathlib import Path

import numpy as np

from actdecode.data import Array, InputError

FEWEST_EVENTS = 4
"""Fewer events than this say too little about their unit."""
USUAL_REST = 32.0
"""Seconds that a run may go on after its last event without raising a doubt."""
MOST = 0.75
"""Events that reach this share of the way through a run fill it."""
MOST_AT_ONCE = 10
"""Events may overlap, but not so much that they fill their run more than this many times."""


def require_seconds(path: Path, onset: Array, duration: Array, volumes: int, tr: float) -> None:
    """Refuse events that fit their run badly as seconds, and well as scans, milliseconds or minutes.

    Parameters
    ----------
    path
        The events' file, for the message.
    onset, duration : (events,)
        Of every row, baseline included. NaN where unknown.
    volumes, tr
        The length of the run, and the seconds between its volumes.
    """
    known = np.isfinite(onset)
    onset, duration = onset[known], np.nan_to_num(duration[known])
    if len(onset) < FEWEST_EVENTS:
        return
    length, last, end = volumes * tr, onset.max(), (onset + duration).max()
    early, late = length - end > USUAL_REST, (onset > length).sum() > 1
    # Events that end early are suspect if a longer unit would stretch them over the run, and late ones if a
    # shorter unit would shrink them into it.
    for unit, seconds in ("milliseconds", 0.001), ("minutes", 60), ("scans", tr):
        fits = last * seconds <= length + tr
        stretches = early and seconds > 1 and (end < MOST * length or length - end * seconds <= USUAL_REST)
        shrinks = late and (unit == "milliseconds" or end * seconds > MOST * length)
        if fits and (stretches or (shrinks and end * seconds > length / 10)):
            raise InputError(
                f"{path}: the events end at {end:g} s, but the run lasts {length:g} s. They would fit it if "
                f"their onsets were counted in {unit}. Give onsets and durations in seconds. If they are, and "
                f"the {'design' if early else 'scan'} really ends early, write ends_early = true under "
                "[responses]."
            )


def require_short(path: Path, duration: Array, length: float) -> None:
    """Refuse (events,) durations that together would fill a run of `length` seconds many times over."""
    if np.nansum(duration) > MOST_AT_ONCE * length:
        raise InputError(
            f"{path}: the durations add up to {np.nansum(duration):g} s, but the run lasts {length:g} s. Give "
            "them in seconds, not milliseconds."
        )
