"""The page's figures and downloads, gathered as the template reaches them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from matplotlib.figure import Figure

from actdecode.report.browser import data_address
from actdecode.report.figures.style import styled
from actdecode.store.tables import write_table

PIXELS_PER_INCH = 124
"""On the page, where a figure is read from further away than in print."""
FEWEST_PIXELS_PER_INCH = 98
"""On a narrow screen. Labels are then 10 pixels high, and a wider figure scrolls."""
LARGEST_DOWNLOAD = 1_000_000
"""In characters. A longer table is only in the results folder."""


@dataclass(frozen=True)
class Picture:
    """A saved figure: its number, its files' name, its SVG as an address, and its sizes in pixels."""

    number: int
    name: str
    address: str
    width: int
    height: int
    least_width: int


@dataclass
class Gallery:
    """Draws, saves and numbers figures."""

    folder: Path
    names: list[str] = field(default_factory=list)

    def add(self, title: str, draw: Callable[[], Figure]) -> Picture:
        """Save a figure as SVG and PNG. Its title may be a user's text, so the name keeps only plain letters."""
        name = "-".join(re.findall("[a-z0-9]+", title.lower()))[:60].rstrip("-")
        while name in self.names:
            name += f"-{len(self.names) + 1}"
        figure = draw()
        with styled():  # lay out once, rather than once for each format
            figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            figure.set_layout_engine(None)
        self.folder.mkdir(exist_ok=True)
        figure.savefig(svg := self.folder / f"{name}.svg", metadata={"Date": None})
        figure.savefig(self.folder / f"{name}.png", pil_kwargs={"compress_level": 3})
        self.names.append(name)
        inches = figure.get_size_inches()
        width, height = (round(side * PIXELS_PER_INCH) for side in inches)
        address = data_address(svg.read_bytes(), "image/svg+xml")
        return Picture(
            len(self.names), name, address, width, height, round(inches[0] * FEWEST_PIXELS_PER_INCH)
        )


@dataclass
class Downloads:
    """The tables that the page carries, each once however often it is linked.

    Attributes
    ----------
    tables
        Those that it may carry, by their name without ``.tsv``.
    carried
        Each file's text.
    """

    tables: dict[str, pd.DataFrame]
    carried: dict[str, str] = field(default_factory=dict)

    def carry(self, file: str) -> bool:
        """Put a file in the page, unless it is too large, and say whether it is there."""
        table = self.tables.pop(file.removesuffix(".tsv"), None)
        if table is not None and table.size < LARGEST_DOWNLOAD / 2:
            with TemporaryDirectory() as folder:
                write_table(path := Path(folder) / "table.tsv", table)
                if len(text := path.read_text(encoding="utf-8")) <= LARGEST_DOWNLOAD:
                    self.carried[file] = text
        return file in self.carried
