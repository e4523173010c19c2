"""Figures that say how far to trust the scores: nulls, calibration, the cutoff curve and the subjects."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from actdecode.data import InputError, Predictions
from actdecode.report.choosing import (
    Drawable,
    Scored,
    decoders_of,
    gathered,
    main_experiments,
    names_actions,
    naming,
    summary_of,
)
from actdecode.report.figures import style
from actdecode.report.figures.style import BLUE, COLUMN, GREY, PAGE, PALE, RED, as_percent, new_figure, styled
from actdecode.report.tables import calibration_table
from actdecode.report.wording import p_statement, percent, title_of
from actdecode.study.results import Results

MOST_NULLS = 12
FEWEST_IN_BIN = 5


def permuted(results: Scored, decoder: str | None = None) -> list[Predictions]:
    """Return the main experiments that named actions and had a permutation test, decoder by decoder."""
    names = [decoder] if decoder else decoders_of(results)
    experiments = [found for name in names for found in main_experiments(results, [name])]
    return [found for found in experiments if len(found.significance.null) and names_actions(found)]


@styled()
def nulls(results: Drawable, decoder: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Draw the accuracies after refitting on permuted labels, beside the true one.

    Up to 12 experiments are drawn or, in `ax`, the first.
    """
    if not (tested := permuted(results := gathered(results), decoder)[: 1 if ax else MOST_NULLS]):
        raise InputError("No permutation test ran. Set evaluation.permutations, and run the study again.")
    columns = 2 if len(tested) == 4 else min(len(tested), 3)
    lines = math.ceil(len(tested) / columns)
    if len(tested) == 1:
        panels = [style.one_panel(results, ax, COLUMN, 1.75)]
    else:
        figure = new_figure(results, PAGE, 1.35 * lines + 0.4)
        panels = [figure.add_subplot(lines, columns, number + 1) for number in range(len(tested))]
    for number, (axes, found) in enumerate(zip(panels, tested, strict=True)):
        row, null = summary_of(results, found), found.significance.null
        # Accuracies come in steps. Bins that hold unequal numbers of them would draw a comb.
        step = 1 / len(found.samples)
        width = step * max(1, math.ceil(np.ptp(null) / step / 14))
        edges = np.arange(null.min() - step / 2, null.max() + width, width)
        axes.stairs(*np.histogram(null, edges), fill=True, color=GREY, alpha=0.6, label="Permuted labels")
        axes.axvline(row["top1"], color=RED, lw=1.4, label="True labels")
        name = style.fitted(f"{found.protocol}: {title_of(found)}", 1.7, weight="bold")
        axes.set_title(f"{name}\n{', '.join(filter(None, [row['verdict'], p_statement(row)]))}", loc="left")
        axes.set_xlim(0, min(1.01, 1.12 * max(row["top1"], edges[-1])))
        axes.set_xlabel("Top-1 accuracy" if number >= len(tested) - columns else "")
        axes.set_ylabel("" if number % columns else "Refits")
        axes.locator_params(axis="y", nbins=3, integer=True)
        as_percent(axes.xaxis, 4)
    return style.finished(axes, axes.get_legend_handles_labels()[0], 2)


@styled()
def calibration(results: Drawable, decoder: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Draw how often the first answer is right against the probability that it was given."""
    named = naming(results := gathered(results), decoder)
    axes = style.one_panel(results, ax, COLUMN, 2.9 + 0.16 * len(named), named)
    axes.plot([0, 1], [0, 1], color=PALE, lw=1)
    for found in named:
        bins, error = calibration_table(found), summary_of(results, found)["calibration_error"]
        bins = bins[bins["samples"] >= min(FEWEST_IN_BIN, bins["samples"].max())]
        label = f"{style.labelled(found.protocol, found, 1.3)} (mean gap {percent(error)})"
        marks = style.protocol_marks(results, found.protocol)
        axes.plot(bins["confidence"], bins["top1"], label=label, clip_on=False, **marks)
    axes.set(
        xlim=(0, 1), ylim=(0, 1), xlabel="Probability of the first answer", ylabel="How often it is right"
    )
    as_percent(axes.xaxis)
    as_percent(axes.yaxis)
    return style.finished(axes, axes.lines[1:])


@styled()
def cutoff_curve(results: Results) -> Figure:
    """Draw the reliability of the patterns, and the number of voxels, at each cutoff on voxel reliability."""
    if not isinstance(results, Results) or results.curve.empty:
        raise InputError(
            "These results have no cutoff curve. It needs a study with repeats or two sets, in a shared space."
        )
    figure = new_figure(results, PAGE, 2.2)
    patterns, voxels = figure.subplots(1, 2)
    looks = zip((BLUE, RED), "os", strict=True)
    for (kind, curve), (colour, marker) in zip(results.curve.groupby("kind"), looks, strict=False):
        chosen = curve[curve["chosen"]]
        for axes, column in ((patterns, "reliability"), (voxels, "voxels")):
            axes.plot(curve["cutoff"], curve[column], color=colour, marker=marker, ms=2.5, label=kind)
        label = f"automatic cutoff, {chosen['cutoff'].iloc[0]:.2f}"
        patterns.axvline(chosen["cutoff"].iloc[0], color=colour, lw=0.8, ls=(0, (2, 1.2)), label=label)
    patterns.set(title="Reliability of the patterns", ylabel="Mean r")
    voxels.set(title="Voxels that pass", ylim=(0, None))
    voxels.yaxis.set_major_formatter("{x:,.0f}")
    voxels.locator_params(axis="y", nbins=5, integer=True)
    for axes in (patterns, voxels):
        axes.set(xlim=(-0.02, 1), xlabel="Cutoff on a voxel's split-half r")
    return style.finished(patterns, patterns.lines, 4)


@styled()
def subjects(
    results: Results, decoder: str | None = None, protocol: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """Draw each subject's accuracy against how well their responses agree with the other subjects'."""
    if not isinstance(results, Results) or results.subjects["typicality"].isna().all():
        raise InputError("Typicality needs a study's Results, with three or more subjects in a shared space.")
    found = naming(results, decoder, protocol)[0]
    table = results.subjects.merge(found.scores(), on="subject")
    axes = style.one_panel(results, ax, COLUMN, 2.7, [found])
    for outlying, part in table.groupby("outlying"):
        colour, marker, label = (RED, "X", "Outlying subject") if outlying else (BLUE, "o", "Subject")
        axes.plot(part["typicality"], part["top1"], marker, color=colour, ms=5, mew=0, alpha=0.8, label=label)
    axes.axhline(table["chance"].mean(), color=GREY, ls=(0, (2, 1.2)), lw=1, label="Chance")
    axes.set(ylim=(0, None), xlabel="Typicality (r with the other subjects)", ylabel="Top-1 accuracy")
    axes.locator_params(axis="x", nbins=5)
    as_percent(axes.yaxis)
    return style.finished(axes, axes.lines, 3)
