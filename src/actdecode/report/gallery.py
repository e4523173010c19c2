"""The page's figures and downloads, gathered as the template reaches them."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import pandas as pd
from matplotlib.figure import Figure

from actdecode.report.browser import data_address
from actdecode.report.figures.style import COLUMN, styled
from actdecode.store.tables import write_table

PIXELS_PER_INCH = 124
"""On the page, where a figure is read from further away than in print."""
FEWEST_PIXELS_PER_INCH = 98
"""On a narrow screen. Labels are then 10 pixels high, and a wider figure scrolls."""
LARGEST_DOWNLOAD = 1_000_000
"""In characters. A longer table is only in the results folder."""


@dataclass(frozen=True)
class Drawing:
    """A figure as the page holds it: its SVG as an address, and its usual and least sizes in pixels."""

    address: str
    width: int
    height: int
    least_width: int

    @classmethod
    def of(cls, figure: Figure, svg: bytes) -> Self:
        """Measure a figure that was saved as `svg`."""
        width, height = figure.get_size_inches()
        sizes = width * PIXELS_PER_INCH, height * PIXELS_PER_INCH, width * FEWEST_PIXELS_PER_INCH
        return cls(data_address(svg, "image/svg+xml"), *map(round, sizes))


@dataclass(frozen=True)
class Picture:
    """A saved figure: its number, its files' name, its drawing, and perhaps another for a phone."""

    number: int
    name: str
    wide: Drawing
    narrow: Drawing | None


@dataclass
class Gallery:
    """Draws, saves and numbers figures."""

    folder: Path
    names: list[str] = field(default_factory=list)

    def add(self, title: str, draw: Callable[..., Figure]) -> Picture:
        """Save a figure as SVG and PNG. One that takes a ``width`` is drawn for phones too.

        Its title may be a user's text, so the files' name keeps only plain letters.
        """
        name = "-".join(re.findall("[a-z0-9]+", title.lower()))[:60].rstrip("-")
        while name in self.names:
            name += f"-{len(self.names) + 1}"
        narrow = None
        if "width" in signature(draw).parameters:
            narrow = Drawing.of(figure := draw(width=COLUMN), _as_svg(figure))
        svg = _as_svg(figure := draw())
        self.folder.mkdir(exist_ok=True)
        figure.savefig(self.folder / f"{name}.png", pil_kwargs={"compress_level": 3})
        (self.folder / f"{name}.svg").write_bytes(svg)
        self.names.append(name)
        return Picture(len(self.names), name, Drawing.of(figure, svg), narrow)


def _as_svg(figure: Figure) -> bytes:
    """Lay a figure out once, for this and any other format, and return its SVG."""
    with styled():
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return buffer.getvalue()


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
