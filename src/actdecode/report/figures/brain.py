"""Maps of the brain: volumes as slices, and surfaces on the study's meshes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from actdecode.data import Array, InputError, Space, suggest
from actdecode.data.findings import ALPHA
from actdecode.data.names import split_actions
from actdecode.decode.preprocessing.reliability import USUAL_CUTOFF
from actdecode.report.choosing import leading, names_actions
from actdecode.report.figures.anatomy import Scale, draw_slices, draw_surfaces
from actdecode.report.figures.style import PAGE, as_percent, fitted, new_figure, styled
from actdecode.report.wording import count
from actdecode.study.results import Map, Results

PATTERNS = 3
ROW_INCHES, TITLE_INCHES, LABEL_INCHES, BAR_INCHES = 1.4, 0.2, 0.16, 0.8

Row = tuple[str, Array]
"""A title, and (voxels,) values."""


def can_draw(results: Results, name: str) -> bool:
    """Say whether there is a map of this name that can be drawn. Bare arrays, and surfaces with no mesh, cannot."""
    if name not in results.maps:
        return False
    space = _space(results, results.maps[name])
    return space.kind != "array" and bool(space.in_volume.any() or results.meshes)


@styled()
def importance(results: Results, actions: Sequence[str] = ()) -> Figure:
    """Draw the decoder's activation pattern over all actions, or else for some of them."""
    found = _map(results, "importance")
    if actions:
        return _signed(results, found, actions, "Activation pattern")
    scale = Scale("Importance", "viridis", 0, float(np.quantile(found.values[0], 0.999)) or 1)
    return _draw(results, found, [("", found.values[0])], scale)


@styled()
def reliability(results: Results, cutoff: float = USUAL_CUTOFF) -> Figure:
    """Draw the group's split-half reliability, and the voxels in which it exceeds a cutoff."""
    found = _map(results, "reliability")
    values = found.values[0]
    passing = f"r > {cutoff:g}: {_places(results, (values > cutoff).sum())}"
    rows = [
        (f"All {_places(results, len(values))}", values),
        (passing, np.where(values > cutoff, values, np.nan)),
    ]
    return _draw(results, found, rows, Scale("Split-half r", "viridis", 0, max(np.nanmax(values), 0.1)))


@styled()
def searchlight(results: Results) -> Figure:
    """Draw the top-1 accuracy around each voxel, and where it is above chance after correction."""
    found = _map(results, "searchlight")
    values = found.values[0]
    rows = [(found.labels[0], values)]
    if "searchlight_p" in results.maps:
        passing = results.maps["searchlight_p"].values[0] <= ALPHA
        title = f"Corrected p \N{LESS-THAN OR EQUAL TO} {ALPHA}: {_places(results, passing.sum())}"
        rows.append((title, np.where(passing, values, np.nan)))
    scale = Scale("Top-1 accuracy", "viridis", values.min(), max(values.max(), values.min() + 0.01))
    figure = _draw(results, found, rows, scale)
    as_percent(figure.axes[0].yaxis, 4)
    return figure


@styled()
def patterns(results: Results, actions: Sequence[str] | None = None) -> Figure:
    """Draw the group's mean response to some actions. By default, to the three that were best decoded."""
    found = _map(results, "patterns")
    return _signed(results, found, actions or best_actions(results, "patterns"), "Scaled response")


def best_actions(results: Results, name: str) -> list[str]:
    """Return the best decoded of the actions that have a map of this name."""
    found = results.maps[name]
    lead = results.get(*found.source) if found.source else leading(results)[0]
    scores = lead.outcomes.groupby("action")["top1" if names_actions(lead) else "identify"].mean()
    cells = scores.sort_values(ascending=False, kind="stable").index
    ranked = dict.fromkeys(action for cell in cells for action in (cell, *split_actions(cell)))
    return [action for action in ranked if action in found.labels][:PATTERNS]


def _places(results: Results, number: int) -> str:
    on_surface = results.space is not None and results.space.kind == "gifti"
    return count(number, "vertex", "vertices") if on_surface else count(number, "voxel")


def _space(results: Results, found: Map) -> Space:
    space = found.space or results.space
    assert space is not None
    return space


def _map(results: Results, name: str) -> Map:
    if name not in results.maps:
        raise InputError(f"These results have no {name} map.")
    if not can_draw(results, name):
        raise InputError(
            f"The {name} map is not in a volume, nor on meshes that the study names. Set evaluation.meshes for a "
            "surface, or open its file, in maps/, in a viewer."
        )
    return results.maps[name]


def _signed(results: Results, found: Map, actions: Sequence[str], label: str) -> Figure:
    for action in actions:
        if action not in found.labels:
            raise InputError(f"There is no pattern for {action!r}. {suggest(action, found.labels)}")
    values = found.values[[found.labels.index(action) for action in actions]]
    reach = np.nanquantile(np.abs(values), 0.999) or 1
    return _draw(
        results, found, list(zip(actions, values, strict=True)), Scale(label, "RdBu_r", -reach, reach)
    )


def _draw(results: Results, found: Map, rows: Sequence[Row], scale: Scale) -> Figure:
    """Draw each row on the surfaces, in the volume, or both. The figure's first axes are its colour bar."""
    space = _space(results, found)
    parts = ["surfaces"] * bool(results.meshes) + ["volume"] * bool(space.in_volume.any())
    step = TITLE_INCHES + ROW_INCHES * len(parts)
    figure = new_figure(results, PAGE, step * len(rows))
    figure.set_layout_engine("none")  # nilearn places axes of its own, which no layout could move
    width, height = figure.get_size_inches()

    def place(left: float, bottom: float, across: float, up: float) -> tuple[float, float, float, float]:
        return left / width, bottom / height, across / width, up / height

    bar_axes = figure.add_axes(place(width - BAR_INCHES + 0.12, (step * len(rows) - 1.1) / 2, 0.07, 1.1))
    colours = ScalarMappable(Normalize(scale.low, scale.high), scale.colours)
    figure.colorbar(colours, bar_axes, label=scale.label)
    bar_axes.spines[:].set_visible(False)
    bar_axes.locator_params(nbins=5)
    for number, (title, values) in enumerate(rows):
        top = step * (len(rows) - number) - TITLE_INCHES
        figure.text(0.005, (top + 0.04) / height, fitted(title, 4, weight="bold"), weight="bold")
        for level, part in enumerate(parts, start=1):
            bottom = top - level * ROW_INCHES + LABEL_INCHES
            axes = figure.add_axes(place(0.03, bottom, width - BAR_INCHES, ROW_INCHES - LABEL_INCHES))
            if part == "volume":
                draw_slices(axes, values, space, scale)
            else:
                draw_surfaces(axes, values, space, results.meshes, scale)
    return figure
