import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import sparse
from torch import nn

from actdecode.data import InputError
from actdecode.decode.models.mlp.data import NetworkData
from actdecode.decode.models.mlp.estimator import MLP, draw_epoch, initial_weights
from actdecode.decode.models.mlp.mixup import Mixup
from actdecode.decode.models.mlp.sgd import Trainer

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def autograd(initial, inputs, targets, auxiliary, epochs, unseen, mlp):
    """Train the ordinary way. After each epoch, yield the last loss and the predictions for `unseen`."""
    linears = nn.ModuleList(nn.Linear(*initial[f"weight{n}"].shape, bias=n > 0) for n in range(3))
    norms = nn.ModuleList(nn.BatchNorm1d(width) for width in initial["weight1"].shape)
    network = nn.ModuleList([linears, norms]).double()
    linears.load_state_dict({f"{name[-1]}.{name[:-1]}": torch.tensor(a.T) for name, a in initial.items()})
    inputs, targets, unseen = map(torch.tensor, (inputs, targets, unseen))

    def forward(rows, masks=(1, 1)):
        middle = linears[1](norms[0](linears[0](rows)).relu() * masks[0])
        return linears[2](norms[1](middle).relu() * masks[1]), middle

    for order, keep in epochs:
        batches = [list(range(len(order)))[n : n + mlp.batch] for n in range(0, len(order), mlp.batch)]
        if len(batches[-1]) == 1:
            batches[-2:] = [batches[-2] + batches[-1]]
        network.train()
        for batch in batches:
            rows, masks = order[batch], torch.tensor(keep[batch] / (1 - mlp.dropout))
            output, middle = forward(inputs[rows], masks.split(initial["weight1"].shape, dim=1))
            loss = mlp.target_weight * (output - targets[rows]).square().sum(1).mean()
            if auxiliary is not None:
                loss += mlp.auxiliary_weight * (middle - torch.tensor(auxiliary[rows])).square().sum(1).mean()
            network.zero_grad()
            loss.backward()
            for parameter in network.parameters():
                parameter.data -= mlp.rate * parameter.grad
        network.eval()
        yield loss.item(), forward(unseen)[0].detach().numpy()


def examples(mlp, inputs, targets, auxiliary, mixing, rng):
    return NetworkData.of(inputs, (targets, auxiliary)[: 1 + mlp.multitask], mixing, rng)


def problem(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    inputs = 30 * rng.normal(size=(rows, width))
    return inputs, *(inputs @ rng.normal(size=(width, k)) / (30 * width**0.5) for k in (3, 7))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("multitask", "networks"), [(False, 1), (True, 1), (True, 3)])
@pytest.mark.parametrize(
    ("rows", "width", "mixed"),
    [(4, 6, False), (33, 40, False), (39, 40, True), (70, 5, False), (41, 5, True)],
    ids=["one step an epoch", "dual, last batch of one", "dual, mixed", "primal", "primal, mixed"],
)
def test_every_step_equals_autograd(rows, width, mixed, multitask, networks, device):
    rng = np.random.default_rng(1)
    mlp = MLP(rate=3e-3, batch=4, auxiliary_weight=0.7, multitask=multitask)
    sets, starts, draws, references = [], [], [], []
    unseen = problem(9, width, seed=9)[0]
    for network in range(networks):
        inputs, targets, auxiliary = problem(rows, width, network)
        mixing = sparse.eye_array(rows, format="csr")
        if mixed:
            mixing = Mixup().mixing(np.arange(rows) // 5, np.arange(rows) % 5, rng)
        sets.append(examples(mlp, inputs, targets, auxiliary, mixing, rng))
        starts.append({name: a.astype(float) for name, a in initial_weights((width, 11, 7, 3), rng).items()})
        draws.append([draw_epoch(mixing.shape[0], 18, mlp.dropout, rng) for _ in range(3)])
        samples = mixing @ inputs, mixing @ targets, mixing @ auxiliary if multitask else None
        references.append(list(autograd(starts[-1], *samples, draws[-1], unseen, mlp)))

    trainer = Trainer(starts, sets, rate=mlp.rate, batch=4, dropout=0.4, losses=(2.2, 0.7), device=device)
    for epoch in range(3):
        losses = trainer.epoch(*map(np.stack, zip(*(own[epoch] for own in draws), strict=True)))
        for loss, weights, reference in zip(losses, trainer.weights(), references, strict=True):
            assert loss == pytest.approx(reference[epoch][0], rel=1e-9)
            np.testing.assert_allclose(weights(unseen), reference[epoch][1], atol=1e-9)


def fit(mlp, inputs, targets, auxiliary=None, seed=0, device="cpu"):
    return mlp.descend(
        [examples(mlp, inputs, targets, auxiliary, None, np.random.default_rng(seed))], device
    )[0]


@pytest.mark.parametrize("device", DEVICES)
def test_networks_trained_at_once_equal_those_trained_alone(device):
    mlp = MLP(hidden=(16, 8), multitask=True, epochs=4, rate=1e-3)
    problems = [problem(rows, 30, seed) for seed, rows in enumerate((40, 37, 40))]
    sets = [examples(mlp, *data, None, np.random.default_rng(seed)) for seed, data in enumerate(problems)]
    for seed, (data, weights) in enumerate(zip(problems, mlp.descend(sets, device), strict=True)):
        alone = fit(mlp, *data, seed)
        np.testing.assert_allclose(weights(data[0]), alone(data[0]), atol=1e-3)


def test_fit_in_float32_follows_autograd_in_float64():
    inputs, targets, auxiliary = problem(40, 39)
    mlp = MLP(hidden=(11, 99), multitask=True, epochs=5, rate=1e-3)
    weights = fit(mlp, inputs, targets, auxiliary, seed=3)

    rng = np.random.default_rng(3)
    initial = initial_weights((39, 11, 7, 3), rng)
    epochs = [draw_epoch(40, 18, 0.4, rng) for _ in range(5)]
    *_, (_, expected) = autograd(initial, inputs, targets, auxiliary, epochs, inputs, mlp)
    assert {array.dtype for array in weights.weights + weights.biases} == {np.dtype(np.float32)}
    np.testing.assert_allclose(weights(inputs), expected, atol=1e-4)


def test_it_generalises_and_ignores_the_auxiliary_without_multitask():
    inputs, targets, auxiliary = problem(260, 6)
    mlp = MLP(hidden=(64, 32), epochs=20, rate=3e-3, dropout=0.1)
    weights, without = (fit(mlp, inputs[:200], targets[:200], extra) for extra in (auxiliary[:200], None))
    np.testing.assert_equal(vars(weights), vars(without))
    assert np.mean((weights(inputs[200:]) - targets[200:]) ** 2) < 0.15 * targets.var()


def test_the_weights_do_not_depend_on_the_threads():
    inputs, targets, _ = problem(200, 300)
    before, fits = torch.get_num_threads(), []
    for threads in (2, 1):
        torch.set_num_threads(threads)
        fits.append(fit(MLP(epochs=1), inputs, targets))
        assert torch.get_num_threads() == threads
    torch.set_num_threads(before)
    np.testing.assert_equal(*map(vars, fits))


@pytest.mark.parametrize("dropout", [0, 0.4, 0.999999])
def test_masks_drop_the_stated_share(dropout):
    order, keep = draw_epoch(500, 401, dropout, np.random.default_rng(0))
    assert sorted(order) == list(range(500)) and keep.shape == (500, 401)
    assert keep.mean() == pytest.approx(1 - dropout, abs=0.004)


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"rate": 5.0}, 64, "rate = 5 is too high"),
        ({"rate": 1e20}, 64, "diverged in epoch 1"),
    ],
)
def test_what_cannot_be_trained_gets_a_message(settings, rows, message):
    inputs, targets, _ = problem(rows, 6)
    with pytest.raises(InputError, match=message):
        fit(MLP(hidden=(8, 8), epochs=3, **settings), inputs, targets)


def test_the_settings_import_without_torch_or_scikit_learn():
    code = "import sys, actdecode.study; sys.exit(bool({'torch', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("width", [30, 5], ids=["dual", "primal"])
def test_no_step_mixes_devices(width):
    """PyTorch's meta device stands in for a GPU. It holds no values, so only the last copy back can fail."""
    mlp, rng = MLP(multitask=True), np.random.default_rng(0)
    sets = [examples(mlp, *problem(40, width), None, rng)] * 2
    start = initial_weights((width, 11, 7, 3), rng)
    trainer = Trainer([start] * 2, sets, rate=1e-3, batch=4, dropout=0.4, losses=(1, 1), device="meta")
    with pytest.raises(NotImplementedError, match="Cannot copy out of meta tensor"):
        trainer.epoch(*(np.stack([drawn] * 2) for drawn in draw_epoch(40, 18, 0.4, rng)))
