"""Any torch module as a network with named layers."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from actdecode.data import InputError, suggest


class Tapped(nn.Module):
    """Gives the outputs of some submodules, or else the module's own: ``output``, or a dict's entries."""

    def __init__(self, module: nn.Module, wanted: Sequence[str]) -> None:
        super().__init__()
        self.module, self.wanted = module, wanted
        self.caught: dict[str, Tensor] = {}
        for name, part in module.named_modules():
            if name in wanted:
                part.register_forward_hook(partial(self._catch, name))

    def _catch(self, name: str, part: nn.Module, inputs: object, output: Tensor) -> None:
        self.caught[name] = output.clone()  # a later step may work in place

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        self.caught = {}
        output = self.module((pixels / 255).contiguous())
        layers = self.caught | (dict(output) if isinstance(output, Mapping) else {"output": output})
        for name in self.wanted:
            if name not in layers:
                known = [*layers, *(name for name, _ in self.module.named_modules() if name)]
                raise InputError(f"features.layers: the module has no layer {name!r}. {suggest(name, known)}")
        kept = {name: x for name, x in layers.items() if name in self.wanted or not self.wanted}
        return {name: x if x.ndim == 5 else x.reshape(1, -1) for name, x in kept.items()}

    def order(self, frames: int, size: int) -> tuple[str, ...]:
        """Return the layers in the order in which they run."""
        with torch.inference_mode():
            return tuple(self(torch.zeros(1, 3, frames, size, size)))
