"""Names for arrays, and for the flat bundles of arrays that files and caches hold."""

from typing import Any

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
