"""Plain SGD on the paper's network, with the backward pass written out so that a step is little but GEMMs.

The network is ``linear, norm, ReLU, dropout, linear, norm, ReLU, dropout, linear``. Every step equals that of
an autograd loop. Whatever is random comes from the caller, so the CPU and CUDA follow the same path.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from actdecode.data import Array, Arrays, InputError

MOMENTUM, EPSILON = 0.1, 1e-5
"""PyTorch's BatchNorm defaults."""

BLOCK = 10
"""The batches that pass through the first layer in one large product."""


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep PyTorch to one thread. More change the rounding, and a long training magnifies that."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Trainer:
    """The network and its training data on one device.

    Parameters
    ----------
    initial
        ``weight0`` (d, h0), ``weight1`` (h0, h1), ``bias1``, ``weight2`` (h1, k) and ``bias2``. Their type
        sets the precision. The first layer has no bias, since BatchNorm would cancel it.
    inputs : (n, d)
    targets : (n, k)
    auxiliary : (n, h1) or None
        What the second layer's linear output should match.
    mixing : (m, n)
        The training samples, as combinations of the rows of all three.
    losses
        The weights of the squared errors on `targets` and `auxiliary`, each summed over its units.
    """

    @one_thread()
    def __init__(
        self,
        initial: Arrays,
        inputs: Array,
        targets: Array,
        auxiliary: Array | None,
        mixing: sparse.csr_array,
        *,
        rate: float,
        batch: int,
        dropout: float,
        losses: tuple[float, float],
        device: str,
    ) -> None:
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        elif device != "cpu" and not torch.cuda.is_available():
            raise InputError(
                f"The device is {device!r}, but PyTorch finds no GPU. Set compute.device = 'auto'."
            )
        start = {name: torch.tensor(array, device=device) for name, array in initial.items()}
        self.weight1, self.bias1 = start["weight1"], start["bias1"]
        self.weight2, self.bias2 = start["weight2"], start["bias2"]
        self.rate, self.batch, self.losses = rate, batch, losses
        self.first = FirstLayer(start["weight0"], inputs, mixing)
        self.units = [Units(width, dropout, self.weight1) for width in self.weight1.shape]
        self.wanted = [self.weight1.new_tensor(mixing @ w) for w in (targets, auxiliary) if w is not None]

    @one_thread()
    @torch.inference_mode()
    def epoch(self, order: Array, keep: Array) -> float:
        """Visit the samples in an (m,) order, and return the last batch's loss.

        `keep` is (m, h0 + h1) and boolean: the units that dropout spares, for each position in the order.
        """
        samples, masks = (torch.as_tensor(array, device=self.weight1.device) for array in (order, keep))
        start = 0
        for sizes in _blocks(len(order), self.batch):
            block = slice(start, start := start + sum(sizes))
            rows = samples[block]
            linear, overlap, writer = self.first.read(rows)
            keeps = masks[block].view(torch.uint8).to(linear.dtype).split(list(self.weight1.shape), dim=1)
            columns = linear, overlap, *keeps, *(wanted.index_select(0, rows) for wanted in self.wanted)
            batches = zip(*(column.split_with_sizes(sizes) for column in columns), strict=True)
            # Each batch's output gives way to its gradient. The block was read before its earlier batches
            # took their steps, so a batch first adds what those have changed.
            for done, (now, products, *rest) in zip(accumulate(sizes, initial=0), batches, strict=False):
                now.addmm_(products[:, :done], linear[:done], alpha=-self.rate)
                errors = self._step(now, *rest)
            self.first.change.addmm_(writer.t(), linear, alpha=-self.rate)
        return sum(w * float(e.square().sum(1).mean()) for w, e in zip(self.losses, errors, strict=False))

    def _step(self, linear0: Tensor, keep0: Tensor, keep1: Tensor, *wanted: Tensor) -> list[Tensor]:
        """Update all but the first layer, overwrite its output with the gradient, and return the errors."""
        units0, units1 = self.units
        slope = 2 / linear0.shape[0]
        hidden0 = units0.forward(linear0, keep0)
        linear1 = torch.addmm(self.bias1, hidden0, self.weight1, alpha=units0.boost)
        hidden1 = units1.forward(linear1, keep1)
        errors = [torch.addmm(self.bias2, hidden1, self.weight2, alpha=units1.boost).sub_(wanted[0])]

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
        passed = torch.empty_like(below.output).addmm_(gradient, weight.t(), beta=0, alpha=boosted)
        weight.addmm_(below.output.t(), gradient, alpha=-self.rate * boosted)
        bias.sub_(gradient.sum(0), alpha=self.rate * scale)
        return below.backward(passed, self.rate)

    @one_thread()
    def weights(self) -> Arrays:
        """Return ``weight0`` to ``bias2`` for prediction, with BatchNorm's running statistics folded in."""
        layers = [
            self.units[0].fold(self.first.weight(), 0),
            self.units[1].fold(self.weight1, self.bias1),
            (self.weight2, self.bias2),
        ]
        return {
            f"{name}{number}": tensor.cpu().numpy().copy()
            for number, layer in enumerate(layers)
            for name, tensor in zip(("weight", "bias"), layer, strict=True)
        }


class FirstLayer:
    """The first linear layer, held as its initial weight and what training has changed.

    Its output for the samples is ``output + reader @ change``, and a step adds ``writer.T @ gradient``
    to the change. SGD only ever adds combinations of input rows to the weight. So where rows are few, the
    change is held as their coefficients (the dual form): the writer is then the sparse mixing matrix, and a
    step costs one dense product instead of two, however many samples are mixed from the rows.
    """

    def __init__(self, initial: Tensor, inputs: Array, mixing: sparse.csr_array) -> None:
        self.initial, self.inputs = initial, initial.new_tensor(inputs)
        entries = mixing.tocoo()
        places = torch.tensor(np.array([entries.row, entries.col]))
        mix = torch.sparse_coo_tensor(places, entries.data, mixing.shape, check_invariants=True)
        mix = mix.to(initial).coalesce()
        self.output = mix @ (self.inputs @ initial)
        self.dual = len(inputs) < 2 * len(initial)
        self.reader = mix @ (self.inputs @ self.inputs.T if self.dual else self.inputs)
        self.writer = mix if self.dual else self.reader
        self.change = initial.new_zeros(self.reader.shape[1], initial.shape[1])

    def read(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return b samples' (b, h0) output, their (b, b) inner products, and their rows of the writer."""
        reader, writer = self.reader.index_select(0, rows), self.writer.index_select(0, rows)
        return self.output.index_select(0, rows).addmm_(reader, self.change), writer @ reader.T, writer

    def weight(self) -> Tensor:
        """Return the (d, h0) weight as it is now."""
        return self.initial + (self.inputs.T @ self.change if self.dual else self.change)


class Units:
    """BatchNorm, ReLU and dropout. The next layer's products apply `boost`, dropout's rescaling, for free."""

    def __init__(self, width: int, dropout: float, like: Tensor) -> None:
        self.gain, self.shift = like.new_ones(width), like.new_zeros(width)
        self.mean, self.variance = like.new_zeros(width), like.new_ones(width)
        self.boost = 1 / (1 - dropout)

    def forward(self, linear: Tensor, keep: Tensor) -> Tensor:
        """Return the (b, width) activity, and remember what `backward` needs."""
        self.linear = linear
        normal, *self.moments = torch.native_batch_norm(
            linear, self.gain, self.shift, self.mean, self.variance, True, MOMENTUM, EPSILON
        )
        self.output = normal.relu_().mul_(keep)
        return self.output

    def backward(self, gradient: Tensor, rate: float) -> Tensor:
        """Step the gain and shift, and return the gradient at the input. This overwrites `output`."""
        gradient.mul_(self.output.sign_())
        gradient, gain, shift = torch.ops.aten.native_batch_norm_backward.default(
            gradient, self.linear, self.gain, None, None, *self.moments, True, EPSILON, [True] * 3
        )
        self.gain.sub_(gain, alpha=rate)
        self.shift.sub_(shift, alpha=rate)
        return gradient

    def fold(self, weight: Tensor, bias: Tensor | float) -> tuple[Tensor, Tensor]:
        """Return the one linear layer that equals the given one followed by BatchNorm at test time."""
        scale = self.gain * (self.variance + EPSILON).rsqrt()
        return weight * scale, (bias - self.mean) * scale + self.shift


def _blocks(samples: int, batch: int) -> list[list[int]]:
    """Return the sizes of each block's batches.

    BatchNorm has no variance to take from one row, so a last batch of one joins the batch before it.
    """
    sizes = np.diff([*range(0, samples - 1, batch), samples]).tolist()
    return [sizes[first : first + BLOCK] for first in range(0, len(sizes), BLOCK)]
