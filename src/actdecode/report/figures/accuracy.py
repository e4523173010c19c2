"""Accuracy with a dot per subject: by protocol, by decoder and by region."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from actdecode.data import InputError, Predictions, listing
from actdecode.data.findings import MATCHED, WHOLE
from actdecode.report.choosing import (
    by_region,
    is_control,
    leading,
    names_actions,
    side_by_side,
    summary_of,
)
from actdecode.report.figures.style import BLUE, GREY, INK, PAGE, RED, as_percent, fitted, new_figure, styled
from actdecode.report.wording import count, title_of
from actdecode.study.results import Results

MOST_REGIONS = 24
LABEL_INCHES = 2.0
MEASURES = {
    "top1": ("Top-1 accuracy", "chance", ["low", "high"]),
    "top5": ("Top-5 accuracy", "chance5", []),
    "identify": ("Video identified", "chance_identify", ["identify_low", "identify_high"]),
}
"""Each measure's title, and the summary's columns for its chance level and its interval."""
MARKS: dict[str, dict] = {
    "Subject": {"marker": "o", "ms": 3.2, "mew": 0, "alpha": 0.5, "color": BLUE, "ls": ""},
    "Mean": {"marker": "D", "ms": 4.2, "mew": 0.5, "mec": "white", "color": INK, "ls": ""},
    "95% interval": {"color": INK},
    "Mean with strict scaling": {
        "marker": "D",
        "ms": 3.4,
        "mew": 0.9,
        "mfc": "white",
        "color": RED,
        "ls": "",
    },
    "Chance": {"color": GREY, "ls": (0, (2, 1.2)), "lw": 1},
}


@dataclass(frozen=True)
class Row:
    """A labelled experiment, or a heading."""

    label: str
    found: Predictions | None = None


@styled()
def protocols(results: Results, decoder: str | None = None) -> Figure:
    """Draw accuracy under each protocol."""
    leaders = leading(results, decoder)
    mixed = len({title_of(found) for found in leaders}) > 1
    rows = [Row(found.protocol + f": {title_of(found)}" * mixed, found) for found in leaders]
    return _dot_plot(results, rows, 0.4)


@styled()
def comparison(results: Results, decoders: Sequence[str] | None = None) -> Figure:
    """Draw some decoders side by side under each protocol. By default, all but the controls."""
    rows: list[Row] = []
    for found in side_by_side(results, decoders):
        if (heading := Row(found.protocol)) not in rows:
            rows.append(heading)
        rows.append(Row(title_of(found), found))
    return _dot_plot(results, rows, 0.27)


@styled()
def regions(results: Results, decoder: str | None = None, protocol: str | None = None) -> Figure:
    """Draw accuracy in each region, above its size-matched control. Of many regions, the 24 best are drawn."""
    groups = by_region(results)
    asked = [name for name in groups if decoder in (None, name[0]) and protocol in (None, name[1])]
    if not asked:
        others = f" These do: {listing(map(', '.join, groups))}." if groups else ""
        raise InputError(f"These results compare no regions for that decoder and protocol.{others}")
    group = groups[min(asked, key=lambda name: name[0] != "default")]
    measure = "top1" if names_actions(group[0]) else "identify"
    scores = {found.roi: summary_of(results, found)[measure] for found in group if not is_control(found)}
    best, rows = sorted(scores, key=scores.__getitem__, reverse=True)[:MOST_REGIONS], []
    for found in group:
        if found.roi.removesuffix(MATCHED) in best:
            name = "size-matched" if is_control(found) else "All" if found.roi == WHOLE else found.roi
            rows.append(Row(f"{fitted(name, 1.1)} ({count(found.details['voxels'], 'voxel')})", found))
    return _dot_plot(results, rows, 0.24)


def draw_dots(axes: Axes, results: Results, rows: Sequence[Row], measure: str) -> set[str]:
    """Draw one measure of some rows, from the top down, and return which of `MARKS` were used."""
    title, chance, bounds = MEASURES[measure]
    used = set()

    def mark(kind: str, x: object, y: object, **changes: object) -> None:
        axes.plot(x, y, clip_on=False, **MARKS[kind] | changes)  # type: ignore[arg-type]
        used.add(kind)

    for y, row in enumerate(rows):
        if row.found is None or not _has(results, row.found, measure):
            continue
        summary, values = summary_of(results, row.found), np.sort(row.found.scores()[measure].to_numpy())
        # Steps of the golden ratio keep subjects with like scores apart.
        offsets = (np.arange(len(values)) * 0.618 + 0.5) % 1 - 0.5
        mark("Chance", [summary[chance]] * 2, [y - 0.5, y + 0.5])
        mark("Subject", values, y + 0.6 * offsets, color=GREY if is_control(row.found) else BLUE)
        if bounds:
            mark("95% interval", summary[bounds].to_numpy(float), [y, y])
        mark("Mean", summary[measure], y)
        if row.found.scaling == "subject" and measure != "identify":
            mark("Mean with strict scaling", summary[f"{measure}_strict"], y)
    axes.set(title=title, xlim=(0, min(1, 1.06 * axes.dataLim.x1)), ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), [fitted(row.label, LABEL_INCHES) for row in rows])
    for label, row in zip(axes.get_yticklabels(), rows, strict=False):
        label.set(
            weight="normal" if row.found else "bold",
            color=GREY if row.found and is_control(row.found) else INK,
        )
    axes.tick_params(axis="y", length=0, pad=5)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    as_percent(axes.xaxis)
    return used


def add_key(figure: Figure, used: set[str], columns: int = len(MARKS)) -> None:
    """Explain the marks below a figure."""
    handles = [Line2D([], [], label=kind, **style) for kind, style in MARKS.items() if kind in used]
    figure.legend(handles=handles, loc="outside lower center", ncols=columns)


def _dot_plot(results: Results, rows: Sequence[Row], row_inches: float) -> Figure:
    measures = [m for m in MEASURES if any(row.found and _has(results, row.found, m) for row in rows)]
    figure = new_figure(results, PAGE, 0.8 + row_inches * len(rows))
    widths = [{"top1": 3, "top5": 2.4, "identify": 1.8}[measure] for measure in measures]
    panels, used = figure.subplots(1, len(measures), squeeze=False, width_ratios=widths)[0], set()
    for axes, measure in zip(panels, measures, strict=True):
        used |= draw_dots(axes, results, rows, measure)
        if axes is not panels[0]:
            axes.set_yticks([])
            as_percent(axes.xaxis, 5 if len(panels) < 3 else 3)
    add_key(figure, used)
    return figure


def _has(results: Results, found: Predictions, measure: str) -> bool:
    """Say whether a measure means anything: top-5 needs more than five actions."""
    if measure == "identify":
        return found.meaning.zero_shot
    return bool(summary_of(results, found)[MEASURES[measure][1]] < 1)
