"""Inflated 3D networks: PyTorchVideo's ResNet-50, and the original Inception (Carreira & Zisserman 2017)."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from actdecode.video.networks.parts import BOTTLENECK_KEYS, Network, Triple, Unit, kinetics_scale

SPANS = {"res2": (3, 3, 3), "res3": (3, 1, 3, 1), "res4": (3, 1, 3, 1, 3, 1), "res5": (1, 3, 1)}
"""The frames that the first convolution of each block spans."""

MIXED = {
    "3b": (192, 64, 96, 128, 16, 32, 32),
    "3c": (256, 128, 128, 192, 32, 96, 64),
    "4b": (480, 192, 96, 208, 16, 48, 64),
    "4c": (512, 160, 112, 224, 24, 64, 64),
    "4d": (512, 128, 128, 256, 24, 64, 64),
    "4e": (512, 112, 144, 288, 32, 64, 64),
    "4f": (528, 256, 160, 320, 32, 128, 128),
    "5b": (832, 256, 160, 320, 32, 128, 128),
    "5c": (832, 384, 192, 384, 48, 128, 128),
}
"""The channels of each Inception module: its input, then its six convolutions."""


class Bottleneck(nn.Module):
    """A residual block that convolves over time, then over space."""

    def __init__(self, inputs: int, inner: int, span: int, stride: int) -> None:
        super().__init__()
        self.a = Unit(inputs, inner, (span, 1, 1))
        self.b = Unit(inner, inner, (1, 3, 3), stride)
        self.c = Unit(inner, 4 * inner)
        self.shortcut = nn.Identity() if inputs == 4 * inner else Unit(inputs, 4 * inner, stride=stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.c(self.b(self.a(x).relu_()).relu_()) + self.shortcut(x)).relu_()


class ResNetI3D(Network):
    """I3D on ResNet-50."""

    renames = (
        (r"^blocks\.0", "stem"),
        (r"^blocks\.6\.proj", "classifier"),
        *((rf"^blocks\.{number}", f"stages.{name}") for number, name in zip("1345", SPANS, strict=True)),
        *BOTTLENECK_KEYS,
    )

    def __init__(self, classes: int = 400) -> None:
        super().__init__()
        self.stem = Unit(3, 64, (5, 7, 7), stride=2)
        self.stages = nn.ModuleDict()
        inputs = 64
        for level, (name, spans) in enumerate(SPANS.items()):
            self.stages[name] = stage = nn.Sequential()
            for number, span in enumerate(spans):
                stage.append(Bottleneck(inputs, 64 << level, span, 2 if level and not number else 1))
                inputs = 256 << level
        self.classifier = nn.Linear(inputs, classes)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        x = functional.max_pool3d(self.stem(kinetics_scale(pixels)).relu_(), (1, 3, 3), (1, 2, 2), (0, 1, 1))
        layers = {}
        for name, stage in self.stages.items():
            layers[name] = x = stage(functional.max_pool3d(x, (2, 1, 1)) if name == "res3" else x)
        return layers | {"pool": x.mean((2, 3, 4))}


def _pad(x: Tensor, kernel: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
    """Pad as TensorFlow's SAME does, where these weights were trained: any odd cell goes at the end."""
    totals = [max(k - (int(n) % s or s), 0) for n, k, s in zip(x.shape[2:], kernel, stride, strict=True)]
    return functional.pad(x, [side for total in totals[::-1] for side in (total // 2, total - total // 2)])


def _max_pool(x: Tensor, kernel: Triple, stride: Triple) -> Tensor:
    return functional.max_pool3d(_pad(x, kernel, stride), kernel, stride)


class Cube(nn.Module):
    """A cubic convolution, BatchNorm and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv3d = nn.Conv3d(inputs, outputs, kernel, stride, bias=False)
        self.bn = nn.BatchNorm3d(outputs, eps=0.001)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv3d(_pad(x, self.conv3d.kernel_size, self.conv3d.stride))).relu_()


class Mixed(nn.Module):
    """Four branches side by side."""

    def __init__(self, inputs: int, *widths: int) -> None:
        super().__init__()
        self.b0, self.b1a, self.b2a, self.b3b = (Cube(inputs, widths[n]) for n in (0, 1, 3, 5))
        self.b1b, self.b2b = (Cube(widths[n], widths[n + 1], 3) for n in (1, 3))

    def forward(self, x: Tensor) -> Tensor:
        pooled = _max_pool(x, (3, 3, 3), (1, 1, 1))
        return torch.cat([self.b0(x), self.b1b(self.b1a(x)), self.b2b(self.b2a(x)), self.b3b(pooled)], dim=1)


class InceptionI3D(Network):
    """I3D on Inception-v1."""

    renames = (
        (r"^Conv3d_(\w\w)_\dx\d", r"conv\1"),
        (r"^Mixed_", "mixed."),
        (r"^logits\.conv3d", "classifier"),
    )

    def __init__(self, classes: int = 400) -> None:
        super().__init__()
        self.conv1a, self.conv2b, self.conv2c = Cube(3, 64, 7, 2), Cube(64, 64), Cube(64, 192, 3)
        self.mixed = nn.ModuleDict({name: Mixed(*widths) for name, widths in MIXED.items()})
        self.classifier = nn.Linear(1024, classes)

    @classmethod
    def translate(cls, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Also make a matrix of the classifier, which the checkpoint holds as a convolution."""
        return {
            k: v.flatten(1) if k == "classifier.weight" else v for k, v in super().translate(state).items()
        }

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        x = self.conv2c(self.conv2b(_max_pool(self.conv1a(pixels / 127.5 - 1), (1, 3, 3), (1, 2, 2))))
        layers = {"conv2": x}
        pools = {"3b": ((1, 3, 3), (1, 2, 2)), "4b": ((3, 3, 3), (2, 2, 2)), "5b": ((2, 2, 2), (2, 2, 2))}
        for name, mixed in self.mixed.items():
            layers[f"mixed{name[0]}"] = x = mixed(_max_pool(x, *pools[name]) if name in pools else x)
        return layers | {"pool": x.mean((2, 3, 4))}
