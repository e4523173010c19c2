"""Comparing and ordering names that people have typed."""

import re
import unicodedata


def plain_name(name: str) -> str:
    """Return what is left of a name whichever way a person or a spreadsheet spells it.

    >>> plain_name("Sub-01"), plain_name("007"), plain_name("7.0"), plain_name("clip  1.05")
    ('sub-1', '7', '7', 'clip 1.05')
    """
    name = re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(unicodedata.normalize("NFKC", name).casefold().split()))
    return re.sub(r"(?<![\d.,])0+(?=\d)", "", name)


def plain_words(name: str) -> str:
    """Return an action or a keyword without the differences that typing brings. Its digits stay as they are.

    >>> plain_words("Button  press."), plain_words("button_press")
    ('button_press', 'button_press')
    """
    return "_".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())


def natural(name: object) -> str:
    """Return a key that sorts numbers within names by their size.

    >>> sorted(["run-10", "run-2"], key=natural)
    ['run-2', 'run-10']
    """
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))


def split_actions(cell: str) -> list[str]:
    """Return the actions that one sample shows. Several are written with semicolons between them.

    >>> split_actions("walk; talk"), split_actions("")
    (['walk', 'talk'], [])
    """
    return list(dict.fromkeys(name.strip() for name in cell.split(";") if name.strip()))
