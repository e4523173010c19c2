"""Notes that are true of many places, said once."""

from collections import defaultdict
from collections.abc import Iterable

from actdecode.data import listing

Finding = tuple[str, str]
"""A sentence with ``{}`` for a list of the places that it is true of, and one such place."""


def summarise(findings: Iterable[Finding]) -> list[str]:
    """Return one sentence for each kind of finding, which lists the first few places."""
    places: dict[str, dict[str, None]] = defaultdict(dict)
    for sentence, place in findings:
        places[sentence][place] = None
    return [sentence.format(listing(places[sentence], 4)) for sentence in places]
