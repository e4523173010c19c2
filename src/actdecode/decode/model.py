"""What the rest of a decoder asks of its model."""

from collections.abc import Sequence
from typing import Protocol

from actdecode.data import Array, Arrays, Features, Readout
from actdecode.decode.evidence import Evidence


class Model(Protocol):
    """A fitted map from scaled (samples, voxels) rows to evidence. It treats each row on its own."""

    @property
    def sharpness(self) -> Array:
        """(2, 2) factors that make the scores logits, by [strict scaling, new videos]."""

    def evidence(self, rows: Array, actions: Sequence[str], readout: Readout | None, novel: bool) -> Evidence:
        """Score actions. `novel` says that the videos seen are not those of the training."""

    def match(self, rows: Array, candidates: Features) -> Array | None:
        """Return (samples, candidates) scores for which video was seen, or None if it cannot tell."""

    def to_arrays(self) -> Arrays:
        """Return all that was fitted, as plain arrays."""
