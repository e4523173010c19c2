"""C3D (Tran et al. 2015), as far as ``fc7``: the public Sports-1M checkpoint has no classifier."""

from torch import Tensor, nn
from torch.nn import functional

from actdecode.video.networks.parts import Network

STAGES = {"conv1": (64,), "conv2": (128,), "conv3": (256, 256), "conv4": (512, 512), "conv5": (512, 512)}
MEAN = (104.0, 117.0, 128.0)


class C3D(Network):
    """C3D, for 16 frames of 112 pixels."""

    renames = ((r"^(conv\d)a\.conv", r"stages.\1.0"), (r"^(conv\d)b\.conv", r"stages.\1.2"))

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleDict()
        inputs = 3
        for name, widths in STAGES.items():
            self.stages[name] = stage = nn.Sequential()
            for width in widths:
                stage.extend([nn.Conv3d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)])
                inputs = width
        self.fc6, self.fc7 = nn.Linear(8192, 4096), nn.Linear(4096, 4096)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        x = pixels - pixels.new_tensor(MEAN).view(3, 1, 1, 1)
        layers = {}
        for name, stage in self.stages.items():
            layers[name] = stage(x)
            window, padding = (1 if name == "conv1" else 2, 2, 2), (0, 1, 1) if name == "conv5" else 0
            x = functional.max_pool3d(layers[name], window, padding=padding)
        fc6 = self.fc6(x.flatten(1)).relu()
        return layers | {"fc6": fc6, "fc7": self.fc7(fc6).relu()}
