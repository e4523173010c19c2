"""Accuracy with a dot per subject: by protocol, by decoder and by region."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from actdecode.data import InputError, Predictions, listing
from actdecode.data.findings import WHOLE
from actdecode.data.metrics import find_metric
from actdecode.report import choosing
from actdecode.report.choosing import Drawable, Scored, caveat, gathered, is_control, summary_of
from actdecode.report.figures import style
from actdecode.report.figures.style import BLUE, GREY, INK, PAGE, RED, WARNING, as_percent, fitted, styled
from actdecode.report.measures import main_measure, measure_title, measures_of, score_of
from actdecode.report.wording import count, title_of

MOST_REGIONS = 24
MOST_PANELS = 3
LABEL_INCHES, NARROW_LABEL_INCHES = 2.0, 1.5
DIAMOND = {"marker": "D", "ls": ""}
MARKS: dict[str, dict[str, Any]] = {
    "Subject": {"marker": "o", "ms": 3.2, "mew": 0, "alpha": 0.5, "color": BLUE, "ls": ""},
    "Mean": DIAMOND | {"ms": 4.2, "mew": 0.5, "mec": "white", "color": INK},
    "Mean, not above chance": DIAMOND | {"ms": 3.8, "mew": 0.9, "mfc": "white", "color": INK},
    "Mean, no result": {"marker": "x", "ms": 5, "mew": 1.2, "color": WARNING, "ls": ""},
    "95% interval": {"color": INK},
    "Mean with strict scaling": {"marker": "|", "ms": 7, "mew": 1.3, "color": RED, "ls": ""},
    "Chance": {"color": GREY, "ls": (0, (2, 1.2)), "lw": 1},
}


@dataclass(frozen=True)
class Row:
    """A labelled experiment, or a heading."""

    label: str
    found: Predictions | None = None


@styled()
def protocols(
    results: Drawable,
    decoder: str | None = None,
    *,
    measure: str | None = None,
    width: float = PAGE,
    ax: Axes | None = None,
) -> Figure:
    """Draw accuracy under each protocol."""
    leaders = choosing.leading(results := gathered(results), decoder)
    mixed = len({title_of(found) for found in leaders}) > 1
    rows = [Row(found.protocol + f": {title_of(found)}" * mixed, found) for found in leaders]
    return _dot_plot(results, rows, 0.4, measure, width, ax)


@styled()
def comparison(
    results: Drawable,
    decoders: Sequence[str] | None = None,
    *,
    measure: str | None = None,
    width: float = PAGE,
    ax: Axes | None = None,
) -> Figure:
    """Draw some decoders side by side under each protocol. By default, all but the controls."""
    rows: list[Row] = []
    for found in choosing.side_by_side(results := gathered(results), decoders):
        if (heading := Row(found.protocol)) not in rows:
            rows.append(heading)
        rows.append(Row(title_of(found), found))
    return _dot_plot(results, rows, 0.27, measure, width, ax)


@styled()
def regions(
    results: Drawable,
    decoder: str | None = None,
    protocol: str | None = None,
    *,
    measure: str | None = None,
    width: float = PAGE,
    ax: Axes | None = None,
) -> Figure:
    """Draw accuracy in each region, above its size-matched control. Of many regions, the 24 best are drawn."""
    groups = choosing.by_region(results := gathered(results))
    asked = [name for name in groups if decoder in (None, name[0]) and protocol in (None, name[1])]
    if not asked:
        others = f" These do: {listing(map(', '.join, groups))}." if groups else ""
        raise InputError(f"These results compare no regions for that decoder and protocol.{others}")
    group = groups[min(asked, key=lambda name: name[0] != "default")]
    scores = {p.tags.region: summary_of(results, p)[main_measure(p)] for p in group if not is_control(p)}
    best, rows = sorted(scores, key=scores.__getitem__, reverse=True)[:MOST_REGIONS], []
    for found in group:
        if found.tags.region in best:
            name = "size-matched" if is_control(found) else "All" if found.roi == WHOLE else found.roi
            rows.append(Row(f"{fitted(name, 1.1)} ({count(found.details['voxels'], 'voxel')})", found))
    return _dot_plot(results, rows, 0.24, measure, width, ax)


def draw_dots(axes: Axes, results: Scored, rows: Sequence[Row], measure: str) -> set[str]:
    """Draw one measure of some rows, from the top down, and return which of `MARKS` were used."""
    used = set()

    def mark(kind: str, x: Any, y: Any, **changes: Any) -> None:
        axes.plot(x, y, clip_on=False, **MARKS[kind] | changes)
        used.add(kind)

    for y, found in enumerate(row.found for row in rows):
        if found is None:
            continue
        if caveat(found):
            axes.axhspan(y - 0.5, y + 0.5, color=WARNING, alpha=0.08, lw=0)
        summary = summary_of(results, found)
        if np.isnan(summary[measure]) or (measure == "identify" and not _identifies(rows, y)):
            continue
        score, values = score_of(found, summary, measure), np.sort(found.scores()[measure].to_numpy())
        # Steps of the golden ratio keep subjects with like scores apart.
        offsets = (np.arange(len(values)) * 0.618 + 0.5) % 1 - 0.5
        mark("Chance", [score.chance] * 2, [y - 0.5, y + 0.5])
        mark("Subject", values, y + 0.6 * offsets, color=GREY if is_control(found) or caveat(found) else BLUE)
        if caveat(found):
            mark("Mean, no result", score.mean, y)
            continue
        mark("95% interval", [score.low, score.high], [y, y])
        if found.scaling == "subject" and f"{measure}_strict" in summary:
            mark("Mean with strict scaling", summary[f"{measure}_strict"], y)
        failed = measure == main_measure(found) and summary["verdict"] == "not above chance"
        mark("Mean, not above chance" if failed else "Mean", score.mean, y)

    first = next(row.found for row in rows if row.found)
    reach = min(1, 1.06 * axes.dataLim.x1) if used else 1
    axes.set_title(fitted(measure_title(first, measure), 1.4, weight="bold"), loc="left")
    axes.set(xlim=(0, reach or 1), ylim=(len(rows) - 0.5, -0.5))
    _label_rows(axes, rows)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    as_percent(axes.xaxis)
    return used


def _identifies(rows: Sequence[Row], place: int) -> bool:
    """Say whether a row gets its identification. Beside rows of unseen actions, only those do."""
    unseen = [bool(row.found and row.found.meaning.zero_shot) for row in rows]
    return unseen[place] or not any(unseen)


def _label_rows(axes: Axes, rows: Sequence[Row], narrow: bool = False) -> None:
    """Name each row, and say so if its score is no result."""
    warnings = [caveat(row.found) if row.found else "" for row in rows]
    inches, joint = (NARROW_LABEL_INCHES, "\n") if narrow else (LABEL_INCHES, ": ")
    names = [style.labelled(row.label, row.found, inches, joint) for row in rows]
    axes.set_yticks(range(len(rows)), names)
    for label, row, warning in zip(axes.get_yticklabels(), rows, warnings, strict=False):
        colour = WARNING if warning else GREY if row.found and is_control(row.found) else INK
        label.set(weight="normal" if row.found else "bold", color=colour)
    axes.tick_params(axis="y", length=0, pad=5)


def key_of(used: set[str]) -> list[Line2D]:
    """Return the legend's entries for some of `MARKS`."""
    return [Line2D([], [], label=kind, **marks) for kind, marks in MARKS.items() if kind in used]


def _measures(results: Scored, experiments: Sequence[Predictions], width: float) -> list[str]:
    """Return the measures that get a panel: each experiment's main one, and then others if there is room."""
    measures = [main_measure(found) for found in experiments]
    if width >= PAGE:
        measures += [name for found in experiments for name in measures_of(found, summary_of(results, found))]
    return list(dict.fromkeys(measures))[:MOST_PANELS]


def _dot_plot(
    results: Scored,
    rows: Sequence[Row],
    row_inches: float,
    measure: str | None,
    width: float,
    ax: Axes | None,
) -> Figure:
    experiments = [row.found for row in rows if row.found]
    measures = _measures(results, experiments, width)
    if measure:
        measures = [find_metric(measure, experiments[0].metrics).name]
    height = 0.8 + row_inches * len(rows) + 0.35 * (width < PAGE)
    if ax or len(measures) == 1:
        panels = [style.one_panel(results, ax, width, height)]
    else:
        ratios = [3, 2.2, 1.9][: len(measures)]
        panels = list(style.new_figure(results, width, height).subplots(1, len(ratios), width_ratios=ratios))
    used: set[str] = set()
    for axes, name in zip(panels, measures, strict=False):
        used |= draw_dots(axes, results, rows, name)
        if axes is not panels[0]:
            axes.set_yticks([])
        if width < PAGE or axes is not panels[0]:
            as_percent(axes.xaxis, 5 if len(panels) < 3 else 3)
    if width < PAGE:
        _label_rows(panels[0], rows, narrow=True)
    return style.finished(panels[0], key_of(used), columns=2 if width < PAGE else 5 if len(used) < 6 else 4)
