"""The noise ceiling: how much of a subject's responses any model could predict.

What can be predicted is what replicates. Two measurements of the same videos have independent noise, so their
covariance over the videos is an unbiased estimate of that part's variance, however noisy either is.
"""

import numpy as np

from actdecode.data import Array
from actdecode.decode.training import TrainingSet
from actdecode.evaluation.timeline import codes


def signal_variance(scaled: TrainingSet, rows: Array, own: bool) -> Array:
    """Return the (voxels,) variance over videos of what replicates in one subject's responses.

    Parameters
    ----------
    scaled
        All the responses.
    rows
        The positions of that subject's tested samples.
    own
        Whether the model learnt from this subject. The replicates are then their other runs. Otherwise they are
        the other subjects, since no model could know what is particular to a new person.

    Returns
    -------
    NaN if the videos have no replicates. Where there is no signal, it is as often negative as positive.
    """
    video, same = scaled.stimulus, scaled.subject == scaled.subject[rows[0]]
    unit, pool = (scaled.responses.scans, same) if own else (scaled.subject, ~same)
    products, freedom = np.zeros(scaled.responses.values.shape[1]), 0
    for name in np.unique(unit[rows]):
        first = rows[unit[rows] == name]
        second = np.flatnonzero(pool & (unit != name) & np.isin(video, video[first]))
        first = first[np.isin(video[first], video[second])]
        if len(first):
            numbers = np.split(codes(video[np.r_[first, second]]), [len(first)])
            tested, replicate = scaled.means(first, numbers[0]), scaled.means(second, numbers[1])
            products += np.einsum("sv,sv->v", tested - tested.mean(axis=0), replicate)
            freedom += len(tested) - 1
    return products / (freedom or np.nan)
