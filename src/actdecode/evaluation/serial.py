"""Whether responses with no onsets were listed in the order of time, judged from the responses themselves."""

import numpy as np

from actdecode.data import Responses
from actdecode.evaluation.timeline import Timeline
from actdecode.store.digest import seeded

SHUFFLES, SERIAL_LEVEL = 999, 0.01
MOST_VOXELS, LONGEST_RUN = 1000, 1500


def listed_in_time(responses: Responses, time: Timeline) -> float:
    """Return the p-value that responses which follow each other in the list are more alike than their actions explain.

    The comparison is with shuffles of the videos within each block of an action, alike for all subjects. So a list
    that is only sorted by action, with like actions together, does not pass for time.
    """
    if not (width := min(map(len, responses.spaces.values()), default=0)) or not responses.values.size:
        return 1.0
    columns = np.unique(np.linspace(0, width - 1, MOST_VOXELS).astype(int))
    rng, streak = seeded("serial"), time.streaks(time.action)
    places = rng.random((SHUFFLES, time.stimulus.max() + 1))
    likeness = np.zeros(1 + SHUFFLES)
    for scan in np.unique(time.scan[~time.timed]):
        rows = np.flatnonzero(time.scan == scan)[:LONGEST_RUN]
        centred = responses.values[np.ix_(rows, columns)].astype(float)
        centred -= centred.mean(axis=0)
        products = centred @ centred.T / (np.square(centred).mean() or 1)
        shuffled = np.argsort(streak[rows] + places[:, time.stimulus[rows]], axis=1, kind="stable")
        orders = np.vstack([np.arange(len(rows)), shuffled])
        likeness += products[orders[:, :-1], orders[:, 1:]].sum(axis=1)
    return float(np.mean(likeness >= likeness[0] - 1e-9 * abs(likeness[0])))
