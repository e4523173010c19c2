"""Names for arrays, and for bundles of them."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays whose names start with a prefix and a slash, without it."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
