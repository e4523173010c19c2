"""The general linear model: designs, smoothing, fitting, pooling over runs, and the check of timing."""

from actdecode.fmri.glm.design import Design, Events, Hrf, may_be_inseparable
from actdecode.fmri.glm.fit import Scaling, fit
from actdecode.fmri.glm.pool import Estimate, pool
from actdecode.fmri.glm.timing import best_shift, timing_curve

__all__ = [
    "Design",
    "Estimate",
    "Events",
    "Hrf",
    "Scaling",
    "best_shift",
    "fit",
    "may_be_inseparable",
    "pool",
    "timing_curve",
]
