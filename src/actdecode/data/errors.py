"""The one error that users should ever see, and the pieces of its messages."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something is wrong with the input. The message gives the file, the place, the cause and the fix."""


def listing(items: Iterable[object], most: int = 6) -> str:
    """Name the first few items and count the rest.

    >>> listing("abcd", most=2)
    "'a', 'b' and 2 more"
    """
    names = [repr(str(item)) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def suggest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a sentence that offers the known names nearest to a wrong one.

    >>> suggest("protocls", ["protocols", "seed"])
    "Did you mean 'protocols'?"
    """
    folded = {option.casefold(): option for option in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=3, cutoff=cutoff)
    if near:
        return f"Did you mean {' or '.join(repr(folded[option]) for option in near)}?"
    return f"Choose from {listing(folded.values(), most=12)}."
