"""Finding the head in a run that has no mask."""

import numpy as np

from actdecode.data import Array
from actdecode.fmri.formats import Image

BACKGROUND = 0.1
"""Voxels darker than this share of the brightest tissue are outside the head."""
SAMPLED_VOLUMES = 10


def head(image: Image) -> Array:
    """Return the columns of a volume that are not background, judged from its first few volumes.

    Voxels that are not finite are kept, so that they are counted when they are dropped.
    """
    sample = image.read(np.arange(min(image.rows, SAMPLED_VOLUMES)))
    finite = np.isfinite(sample).all(axis=0)
    sample[:, ~finite] = 0
    mean, spread = sample.mean(axis=0), sample.std(axis=0)
    keep = (spread > 0) | (mean != 0)
    if not spread.any():  # the run starts with padding, which shows nothing
        return np.arange(len(keep))
    bright = np.percentile(mean[keep], 98)
    # Data whose mean was removed have no background to find.
    if bright > 5 * np.median(spread[keep & (mean >= bright)]):
        keep = mean > BACKGROUND * bright
    return np.flatnonzero(keep | ~finite)
