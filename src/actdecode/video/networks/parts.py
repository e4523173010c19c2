"""What the networks share."""

import re
from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

Triple = tuple[int, int, int]


class Network(nn.Module):
    """A network from (clips, 3, frames, height, width) RGB in 0 to 255 to its named layers, early to late.

    If it has a linear `classifier`, that reads the last layer.
    """

    renames: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Substitutions that turn, in order, the public checkpoint's keys into ours."""

    @classmethod
    def translate(cls, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return a public checkpoint under our keys. Keys that are ours already stay as they are."""
        translated = {}
        for key, tensor in state.items():
            for pattern, replacement in ((r"^(module\.|model\.|backbone\.)+", ""), *cls.renames):
                key = re.sub(pattern, replacement, key)
            translated[key] = tensor
        return translated


class Conv(nn.Conv3d):
    """A convolution with no bias. On a CPU it trains in fewer dimensions, where torch is twice as fast."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda or not torch.is_grad_enabled():
            return super().forward(x)
        if self.kernel_size == self.stride == (1, 1, 1):
            return functional.linear(x.movedim(1, -1), self.weight.flatten(1)).movedim(-1, 1)
        clips, _, frames, _, _ = x.shape
        reach, *padding = (side // 2 for side in self.kernel_size)
        images = x.permute(0, 2, 3, 4, 1).flatten(0, 1).movedim(-1, 1)
        shifted = []
        for n, plane in enumerate(self.weight.unbind(2)):
            y = functional.conv2d(images, plane, None, self.stride[1:], padding, 1, self.groups)
            y = torch.unflatten(y.movedim(1, -1), 0, (clips, frames))
            shifted.append(functional.pad(y, (0, 0) * 3 + (reach - n, n - reach)))
        return sum(shifted[1:], shifted[0]).movedim(-1, 1)


class Unit(nn.Sequential):
    """A convolution that keeps the size at stride 1, then BatchNorm."""

    def __init__(
        self, inputs: int, outputs: int, kernel: Triple = (1, 1, 1), stride: int = 1, groups: int = 1
    ):
        super().__init__()
        padding = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
        self.conv = Conv(inputs, outputs, kernel, (1, stride, stride), padding, groups=groups, bias=False)
        self.norm: nn.Module = nn.BatchNorm3d(outputs)


BOTTLENECK_KEYS = (
    (r"res_blocks\.", ""),
    (r"branch1_(conv|norm)", r"shortcut.\1"),
    (r"branch2\.(conv|norm)_([abc])", r"\2.\1"),
)
"""From pytorchvideo's names for the parts of a residual block to ours."""


class NonLocal(nn.Module):
    """Attention from every place and time to every other (Wang et al. 2018, embedded Gaussian).

    Its output starts at zero and is added to its input, so an untrained block changes nothing.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.theta, self.phi, self.g = (nn.Conv3d(channels, channels // 2, 1) for _ in range(3))
        self.out = nn.Conv3d(channels // 2, channels, 1)
        self.norm = nn.BatchNorm3d(channels)
        nn.init.zeros_(self.norm.weight)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            conv(x).flatten(2).transpose(1, 2)[:, None] for conv in (self.theta, self.phi, self.g)
        )
        gathered = functional.scaled_dot_product_attention(query, key, value)[:, 0].transpose(1, 2)
        return x + self.norm(self.out(torch.unflatten(gathered, 2, x.shape[2:])))


def kinetics_scale(pixels: Tensor) -> Tensor:
    """Standardise pixels as the PyTorchVideo checkpoints expect."""
    return (pixels / 255 - 0.45) / 0.225
