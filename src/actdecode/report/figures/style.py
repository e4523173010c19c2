"""The look that all figures share, kept apart from the user's own matplotlib settings."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from actdecode.data import Predictions
from actdecode.report.choosing import Scored, caveat, protocols_of
from actdecode.study.results import Results

COLUMN, PAGE = 3.5, 7.1
"""A journal's column and page widths, in inches."""
SIZE = 7.5

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, RED, GREEN, ORANGE, PURPLE = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7"
INK, GREY, PALE = "#1c2126", "#6a737d", "#c9ced4"
WARNING = "#a4262c"
"""Only for scores that are no result."""
SERIES = ((BLUE, "o"), (RED, "s"), (PURPLE, "v"), (GREEN, "^"), (ORANGE, "D"), (INK, "P"), (GREY, "X"))


def protocol_marks(results: Scored, protocol: str) -> dict[str, Any]:
    """Return a protocol's colour and marker, which go by its place in the results."""
    colour, marker = SERIES[[*protocols_of(results), protocol].index(protocol) % len(SERIES)]
    return {"color": colour, "marker": marker}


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


def new_figure(results: Scored, width: float, height: float, shown: Sequence[Predictions] = ()) -> Figure:
    """Return an empty figure. Since it may travel without its caption, it carries its own `stamp`."""
    marks = stamp(results, shown)
    figure = StyledFigure((width, height + 0.18 * bool(marks)), layout="constrained")
    if marks:
        figure.suptitle(marks.pop("text"), x=0.99, ha="right", **marks)
    return figure


def stamp(results: Scored, shown: Sequence[Predictions]) -> dict[str, Any]:
    """Return the text and style of a note that data are simulated, or that all that is `shown` is no result."""
    simulated = isinstance(results, Results) and results.record.settings["about"]["simulated"]
    verdicts, notes = {caveat(found) for found in shown}, ["Simulated data"] * simulated
    if verdicts and all(verdicts):
        notes.append(f"No result: {' or '.join(sorted(verdicts))}")
        return {"text": ". ".join(notes), "size": SIZE, "color": WARNING, "weight": "bold"}
    return {"text": notes[0], "size": SIZE, "color": GREY, "style": "italic"} if notes else {}


def one_panel(
    results: Scored, ax: Axes | None, width: float, height: float, shown: Sequence[Predictions] = ()
) -> Axes:
    """Return the user's axes with their `stamp`, or else those of a new figure."""
    if ax is None:
        return new_figure(results, width, height, shown).subplots()
    if marks := stamp(results, shown):
        ax.set_title(marks.pop("text"), loc="right", **marks)
    return ax


def finished(axes: Axes, key: Sequence[Artist] = (), columns: int = 1) -> Figure:
    """Return the figure that some axes are in, with a legend: below our own figure, or within the user's axes."""
    figure = axes.figure.figure
    if key and isinstance(figure, StyledFigure):
        figure.legend(handles=key, loc="outside lower left", ncols=columns, handlelength=1.4)
    elif key:
        axes.legend(handles=key, handlelength=1.4)
    return figure


def labelled(name: str, found: Predictions | None, inches: float, joint: str = ": ") -> str:
    """Return a `fitted` name for an experiment, which says so if its score is no result."""
    return joint.join(filter(None, [fitted(name, inches), caveat(found) if found else ""]))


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
