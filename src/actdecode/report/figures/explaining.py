"""Figures of which layers explain which regions, and of how accuracy grows with data."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from actdecode.data import InputError, suggest
from actdecode.report.figures.style import (
    BLUE,
    COLUMN,
    GREEN,
    GREY,
    ORANGE,
    PAGE,
    PURPLE,
    RED,
    as_percent,
    fitted,
    new_figure,
    protocol_marks,
    styled,
)
from actdecode.report.wording import count
from actdecode.study.results import Results

MOST_REGIONS = 24
ACROSS = 4
SIZES = {"subjects": "Training subjects", "calibration": "Calibration videos"}


@styled()
def encoding(results: Results, protocol: str | None = None, width: float = PAGE) -> Figure:
    """Draw how well each layer predicts each region, against the region's noise ceiling."""
    if results.encoding.empty:
        raise InputError("These results have no encoding models. Set evaluation.encoding = true.")
    ran = results.encoding["protocol"].unique().tolist()
    if protocol and protocol not in ran:
        raise InputError(f"No encoding model ran under {protocol!r}. {suggest(protocol, ran)}")
    table = results.encoding[results.encoding["protocol"] == (protocol or ran[0])]
    regions = list(table.groupby("roi", sort=False))[:MOST_REGIONS]
    names = layer_names(regions[0][1])
    down = -(-len(regions) // (ACROSS if width > COLUMN else 2))
    across = -(-len(regions) // down)
    figure = new_figure(results, min(width, 1.9 + 1.7 * across), down * (0.75 + 0.15 * len(names)) + 0.2)
    grid = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False)
    for axes, (name, rows) in zip(grid.flat, regions, strict=False):
        _draw_layers(axes, rows)
        axes.set_title(f"{fitted(str(name), 1, weight='bold')}\n{count(rows['voxels'].iloc[0], 'voxel')}")
    for axes in grid.flat[len(regions) :]:
        axes.set_visible(False)
    grid[0, 0].set_yticks(range(len(names)), [fitted(name, width / 4.2) for name in names])
    grid[0, 0].set_ylim(len(names) - 0.5, -0.5)
    figure.supxlabel("Correlation with responses (dashed: noise ceiling)", size="medium")
    return figure


@styled()
def curves(results: Results, width: float = PAGE) -> Figure:
    """Draw top-1 accuracy against the number of training subjects, and of calibration videos."""
    if results.curves.empty:
        raise InputError('These results have no curves. Set evaluation.curves = ["subjects", "calibration"].')
    groups = results.curves.groupby("curve", sort=False)
    down, across = (1, len(groups)) if width > COLUMN else (len(groups), 1)
    figure = new_figure(results, min(width, COLUMN * across), 2.3 * down)
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for axes, (name, rows) in zip(panels, groups, strict=True):
        marks = protocol_marks(results, protocol := rows["protocol"].iloc[0])
        axes.fill_between(rows["size"], rows["low"], rows["high"], color=marks["color"], alpha=0.15, lw=0)
        axes.plot(rows["size"], rows["top1"], **marks)
        axes.plot(rows["size"], rows["chance"], color=GREY, linestyle="--", linewidth=0.8)
        axes.set(xlabel=SIZES[str(name)], ylabel="Top-1 accuracy", title=fitted(protocol, 2.8, weight="bold"))
        axes.locator_params(axis="x", integer=True)
        axes.grid(axis="y")
    panels[0].set_ylim(0, None)
    as_percent(panels[0].yaxis)
    return figure


def layer_names(rows: pd.DataFrame) -> list[str]:
    """Return the layers of some rows of the encoding table, with their backbones if there are several."""
    if rows["backbone"].nunique() > 1:
        return (rows["backbone"] + ": " + rows["layer"]).tolist()
    return rows["layer"].tolist()


def _draw_layers(axes: Axes, rows: pd.DataFrame) -> None:
    networks = rows["backbone"] + rows["layer"].str.rpartition("/")[0]
    network, place = pd.factorize(networks)[0], np.arange(len(rows))
    colours = (BLUE, RED, GREEN, ORANGE, PURPLE)
    for number in range(network.max() + 1):
        own, colour = network == number, colours[number % len(colours)]
        axes.hlines(place[own], rows["low"][own], rows["high"][own], color=colour, linewidth=0.8)
        axes.plot(rows["r"][own], place[own], color=colour, marker="o")
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.axvline(rows["ceiling"].iloc[0], color=GREY, linestyle="--", linewidth=0.8)
    axes.tick_params(labelbottom=True)
    axes.locator_params(axis="x", nbins=4)
    axes.grid(axis="y")
