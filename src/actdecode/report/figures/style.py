"""The look that all figures share, kept apart from the user's own matplotlib settings."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from actdecode.study.results import Results

COLUMN, PAGE = 3.5, 7.1
"""A journal's column and page widths, in inches."""
SIZE = 7.5

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, RED, GREEN, ORANGE, PURPLE = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7"
INK, GREY, PALE = "#1c2126", "#6a737d", "#c9ced4"
PROTOCOL_MARKS: dict[str, dict[str, Any]] = {
    "new-subject": {"color": BLUE, "marker": "o"},
    "new-video": {"color": RED, "marker": "s"},
    "new-action": {"color": PURPLE, "marker": "v"},
    "calibrated": {"color": GREEN, "marker": "^"},
    "within-subject": {"color": ORANGE, "marker": "D"},
}


def protocol_marks(name: str) -> dict[str, Any]:
    """Return the colour and the marker of a protocol."""
    return PROTOCOL_MARKS.get(name, {"color": INK, "marker": "P"})


STYLE = {
    "font.family": ["sans-serif", "DejaVu Sans"],
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": SIZE,
    "text.parse_math": False,  # a name with dollar signs is a name
    "text.hinting": "no_hinting",  # so that text is as wide in every format
    "text.color": INK,
    "axes.titlesize": SIZE,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # finding a place for each title is slow
    "axes.titlepad": 5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e9ecef",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.4,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "figure.constrained_layout.wspace": 0.06,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "actdecode",  # the same figure gives the same file
}


@contextmanager
def styled() -> Iterator[None]:
    """Apply the style, in a block or as a decorator."""
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class StyledFigure(Figure):
    """A figure that keeps its style when it is drawn or saved later, and that shows itself in a notebook."""

    @styled()
    def draw(self, renderer: Any) -> None:
        super().draw(renderer)

    @styled()
    def savefig(self, *args: Any, **options: Any) -> None:
        super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=130)
        return buffer.getvalue()


def new_figure(results: Results, width: float, height: float) -> Figure:
    """Return an empty figure. One of simulated data says so, since it may travel without its caption."""
    simulated = results.record.settings["about"]["simulated"]
    figure = StyledFigure((width, height + 0.18 * simulated), layout="constrained")
    if simulated:
        figure.suptitle("Simulated data", x=0.99, ha="right", size=SIZE, color=GREY, style="italic")
    return figure


def fitted(name: str, inches: float, size: float = SIZE, weight: str = "normal") -> str:
    """Return a name on one line, cut in the middle if it is too wide: names often differ only at the end."""
    name = " ".join("".join(char if char.isprintable() else " " for char in name).split())
    font, label, keep = FontProperties(size=size, weight=weight), name, len(name)
    while keep > 2 and len(label) * size > 72 * inches:
        width = text_to_path.get_text_width_height_descent(label, font, ismath=False)[0] / 72
        if width <= inches:
            break
        keep = max(2, min(keep - 1, int(keep * inches / width)))
        label = f"{name[: keep - keep // 3]}…{name[len(name) - keep // 3 :]}"
    return label


def as_percent(axis: Axis, ticks: int = 5) -> None:
    """Label an axis of fractions in percent."""
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
