"""X3D (Feichtenhofer 2020). XS, S and M are one network, shown different numbers of frames and pixels."""

import math

from torch import Tensor, nn
from torch.nn import functional

from actdecode.video.networks.parts import BOTTLENECK_KEYS, Network, NonLocal, Unit, kinetics_scale

STAGES = {"res2": (24, 3), "res3": (48, 5), "res4": (96, 11), "res5": (192, 7)}
"""Each stage's channels and blocks."""

POOL = 432


class Block(nn.Module):
    """An inverted bottleneck around a depthwise convolution, with squeeze-excitation in every other block."""

    def __init__(self, inputs: int, outputs: int, number: int) -> None:
        super().__init__()
        inner, stride = outputs * 9 // 4, 1 if number else 2
        squeezed = 8 * math.ceil(inner / 128)  # a sixteenth, rounded up to a multiple of 8
        self.a = Unit(inputs, inner)
        self.b = Unit(inner, inner, (3, 3, 3), stride, groups=inner)
        self.c = Unit(inner, outputs)
        gate = nn.Conv3d(inner, squeezed, 1), nn.ReLU(), nn.Conv3d(squeezed, inner, 1), nn.Sigmoid()
        self.gate = None if number % 2 else nn.Sequential(*gate)
        self.shortcut = nn.Identity() if number else Unit(inputs, outputs, stride=2)
        if inputs == outputs and not number:
            self.shortcut.norm = nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        inner = self.b(self.a(x).relu_())
        if self.gate is not None:
            inner = inner * self.gate(inner.mean((2, 3, 4), keepdim=True))
        return (self.c(functional.silu(inner)) + self.shortcut(x)).relu_()


class X3D(Network):
    """X3D with `units` in ``fc1``, and optionally a non-local block between ``conv5`` and the pooling."""

    renames = (
        (r"^blocks\.0\.conv\.conv_t", "spatial"),  # the checkpoint names these two the other way round
        (r"^blocks\.0\.conv\.conv_xy", "temporal.conv"),
        (r"^blocks\.0\.norm", "temporal.norm"),
        (r"^blocks\.5\.pool\.pre_(conv|norm)", r"conv5.\1"),
        (r"^blocks\.5\.pool\.post_conv", "fc1"),
        (r"^blocks\.5\.proj", "classifier"),
        *((rf"^blocks\.{number}", f"stages.{name}") for number, name in enumerate(STAGES, start=1)),
        (r"branch2\.norm_b\.1\.block", "gate"),
        (r"norm_b\.0", "norm_b"),
        *BOTTLENECK_KEYS,
    )

    def __init__(self, classes: int = 400, units: int = 2048, non_local: bool = False) -> None:
        super().__init__()
        self.spatial = nn.Conv3d(3, 24, (1, 3, 3), (1, 2, 2), (0, 1, 1), bias=False)
        self.temporal = Unit(24, 24, (5, 1, 1), groups=24)
        self.stages = nn.ModuleDict()
        inputs = 24
        for name, (width, depth) in STAGES.items():
            self.stages[name] = nn.Sequential(
                *(Block(width if n else inputs, width, n) for n in range(depth))
            )
            inputs = width
        self.conv5 = Unit(inputs, POOL)
        self.fc1 = nn.Conv3d(POOL, units, 1, bias=False)
        self.classifier = nn.Linear(units, classes)
        self.attention = NonLocal(POOL) if non_local else nn.Identity()

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        layers = self.trunk(pixels)
        return layers | self.head(layers["res5"])

    def trunk(self, pixels: Tensor) -> dict[str, Tensor]:
        """Return each stage's (clips, channels, frames, height, width) output."""
        x = self.temporal(self.spatial(kinetics_scale(pixels))).relu_()
        layers = {}
        for name, stage in self.stages.items():
            layers[name] = x = stage(x)
        return layers

    def head(self, res5: Tensor) -> dict[str, Tensor]:
        """Return (clips, 432) ``pool`` and (clips, units) ``fc1`` from the last stage's output."""
        pool = self.attention(self.conv5(res5).relu_()).mean((2, 3, 4), keepdim=True)
        return {"pool": pool.flatten(1), "fc1": self.fc1(pool).relu().flatten(1)}
