"""The paper's MLP recipe beside a plain PyTorch loop: all 13 folds, and one fold's training on one thread."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from harness import Cost, Row, measure
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits
from torch import nn

from actdecode import MLP, Decoder, Features, Mixup, Responses, Runner, evaluate
from actdecode.decode.models.mlp.data import NetworkData

SUBJECTS, VIDEOS, EPOCHS = 13, 78, 1000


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


def study(voxels: int) -> tuple[Responses, Features]:
    rng, (subject, video) = np.random.default_rng(0), np.divmod(np.arange(SUBJECTS * VIDEOS), VIDEOS)
    values = rng.standard_normal((len(video), voxels), np.float32)
    layers = {str(units): rng.standard_normal((VIDEOS, units), np.float32) for units in (432, 128)}
    responses = Responses.of(values, subject=subject, stimulus=video, action=video // 2)
    return responses, Features(tuple(map(str, range(VIDEOS))), layers)


def ours(data, mixup: bool, device: str, epochs: int) -> Cost:
    model = MLP(multitask=True, epochs=epochs)
    decoder = Decoder(model=model, target="features", scaling="none", components=1000, mixup=mixup)
    return measure(partial(evaluate, decoder, *data, runner=Runner(device=device)))


def rows(quick: bool) -> Iterator[Row]:
    voxels, epochs = (2000, 4) if quick else (43_949, 30)
    responses, features = data = study(voxels)
    train, rng, found = responses[VIDEOS:], np.random.default_rng(0), []
    pca = measure(lambda: found.append(PCA(len(train) - 1).fit_transform(train.values)))
    auxiliary, targets = features.take(train.label("stimulus")).layers.values()
    mixed = Mixup().mixing(train.label("subject"), train.label("action"), rng)
    mlp = MLP(multitask=True, epochs=epochs)
    for mixup, name in enumerate(("Multi-task MLP", "Multi-task MLP with mixup")):
        given = found[0], targets, auxiliary, mixed if mixup else mixed[: len(train)]
        loop = measure(partial(plain, mlp, *given), 2)
        peer = replace(loop, seconds=SUBJECTS * (pca.seconds + loop.seconds * EPOCHS / epochs))
        ours(data, bool(mixup), "cpu", 1)  # starts the worker processes, which would shorten the slope below
        one, more = (ours(data, bool(mixup), "cpu", count) for count in (1, 1 + epochs))
        whole = replace(more, seconds=one.seconds + (more.seconds - one.seconds) * (EPOCHS - 1) / epochs)
        work = f"{name}: {SUBJECTS} folds, {EPOCHS:,} epochs, {voxels:,} voxels"
        note = f"Simulated. Both are extrapolated from {epochs} epochs, and the peer from one fold."
        yield Row(work, whole, "PyTorch loop with scikit-learn's PCA", peer, note)
        if torch.cuda.is_available():
            cost = ours(data, bool(mixup), "cuda", epochs if quick else EPOCHS)
            yield Row(f"The same on {torch.cuda.get_device_name()}", cost, note="All folds at once.")

        examples = NetworkData.of(given[0], given[1:3], given[3], rng)
        with threadpool_limits(1):
            alone = measure(partial(mlp.descend, [examples], "cpu"), 2)
            theirs = measure(partial(plain, mlp, *given), 2)
        yield Row(
            f"{name}: one fold, {epochs} epochs, one thread", alone, "PyTorch loop", theirs, "Simulated."
        )
