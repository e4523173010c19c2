"""The types that every other layer passes around."""

from actdecode.data.arrays import Array, Arrays
from actdecode.data.errors import InputError, listing, suggest
from actdecode.data.features import Features, Readout
from actdecode.data.metrics import Metric
from actdecode.data.predictions import Predictions
from actdecode.data.responses import Responses
from actdecode.data.space import Space

__all__ = [
    "Array",
    "Arrays",
    "Features",
    "InputError",
    "Metric",
    "Predictions",
    "Readout",
    "Responses",
    "Space",
    "listing",
    "suggest",
]
