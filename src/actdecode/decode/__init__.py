"""Everything that is fitted on brain data."""

from actdecode.decode.decoder import Decoder
from actdecode.decode.files import load_decoder
from actdecode.decode.fitted import Fitted
from actdecode.decode.knn import KNN
from actdecode.decode.mixup import Mixup
from actdecode.decode.mlp import MLP
from actdecode.decode.ridge import Ridge
from actdecode.decode.select import Reliable
from actdecode.decode.templates import Templates

__all__ = ["KNN", "MLP", "Decoder", "Fitted", "Mixup", "Reliable", "Ridge", "Templates", "load_decoder"]
