"""Some rows of an array, read from it as they are needed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from actdecode.data.arrays import Array


@dataclass(frozen=True, eq=False)
class Rows:
    """Stands in for ``source[positions]`` wherever that is only measured or indexed, and takes no memory."""

    source: Array
    positions: Array

    @classmethod
    def of(cls, values: "Array | Rows", positions: Array, width: int | None = None) -> "Rows":
        """Return the rows at some positions, with all their columns or the first `width`."""
        if isinstance(values, Rows):
            return cls(values.source[:, :width], values.positions[positions])
        return cls(values[:, :width], positions)

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""
        return len(self.positions), self.source.shape[1]

    def sum(self) -> float:
        """Return the sum of all the values."""
        return float((self.source @ np.ones(self.shape[1], np.float32))[self.positions].sum())

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> Array:
        """Return a copy of some rows, or of some (rows, columns), each chosen by a slice, a mask or positions."""
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        if isinstance(columns, slice):
            return self.source[self.positions[rows], columns]
        return self.source[self.positions[rows][:, None], columns]
