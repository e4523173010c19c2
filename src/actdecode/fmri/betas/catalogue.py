"""The list of a study's images and samples, which each reader fills."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from actdecode.data import Array
from actdecode.data.names import plain_name
from actdecode.data.responses import TIMES
from actdecode.fmri.formats import Image

LABELS = ["subject", "stimulus", "action", "run"]
IMAGE, ROW = "Image", "Row"
"""Where a sample is: an image's number and a row of it. Users' columns are in lower case, and cannot clash."""


@dataclass
class Catalogue:
    """The images of a study, and its samples: each has an `IMAGE`, a `ROW` and any labels."""

    images: list[Image] = field(default_factory=list)
    samples: list[dict[Any, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, image: Image, rows: Sequence[int] | Array, /, **labels: Any) -> None:
        """Add rows of an image, in the order in which they were measured if that is known.

        Each label is one value per row, or one value for all.
        """
        labels |= {IMAGE: len(self.images), ROW: rows}
        columns = [np.broadcast_to(column, len(rows)).tolist() for column in labels.values()]
        self.samples += [dict(zip(labels, sample, strict=True)) for sample in zip(*columns, strict=True)]
        self.images.append(image)

    def table(self) -> pd.DataFrame:
        """Return a row for each sample, with the `LABELS` and all other columns. Unknown text is empty."""
        table = pd.DataFrame(self.samples)
        text = list(dict.fromkeys([*LABELS, *table.columns.difference([IMAGE, ROW, *TIMES], sort=False)]))
        return table.assign(
            **{name: table[name].fillna("").astype(str) if name in table else "" for name in text}
        )


def respell(samples: pd.DataFrame) -> list[str]:
    """Give one spelling to labels that differ only as spreadsheets change them, and return notes on that.

    One person must not count as two.
    """
    notes = []
    for column in samples.columns.difference([IMAGE, ROW, *TIMES], sort=False):
        first: dict[str, str] = {}
        spelling = {name: first.setdefault(plain_name(name), name) for name in samples[column].unique()}
        if changed := [f"{name!r} as {usual!r}" for name, usual in spelling.items() if name != usual]:
            samples[column] = samples[column].map(spelling)
            notes.append(f"Some values of {column!r} are spelt in two ways. Read {', '.join(changed[:6])}.")
    return notes
