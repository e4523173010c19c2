"""The MLP's training beside a plain PyTorch loop, on one thread, at the size of one fold of the paper."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from harness import Row, measure
from threadpoolctl import threadpool_limits
from torch import nn

from actdecode.decode.mixup import Mixup
from actdecode.decode.mlp import MLP

SUBJECTS, VIDEOS = 12, 78


def plain(mlp: MLP, inputs, targets, auxiliary, mixing) -> None:
    """Train the same network on the same samples with modules, autograd and an optimiser."""
    data = [torch.tensor(mixing @ array, dtype=torch.float32) for array in (inputs, targets, auxiliary)]

    def units(width: int) -> list[nn.Module]:
        return [nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(mlp.dropout)]

    first, second = mlp.hidden
    body = nn.Sequential(nn.Linear(inputs.shape[1], first), *units(first), nn.Linear(first, second))
    head = nn.Sequential(*units(second), nn.Linear(second, targets.shape[1]))
    optimiser = torch.optim.SGD([*body.parameters(), *head.parameters()], mlp.rate)
    for _ in range(mlp.epochs):
        for batch in torch.randperm(len(data[0])).split(mlp.batch):
            given, wanted, earlier = (tensor[batch] for tensor in data)
            middle = body(given)
            loss = mlp.target_weight * (head(middle) - wanted).square().sum(1).mean()
            loss += mlp.auxiliary_weight * (middle - earlier).square().sum(1).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()


def rows(quick: bool) -> Iterator[Row]:
    rng, n = np.random.default_rng(0), SUBJECTS * VIDEOS
    inputs = rng.standard_normal((n, n - 1), np.float32) * np.geomspace(200, 10, n - 1, dtype=np.float32)
    targets, auxiliary = (rng.standard_normal((n, units), np.float32) for units in (128, 432))
    mixed = Mixup().mixing(np.arange(n) // VIDEOS, np.arange(n) % (VIDEOS // 2), rng)
    mlp = MLP(multitask=True, epochs=5 if quick else 30)
    for recipe, mixing in (("Multi-task MLP", mixed[:n]), ("Multi-task MLP with mixup", mixed)):
        data = inputs, targets, auxiliary, mixing
        with threadpool_limits(1):
            ours = measure(partial(mlp.fit, *data, rng, "cpu"), repeats=2)
            theirs = measure(partial(plain, mlp, *data), repeats=2)
        work = f"{recipe}: one fold, {mlp.epochs} epochs, one thread"
        yield Row(work, ours, "plain PyTorch loop", theirs, "Simulated inputs. Includes setting up.")
