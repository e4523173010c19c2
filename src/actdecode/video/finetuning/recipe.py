"""The settings of a fine-tuning run, and its outcome."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from actdecode.store.settings import Existing, Settings, Several
from actdecode.video.backbone import Backbone


class Finetune(Settings):
    """How to fine-tune X3D. The defaults are the paper's wherever it gives one."""

    backbone: Literal["x3d-xs", "x3d-s", "x3d-m"] = "x3d-m"
    """The network to start from."""

    weights: Existing | None = None
    """The weights to start from. By default the official checkpoint is downloaded."""

    classes: Several[str] = ()
    """The classes to train on. By default, all that there are."""

    units: int = Field(default=128, ge=2, le=8192)
    """The width of `fc1`. The paper tries 128, 256 and 512."""

    non_local: bool = True
    """Put a non-local block before the pooling."""

    quick: bool = False
    """Train only the non-local block, `fc1` and the classifier, on the trunk's cached activations."""

    epochs: int = Field(default=15, ge=1)
    """Passes over the training clips. The one that scores best on the validation clips is kept."""

    batch: int = Field(default=8, ge=1)
    """Clips per step, over all processes together."""

    rate: float = Field(default=0.005, gt=0)
    """The learning rate of SGD."""

    momentum: float = Field(default=0.9, ge=0, lt=1)
    """The momentum of SGD."""

    weight_decay: float = Field(default=5e-5, ge=0)
    """The L2 penalty."""

    trust: float = Field(default=0.04, ge=0)
    """While BatchNorm is frozen, each pretrained filter's gradient is scaled to this share of its norm."""

    dropout: float = Field(default=0.5, ge=0, lt=1)
    """The share of `fc1` units that each training clip goes without."""

    validation: float = Field(default=0.12, gt=0, lt=1)
    """The share of each class's files to hold out, unless the clips come with a split."""

    flip: bool = False
    """Mirror half of the training clips. Only for classes that do not depend on left and right."""

    train_batchnorm: bool = False
    """Let BatchNorm learn. It is otherwise frozen, since a few clips give poor statistics."""

    frames: int | None = Field(default=None, ge=1, le=256)
    """Frames taken from each clip. By default, as many as the network was trained on."""

    size: int | None = Field(default=None, ge=16, le=1024)
    """The side of the square that the network sees, in pixels. By default, as it was trained."""

    seed: int = 0
    """Sets the split, the new layers' starting weights, the order of clips and the augmentation."""

    @property
    def start(self) -> Backbone:
        """The backbone before training."""
        return Backbone(backbone=self.backbone, weights=self.weights, frames=self.frames, size=self.size)


class Epoch(BaseModel):
    """The scores after an epoch. Epoch 0 is before any training."""

    number: int
    training_loss: float | None
    loss: float
    """Cross-entropy on the validation clips."""

    accuracy: float
    """Top-1 on the validation clips."""

    def __str__(self) -> str:
        training = "" if self.training_loss is None else f"training loss {self.training_loss:.3f}, "
        return f"Epoch {self.number}: {training}validation loss {self.loss:.3f}, accuracy {self.accuracy:.1%}"


def best_epoch(history: list[Epoch]) -> Epoch:
    """Return the trained epoch with the best validation accuracy, and among equals the least loss."""
    return max(history[1:], key=lambda epoch: (epoch.accuracy, -epoch.loss))


class Summary(BaseModel):
    """How a fine-tuning run went. As text, it is the message for the user."""

    weights: Path
    classes: tuple[str, ...]
    training: int
    """The number of training clips."""

    validation: int
    """The number of validation clips."""

    unreadable: dict[str, str]
    """The clips that were left out, and why."""

    history: list[Epoch]

    @property
    def best(self) -> Epoch:
        """The epoch that was kept."""
        return best_epoch(self.history)

    def __str__(self) -> str:
        return (
            f"Trained on {self.training} clips of {len(self.classes)} classes; unreadable clips left out: "
            f"{len(self.unreadable)}.\nKept epoch {self.best.number} of {self.history[-1].number}: "
            f"{self.best.accuracy:.1%} right on {self.validation} validation clips "
            f"({self.history[0].accuracy:.1%} before training).\n"
            f"Set features.weights to {self.weights} to use it."
        )
