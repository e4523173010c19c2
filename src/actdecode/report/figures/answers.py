"""What the decoder answered: examples, confusions, and accuracy by action."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from actdecode.data import Array, Predictions
from actdecode.data.metrics import membership
from actdecode.report.choosing import Drawable, gathered, naming
from actdecode.report.figures import style
from actdecode.report.figures.style import (
    COLUMN,
    GREY,
    INK,
    PAGE,
    PALE,
    RED,
    as_percent,
    fitted,
    new_figure,
    styled,
)
from actdecode.report.tables import action_table, confusion_table, one_action_each
from actdecode.report.wording import noun_of

EXAMPLES = 6
MOST_LABELS = 60
"""Along one side of the confusion matrix, or in one column of actions."""
MOST_NUMBERED = 8
"""Up to this many actions, each cell of the confusion matrix has its percentage."""
MOST_ACTIONS = 3 * MOST_LABELS


@styled()
def top_five(results: Drawable, decoder: str | None = None, protocol: str | None = None) -> Figure:
    """Draw the five likeliest actions for six responses, evenly spaced from the best decoded to the worst."""
    found = naming(results := gathered(results), decoder, protocol)[0]
    thumbnails = getattr(results, "thumbnails", {})
    outcomes = found.outcomes.reset_index(drop=True).dropna(subset="rank")
    order = outcomes.sort_values(["rank", "probability"], ascending=[True, False]).index
    chosen = order[np.unique(np.linspace(0, len(order) - 1, EXAMPLES).round().astype(int))]
    pictured, lines = outcomes["stimulus"][chosen].isin(thumbnails).any(), math.ceil(len(chosen) / 2)
    figure = new_figure(results, PAGE, 1.15 * lines + 0.3, [found])
    grid = figure.add_gridspec(lines, 4, width_ratios=[0.62 if pictured else 0.001, 1] * 2)
    for number, row in enumerate(chosen):
        sample, logs = outcomes.loc[row], found.log_probabilities[row]
        frame, bars = (figure.add_subplot(grid[2 * number + side]) for side in (0, 1))
        if sample["stimulus"] in thumbnails:
            frame.imshow(thumbnails[sample["stimulus"]], interpolation="none")
        action, subject = fitted(sample["action"], 1.5, weight="bold"), fitted(sample["subject"], 0.7)
        rank = f"rank {sample['rank']:.0f} of {np.isfinite(logs).sum():,}"
        frame.set(title=f"{action}: {rank}, {subject}", anchor="NW")
        frame.set_axis_off()
        best = np.argsort(-logs, kind="stable")[: min(5, np.isfinite(logs).sum())]
        names = [found.actions[column] for column in best]
        colours = [RED if right else PALE for right in membership([sample["action"]], names)[0]]
        bars.barh(range(len(best)), np.exp(logs[best]), 0.72, color=colours)
        bars.set_yticks(range(len(best)), [fitted(name, 1.15) for name in names])
        for label, colour in zip(bars.get_yticklabels(), colours, strict=True):
            label.set_fontweight("bold" if colour == RED else "normal")
        bars.set(xlim=(0, 1), ylim=(len(best) - 0.5, -0.5), xticks=[0, 0.5, 1])
        bars.set_xlabel("Probability" if number >= len(chosen) - 2 else "")
        bars.tick_params(axis="y", length=0)
    return figure


@styled()
def confusion(
    results: Drawable, decoder: str | None = None, protocol: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """Draw how often each action was taken for each other, with like actions side by side."""
    found = naming(results := gathered(results), decoder, protocol)[0]
    side = float(np.interp(len(found.actions), [4, 40], [COLUMN, PAGE]))
    axes = style.one_panel(results, ax, side, 0.92 * side - 0.3 * (side < 5), [found])
    image = draw_confusion(axes, found, 7.5 if len(found.actions) <= 40 else 6)
    bar = axes.figure.colorbar(image, ax=axes, shrink=0.5, aspect=22, label="Share of the row's responses")
    as_percent(bar.ax.yaxis)
    bar.ax.spines[:].set_visible(False)
    figure = style.finished(axes)
    if ax is None:
        figure.set_layout_engine("compressed")
    return figure


def draw_confusion(axes: Axes, found: Predictions, size: float) -> AxesImage:
    """Draw the matrix, with labels of some size on as many actions as there is room for."""
    found = one_action_each(found)
    shares = confusion_table(found).pivot(index="action", columns="predicted", values="share")
    matrix = shares.reindex(index=found.actions, columns=found.actions).fillna(0).to_numpy()
    probabilities = pd.DataFrame(np.nan_to_num(np.exp(found.log_probabilities)))
    profiles = probabilities.groupby(found.samples["action"].to_numpy()).mean()
    order = similarity_order(profiles.reindex(found.actions, fill_value=0).to_numpy())
    image = axes.imshow(matrix[np.ix_(order, order)], cmap="Blues", vmin=0, interpolation="none")
    if len(order) <= MOST_NUMBERED:
        image.set_clim(0, 1)
        for (y, x), share in np.ndenumerate(matrix[np.ix_(order, order)]):
            axes.text(
                x, y, f"{100 * share:.0f}", color="white" if share > 0.6 else INK, ha="center", va="center"
            )
    places = range(0, len(order), math.ceil(len(order) / MOST_LABELS))
    labels = [fitted(found.actions[order[place]], 1.25 if len(order) > 12 else 0.9, size) for place in places]
    axes.set_xticks(places, labels, rotation=90 if len(labels) * max(map(len, labels)) > 24 else 0, size=size)
    axes.set_yticks(places, labels, size=size)
    axes.set(xlabel="Decoded as", ylabel=f"True {noun_of(found)}")
    axes.tick_params(length=0 if len(places) == len(order) else 2, pad=2)
    axes.spines[:].set(visible=True, color=PALE)
    return image


def similarity_order(profiles: Array) -> Array:
    """Order actions by clustering the (actions, actions) mean probabilities that their responses were given.

    Clustering the confusions themselves would sweep even random errors onto the diagonal.
    """
    from scipy.cluster.hierarchy import leaves_list, linkage

    roots = np.sqrt(profiles, dtype=float)
    distances = np.maximum(1 - roots @ roots.T, 0)[np.triu_indices(len(roots), 1)]
    return leaves_list(linkage(distances, "average", optimal_ordering=len(roots) <= MOST_ACTIONS))


@styled()
def actions(
    results: Drawable, decoder: str | None = None, protocol: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """Draw each action's accuracy, best first. Past 180 actions, 180 are drawn, evenly spaced in rank.

    By default it shows every protocol that has the first one's chance level.
    """
    named = naming(results := gathered(results), decoder, protocol)
    chance = named[0].scores()["chance"].mean()
    shown = [found for found in named if np.isclose(found.scores()["chance"].mean(), chance)]
    scores = pd.DataFrame({p.protocol: action_table(p).set_index("action")["top1"] for p in shown})
    scores = scores.sort_values(list(scores), ascending=False)
    scores = scores.iloc[np.linspace(0, len(scores) - 1, min(len(scores), MOST_ACTIONS)).round().astype(int)]
    columns = 1 if ax else max(1 + (len(scores) > 20), math.ceil(len(scores) / MOST_LABELS))
    lines, key_columns = math.ceil(len(scores) / columns), 2 if columns == 1 else 4
    height = (
        0.65 + 0.16 * math.ceil((len(shown) + 1) / key_columns) + lines * (0.17 if lines <= 20 else 0.135)
    )
    if columns == 1:
        panels = [style.one_panel(results, ax, COLUMN, height, shown)]
    else:
        panels = list(new_figure(results, PAGE, height, shown).subplots(1, columns))
    for number, axes in enumerate(panels):
        part = scores.iloc[number * lines : (number + 1) * lines]
        axes.axvline(chance, color=GREY, ls=(0, (2, 1.2)), lw=1, label="Overall chance")
        for place, found in enumerate(shown):
            y = np.arange(len(part)) + 0.2 * (place - (len(shown) - 1) / 2)  # so that ties show
            label = style.labelled(found.protocol, found, 0.9)
            marks = style.protocol_marks(results, found.protocol)
            axes.plot(part[found.protocol], y, ls="", clip_on=False, label=label, **marks)
        axes.set_yticks(range(len(part)), [fitted(name, 1.5 if columns < 3 else 1.15) for name in part.index])
        axes.set(xlim=(-0.03, 1), ylim=(lines - 0.4, -0.6), xlabel="Top-1 accuracy")
        axes.tick_params(axis="y", length=0, pad=5)
        axes.grid(axis="y")
        as_percent(axes.xaxis, 5 if columns < 3 else 2)
    return style.finished(axes, axes.lines, key_columns)
