"""Everything that is fitted on brain data."""

from actdecode.decode.answers import Answers
from actdecode.decode.decoder import Decoder
from actdecode.decode.fitted import Fitted
from actdecode.decode.loading import load_decoder
from actdecode.decode.models import KNN, MLP, Ridge, Templates
from actdecode.decode.models.mlp.mixup import Mixup
from actdecode.decode.select import Reliable

__all__ = [
    "KNN",
    "MLP",
    "Answers",
    "Decoder",
    "Fitted",
    "Mixup",
    "Reliable",
    "Ridge",
    "Templates",
    "load_decoder",
]
