"""What one MLP learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from actdecode.data import Array

if TYPE_CHECKING:
    from scipy import sparse


@dataclass(frozen=True, eq=False)
class NetworkData:
    """Rows of inputs, what the network should make of them, and the samples that are mixed from them.

    Attributes
    ----------
    inputs : (n, d)
    wanted : (n, k) and perhaps (n, a)
        The targets and, for a multi-task network, what its second layer's linear output should match.
    mixing : (m, n)
        The training samples, as combinations of the rows.
    rng
        Draws the initial weights, the order of the samples and the dropout masks, on any device.
    """

    inputs: Array
    wanted: tuple[Array, ...]
    mixing: "sparse.csr_array"
    rng: np.random.Generator

    @classmethod
    def of(
        cls,
        inputs: Array,
        wanted: Sequence[Array],
        mixing: "sparse.csr_array | None",
        rng: np.random.Generator,
    ) -> Self:
        """Gather the arrays. With no `mixing`, the samples are the rows themselves."""
        from scipy import sparse

        mixing = sparse.eye_array(len(inputs)) if mixing is None else mixing
        return cls(inputs, tuple(wanted), sparse.csr_array(mixing), rng)

    @property
    def shape(self) -> tuple[tuple[int, ...], ...]:
        """The sizes that networks must share to train side by side."""
        return self.mixing.shape, self.inputs.shape, *(array.shape for array in self.wanted)
