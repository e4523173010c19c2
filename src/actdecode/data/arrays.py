"""Names for arrays, and for the flat bundles of arrays that files and caches hold."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]


def nest(prefix: str, arrays: Arrays) -> Arrays:
    """Put a bundle under a prefix, so that it can join a larger one."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    """Take back the bundle that `nest` put under a prefix."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def pack(bundles: Iterable[Arrays]) -> Arrays:
    """Join bundles into one, under their numbers."""
    return {name: array for n, bundle in enumerate(bundles) for name, array in nest(str(n), bundle).items()}


def unpack(arrays: Arrays) -> list[Arrays]:
    """Undo `pack`."""
    return [unnest(number, arrays) for number in dict.fromkeys(name.partition("/")[0] for name in arrays)]


def from_table(table: pd.DataFrame) -> Arrays:
    """Return a table of numbers and text as a bundle, which also records the order of its columns."""
    numeric = table.select_dtypes(["number", "bool"]).columns
    columns = {name: np.array(table[name].tolist(), None if name in numeric else str) for name in table}
    return columns | {".columns": np.array(list(table), str)}


def to_table(arrays: Arrays) -> pd.DataFrame:
    """Undo `from_table`."""
    return pd.DataFrame({name: arrays[name] for name in arrays[".columns"].tolist()})
