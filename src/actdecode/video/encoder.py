"""What every kind of backbone provides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from actdecode.data import Array, Arrays, Readout
from actdecode.store.runner import Runner
from actdecode.video.clips import Clip
from actdecode.video.frames import View
from actdecode.video.settings import BackboneSettings


@dataclass(frozen=True, eq=False)
class Encoder:
    """A loaded backbone.

    Attributes
    ----------
    description
        For reports.
    view
        The frames that it takes.
    start
        Readies it for a machine's device and CPUs. The function that this returns takes what `read_view`
        gives, and returns one vector per layer. Several threads call it at once.
    layers
        Every layer, from early to late.
    usual
        The layers to keep when the settings name none. By default, all.
    readout
        The classifier, if there is one.
    """

    description: str
    view: View
    start: Callable[[Runner], Callable[[Array], Arrays]]
    layers: tuple[str, ...]
    usual: tuple[str, ...] = ()
    readout: Readout | None = None


class Family(Protocol):
    """A module that serves one kind of backbone. Only `load` may import torch."""

    def check(self, settings: BackboneSettings, clips: Sequence[Clip]) -> None:
        """Refuse, quickly, settings that cannot work."""

    def identify(self, settings: BackboneSettings) -> object:
        """Fetch whatever the backbone needs, and return what determines it, for `digest`."""

    def load(self, settings: BackboneSettings) -> Encoder:
        """Load the backbone. This may happen on a login node, so it touches no GPU."""
