"""Plain SGD on the paper's network, with the backward pass written out so that a step is little but GEMMs.

The network is ``linear, norm, ReLU, dropout, linear, norm, ReLU, dropout, linear``. Every step equals that of
an autograd loop. Whatever is random comes from the caller, so the CPU and CUDA follow the same path.

Every tensor's first axis, f, counts networks that train side by side and share nothing. One network's step is
too small to keep a GPU busy, so there they take their steps together.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from actdecode.data import Array, Arrays
from actdecode.decode.models.mlp.data import NetworkData
from actdecode.decode.models.regression import Layers

MOMENTUM, EPSILON = 0.1, 1e-5
"""PyTorch's BatchNorm defaults."""

BLOCK = 10
"""The batches that pass through the first layer in one large product."""


@contextmanager
def computing() -> Iterator[None]:
    """Keep PyTorch to one thread. More change the rounding, and a long training magnifies that."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(threads)


class Trainer:
    """Some networks and their training data, on one device.

    Parameters
    ----------
    initial
        Each network's ``weight0`` (d, h0), ``weight1`` (h0, h1), ``bias1``, ``weight2`` (h1, k) and ``bias2``.
        Their type sets the precision. The first layer has no bias, since BatchNorm would cancel it.
    sets
        One for each network, all of one `shape`.
    losses
        The weights of the squared errors on the targets and the auxiliary, each summed over its units.
    """

    @computing()
    def __init__(
        self,
        initial: Sequence[Arrays],
        sets: Sequence[NetworkData],
        *,
        rate: float,
        batch: int,
        dropout: float,
        losses: tuple[float, float],
        device: str,
    ) -> None:
        start = {
            name: torch.as_tensor(np.stack([np.atleast_2d(own[name]) for own in initial]), device=device)
            for name in initial[0]
        }
        self.weight1, self.bias1 = start["weight1"], start["bias1"]
        self.weight2, self.bias2 = start["weight2"], start["bias2"]
        self.rate, self.batch, self.losses = rate, batch, losses
        self.first = FirstLayer(start["weight0"], sets)
        self.units = [Units(width, dropout, self.weight1) for width in self.weight1.shape[1:]]
        wanted = ([data.mixing @ array for array in data.wanted] for data in sets)
        self.wanted = [self.weight1.new_tensor(np.stack(arrays)) for arrays in zip(*wanted, strict=True)]

    @computing()
    def epoch(self, order: Array, keep: Array) -> Array:
        """Visit the samples in an (f, m) order, and return the last batch's (f,) losses.

        `keep` is (f, m, h0 + h1) and boolean: the units that dropout spares, for each position in the order.
        """
        places = order + order.shape[1] * np.arange(len(order))[:, None]
        samples, masks = (torch.as_tensor(array, device=self.weight1.device) for array in (places, keep))
        start = 0
        for sizes in _blocks(order.shape[1], self.batch):
            block = slice(start, start := start + sum(sizes))
            rows = samples[:, block]
            linear, overlap = self.first.read(rows)
            keeps = masks[:, block].view(torch.uint8).to(linear.dtype).split(self.weight1.shape[1:], dim=2)
            columns = linear, overlap, *keeps, *(_take(wanted, rows) for wanted in self.wanted)
            batches = zip(*(column.split_with_sizes(sizes, dim=1) for column in columns), strict=True)
            # Each batch's output gives way to its gradient. The block was read before its earlier batches
            # took their steps, so a batch first adds what those have changed.
            for done, (now, products, *rest) in zip(accumulate(sizes, initial=0), batches, strict=False):
                if done:
                    now.baddbmm_(products[:, :, :done], linear[:, :done], alpha=-self.rate)
                errors = self._step(now, *rest)
            self.first.step(rows, linear, self.rate)
        parts = [w * error.square().sum(2).mean(1) for w, error in zip(self.losses, errors, strict=False)]
        return torch.stack(parts).sum(0).cpu().numpy()

    def _step(self, linear0: Tensor, keep0: Tensor, keep1: Tensor, *wanted: Tensor) -> list[Tensor]:
        """Update all but the first layer, overwrite its output with the gradient, and return the errors."""
        units0, units1 = self.units
        slope = 2 / linear0.shape[1]
        hidden0 = units0.forward(linear0, keep0)
        linear1 = torch.baddbmm(self.bias1, hidden0, self.weight1, alpha=units0.boost)
        hidden1 = units1.forward(linear1, keep1)
        errors = [torch.baddbmm(self.bias2, hidden1, self.weight2, alpha=units1.boost).sub_(wanted[0])]

        gradient = self._descend(self.weight2, self.bias2, units1, errors[0], slope * self.losses[0])
        if wanted[1:]:
            errors.append(linear1.sub_(wanted[1]))
            gradient.add_(errors[1], alpha=slope * self.losses[1])
        linear0.copy_(self._descend(self.weight1, self.bias1, units0, gradient, 1))
        return errors

    def _descend(
        self, weight: Tensor, bias: Tensor, below: "Units", gradient: Tensor, scale: float
    ) -> Tensor:
        """Step a layer and the units below it by ``scale * gradient``, and return their input's gradient."""
        boosted = scale * below.boost
        passed = torch.empty_like(below.output).baddbmm_(gradient, weight.mT, beta=0, alpha=boosted)
        weight.baddbmm_(below.output.mT, gradient, alpha=-self.rate * boosted)
        bias.sub_(gradient.sum(1, keepdim=True), alpha=self.rate * scale)
        return below.backward(passed, self.rate)

    @computing()
    def weights(self) -> list[Layers]:
        """Return each network, with BatchNorm's running statistics folded into its layers."""
        layers = [
            self.units[0].fold(self.first.weight(), 0),
            self.units[1].fold(self.weight1, self.bias1),
            (self.weight2, self.bias2),
        ]
        return [
            Layers(
                tuple(weight[network].cpu().numpy().copy() for weight, _ in layers),
                tuple(bias[network, 0].cpu().numpy().copy() for _, bias in layers),
            )
            for network in range(len(self.weight1))
        ]


class FirstLayer:
    """The first linear layer, held as its initial weight and what training has changed.

    Its output for the samples is ``output + reader @ change``. SGD only ever adds combinations of input rows
    to the weight. So where rows are few, the change is held as their coefficients (the dual form): a step then
    only adds each gradient to the rows that its sample was mixed from, and costs one dense product instead
    of two.
    """

    def __init__(self, initial: Tensor, sets: Sequence[NetworkData]) -> None:
        self.initial = initial
        self.inputs = inputs = initial.new_tensor(np.stack([data.inputs for data in sets]))
        sources, shares = _terms(sparse.block_diag([data.mixing for data in sets], "csr"))
        self.sources = torch.as_tensor(sources, device=initial.device).unflatten(0, (len(sets), -1))
        self.shares = initial.new_tensor(shares).view(self.sources.shape)
        self.dual = inputs.shape[1] < 2 * inputs.shape[2]
        self.output = _mix(inputs @ initial, self.sources, self.shares)
        self.reader = _mix(inputs @ inputs.mT if self.dual else inputs, self.sources, self.shares)
        self.change = initial.new_zeros(len(initial), self.reader.shape[2], initial.shape[2])

    def read(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (f, b, h0) output of (f, b) samples, and their (f, b, b) inner products."""
        reader = _take(self.reader, rows)
        if self.dual:
            overlap = _mix(reader.mT.contiguous(), _take(self.sources, rows), _take(self.shares, rows))
        else:
            overlap = reader @ reader.mT
        return _take(self.output, rows).baddbmm_(reader, self.change), overlap

    def step(self, rows: Tensor, gradient: Tensor, rate: float) -> None:
        """Descend along the (f, b, h0) gradient at the output of (f, b) samples."""
        if not self.dual:
            self.change.baddbmm_(_take(self.reader, rows).mT, gradient, alpha=-rate)
            return
        terms = _take(self.shares, rows)[..., None] * gradient[:, :, None]
        sources = _take(self.sources, rows).flatten()
        self.change.flatten(0, 1).index_add_(0, sources, terms.flatten(0, 2), alpha=-rate)

    def weight(self) -> Tensor:
        """Return the (f, d, h0) weight as it is now."""
        return self.initial + (self.inputs.mT @ self.change if self.dual else self.change)


class Units:
    """BatchNorm, ReLU and dropout. The next layer's products apply `boost`, dropout's rescaling, for free.

    BatchNorm sees the networks' units side by side, as one wide layer.
    """

    def __init__(self, width: int, dropout: float, like: Tensor) -> None:
        self.gain, self.variance = like.new_ones(2, len(like) * width)
        self.shift, self.mean = like.new_zeros(2, len(like) * width)
        self.shape, self.boost = (len(like), width), 1 / (1 - dropout)

    def forward(self, linear: Tensor, keep: Tensor) -> Tensor:
        """Return the (f, b, width) activity, and remember what `backward` needs."""
        self.wide = linear.transpose(0, 1).flatten(1)
        normal, *self.moments = torch.native_batch_norm(
            self.wide, self.gain, self.shift, self.mean, self.variance, True, MOMENTUM, EPSILON
        )
        self.output = normal.relu_().view(-1, *self.shape).transpose(0, 1).mul_(keep)
        return self.output

    def backward(self, gradient: Tensor, rate: float) -> Tensor:
        """Step the gain and shift, and return the gradient at the input. This overwrites `output`."""
        gradient = gradient.mul_(self.output.sign_()).transpose(0, 1).flatten(1)
        gradient, gain, shift = torch.ops.aten.native_batch_norm_backward.default(
            gradient, self.wide, self.gain, None, None, *self.moments, True, EPSILON, [True] * 3
        )
        self.gain.sub_(gain, alpha=rate)
        self.shift.sub_(shift, alpha=rate)
        return gradient.view(-1, *self.shape).transpose(0, 1)

    def fold(self, weight: Tensor, bias: Tensor | float) -> tuple[Tensor, Tensor]:
        """Return the one linear layer that equals the given one followed by BatchNorm at test time."""
        scale = self.gain * (self.variance + EPSILON).rsqrt()
        scale, mean, shift = (x.view(self.shape)[:, None] for x in (scale, self.mean, self.shift))
        return weight * scale, (bias - mean) * scale + shift


def _take(stack: Tensor, rows: Tensor) -> Tensor:
    """Return the (f, ..., width) rows of an (f, n, width) stack. Rows are counted on through all f networks."""
    return stack.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _mix(stack: Tensor, sources: Tensor, shares: Tensor) -> Tensor:
    """Return the (f, m, width) sums of a stack's (f, m, terms) rows, in the given shares."""
    return _take(stack, sources).mul_(shares[..., None]).sum(2)


def _terms(mixing: sparse.csr_array) -> tuple[Array, Array]:
    """Return the (rows, terms) columns and values of a sparse matrix, padded with values of zero."""
    starts, ends = mixing.indptr[:-1, None], mixing.indptr[1:, None]
    entries = starts + np.arange((ends - starts).max())
    within = np.minimum(entries, ends - 1)
    return mixing.indices[within].astype(np.int64), mixing.data[within] * (entries < ends)


def _blocks(samples: int, batch: int) -> list[list[int]]:
    """Return the sizes of each block's batches.

    BatchNorm has no variance to take from one row, so a last batch of one joins the batch before it.
    """
    sizes = np.diff([*range(0, samples - 1, batch), samples]).tolist()
    return [sizes[first : first + BLOCK] for first in range(0, len(sizes), BLOCK)]
