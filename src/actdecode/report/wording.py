"""Numbers and names in plain words."""

import math
from collections.abc import Iterable

import pandas as pd

from actdecode.data import Predictions
from actdecode.data.findings import WHOLE
from actdecode.study.tables import p_value

DASH = "\N{EN DASH}"


def percent(value: float) -> str:
    """Write a fraction as a percentage, with a second decimal where one would say too little.

    >>> percent(0.5191), percent(0.00123), percent(0), percent(0.9996)
    ('51.9%', '0.12%', '0.0%', '99.96%')
    """
    extreme = 0 < value < 0.01 or 0.9995 <= value < 0.99995
    return "" if math.isnan(value) else f"{value:.{2 if extreme else 1}%}"


def span(low: float, high: float) -> str:
    """Write an interval of fractions."""
    return "" if math.isnan(low) else f"{percent(low)[:-1]}{DASH}{percent(high)}"


def p_statement(row: pd.Series) -> str:
    """Write an experiment's p-value as a statement."""
    text = p_value(row["p"])
    return text and f"p {'= ' * text[0].isdigit()}{text}"


def count(number: float, noun: str, plural: str = "") -> str:
    """Write a number of things.

    >>> count(1, "subject"), count(8125.0, "voxel")
    ('1 subject', '8,125 voxels')
    """
    return f"{round(number):,} {noun if round(number) == 1 else plural or noun + 's'}"


def between(numbers: Iterable[int]) -> str:
    """Write the range of some counts.

    >>> between([8, 8]), between([9, 10, 9])
    ('8', '9 to 10')
    """
    low, *_, high = sorted(list(numbers) * 2)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def in_words(items: Iterable[str], most: int | None = None) -> str:
    """Join items as a sentence does. Past the first `most`, they are only counted.

    >>> in_words("abc"), in_words("abcde", 2)
    ('a, b and c', 'a, b and 3 others')
    """
    items = list(items)
    if most and len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} others"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def title_of(found: Predictions) -> str:
    """Name a decoder, with its region unless that is all voxels."""
    return found.decoder if found.roi == WHOLE else f"{found.decoder} in {found.roi}"


def noun_of(found: Predictions) -> str:
    """Return the word for what was decoded: ``action``, or ``label`` if it was another column."""
    return "action" if found.tags.label == "action" else "label"
