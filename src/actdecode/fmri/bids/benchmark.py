"""Data sets that come with a fixed split and with annotations of their stimuli, as BOLD Moments does."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from actdecode.data import InputError
from actdecode.fmri.bids.layout import read_json

SIDES = (("train", "training"), ("test", "testing"))
FEWEST_WORDS = 4
"""A text that is at least this long is a description, not a label."""


def fixed_split(tasks: Collection[str]) -> list[str]:
    """Return the task to train on and the task to test, if two are named so, and else nothing.

    >>> fixed_split(["localizer", "Test", "train"])
    ['train', 'Test']
    """
    train, test = ([task for task in tasks if task.casefold() in names] for names in SIDES)
    return train + test if len(train) == len(test) == 1 else []


def find_captions(root: Path, stimulus: str) -> tuple[Path, str] | None:
    """Return a JSON file of the data set that describes a stimulus in sentences, and the field that has them."""
    for path in sorted(root.glob("derivatives/stimuli*/*.json")):
        with suppress(InputError):
            entry = read_json(path).get(Path(stimulus).stem)
            for field, texts in entry.items() if isinstance(entry, dict) else ():
                first = texts[0] if isinstance(texts, list) and texts else texts
                if isinstance(first, str) and len(first.split()) >= FEWEST_WORDS:
                    return path, field
    return None
