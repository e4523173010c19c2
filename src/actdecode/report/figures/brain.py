"""Maps in a volume, as projections through it from the side, from behind and from above."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from nibabel.orientations import apply_orientation, io_orientation

from actdecode.data import Array, InputError, Space, suggest
from actdecode.decode.preprocessing.reliability import USUAL_CUTOFF
from actdecode.fmri.images import template
from actdecode.report.choosing import leading, names_actions
from actdecode.report.figures.style import GREY, PAGE, as_percent, fitted, new_figure, styled
from actdecode.report.wording import count
from actdecode.study.results import Map, Results

PATTERNS = 4
SMALL_GRID = 20
VIEWS = {"x": (1, 2, "PA"), "y": (0, 2, "LR"), "z": (0, 1, "LR")}
"""For each direction of view: the axes that run across and up, and the sides to the left and right."""
BRAIN_MM = np.array([[-78, -112, -72], [78, 78, 86]])
"""A box around the outline of a template brain."""


def in_volume(results: Results, name: str) -> bool:
    """Say whether there is a map of this name that can be drawn. Surfaces and bare arrays cannot."""
    return name in results.maps and results.space is not None and results.space.ijk is not None


def has_outline(space: Space) -> bool:
    """Say whether the outline of the MNI brain is a fair guide to a space."""
    return template(space.name) in ("MNI", "Talairach")


@styled()
def reliability(results: Results, cutoff: float = USUAL_CUTOFF) -> Figure:
    """Draw the group's split-half reliability, and the voxels in which it exceeds a cutoff."""
    values = _map(results, "reliability").values[0]
    passing = f"r > {cutoff:g}: {count((values > cutoff).sum(), 'voxel')}"
    rows = [
        (f"All {count(len(values), 'voxel')}", values),
        (passing, np.where(values > cutoff, values, np.nan)),
    ]
    return _projections(results, rows, "Split-half r", "viridis", (0, max(np.nanmax(values), 0.1)))


@styled()
def searchlight(results: Results) -> Figure:
    """Draw the top-1 accuracy in a sphere around each voxel."""
    found = _map(results, "searchlight")
    limits = np.nanmin(found.values), np.nanmax(found.values)
    figure = _projections(results, [(found.labels[0], found.values[0])], "Top-1 accuracy", "viridis", limits)
    as_percent(figure.axes[-1].yaxis, 4)
    return figure


@styled()
def patterns(results: Results, actions: Sequence[str] | None = None) -> Figure:
    """Draw the group's mean response to some actions. By default, to the four that were best decoded."""
    found, lead = _map(results, "patterns"), leading(results)[0]
    if not actions:
        measure = "top1" if names_actions(lead) else "identify"
        actions = list(lead.outcomes.groupby("action")[measure].mean().nlargest(PATTERNS).index)
    for action in actions:
        if action not in found.labels:
            raise InputError(f"There is no pattern for {action!r}. {suggest(action, found.labels)}")
    values = found.values[[found.labels.index(action) for action in actions]]
    reach = np.nanquantile(np.abs(values), 0.999) or 1
    rows = list(zip(actions, values, strict=True))
    return _projections(results, rows, "Scaled response", "RdBu_r", (-reach, reach))


def project(values: Array, space: Space, signed: bool = False) -> list[Array]:
    """Return the highest of some (voxels,) values along x, y and z; if `signed`, the furthest from zero.

    Each image covers the box around the space's voxels, and its two axes rise as RAS+ coordinates do.
    """
    ijk = np.asarray(space.ijk)
    ijk = ijk - ijk.min(axis=0)
    volume = np.full(ijk.max(axis=0) + 1, np.nan, np.float32)
    volume[tuple(ijk.T)] = values
    volume = apply_orientation(volume, io_orientation(np.asarray(space.affine)))
    lows, highs = ([extreme.reduce(volume, axis) for axis in range(3)] for extreme in (np.fmin, np.fmax))
    return [np.where(signed & (-low > high), low, high) for low, high in zip(lows, highs, strict=True)]


def _map(results: Results, name: str) -> Map:
    if name not in results.maps:
        raise InputError(f"These results have no {name} map.")
    if not in_volume(results, name):
        raise InputError(f"The {name} map is not in a volume. Open its file, in maps/, in a viewer.")
    return results.maps[name]


@cache
def _outline(direction: str) -> Path:
    """Return nilearn's sketch of the MNI brain as one path, in mm. Its many strokes are slow to draw."""
    from nilearn.plotting import plot_glass_brain

    sketch = plot_glass_brain(None, display_mode=direction, axes=Figure().subplots(), annotate=False)
    axes = sketch.axes[direction].ax
    strokes = (patch.get_path().transformed(patch.get_transform() - axes.transData) for patch in axes.patches)
    return Path.make_compound_path(*strokes)


def _projections(
    results: Results, rows: Sequence[tuple[str, Array]], label: str, colours: str, limits: tuple[float, float]
) -> Figure:
    space = results.space
    assert space is not None and space.affine is not None
    places, half = np.asarray(space.coordinates), np.abs(space.affine[:3, :3]).max(axis=1) / 2
    box = np.array([places.min(axis=0) - half, places.max(axis=0) + half])
    corners = np.vstack([box, BRAIN_MM]) if has_outline(space) else box
    low, high = corners.min(axis=0), corners.max(axis=0)
    margin = 0.05 * (high - low).max()
    low, high = low - margin, high + margin
    width, height = (PAGE, 1.75) if has_outline(space) or max(space.shape) > SMALL_GRID else (4.4, 1.2)
    figure = new_figure(results, width, height * len(rows) + 0.1)
    widths = [(high - low)[across] for across, _, _ in VIEWS.values()]
    grid = figure.subplots(len(rows), 3, squeeze=False, width_ratios=widths)
    for line, (title, values) in zip(grid, rows, strict=True):
        views = zip(project(values, space, limits[0] < 0), project(np.zeros(len(space)), space), strict=True)
        for axes, (direction, (across, up, sides)), (image, cover) in zip(
            line, VIEWS.items(), views, strict=True
        ):
            frame = {"extent": (*box[:, across], *box[:, up]), "origin": "lower", "interpolation": "none"}
            axes.imshow(cover.T, cmap="Greys", vmin=-1, vmax=4, **frame)
            shown = axes.imshow(image.T, cmap=colours, clim=limits, **frame)
            if has_outline(space):
                axes.add_artist(PathPatch(_outline(direction), fill=False, color=GREY, alpha=0.6, lw=0.4))
            for x, side in enumerate(sides):
                axes.text(x, 0, side, color=GREY, ha=("right", "left")[x], transform=axes.transAxes)
            axes.set(xlim=(low[across], high[across]), ylim=(low[up], high[up]), xticks=[], yticks=[])
            axes.set_axis_off()
        line[0].set_title(fitted(title, 2.5, weight="bold"))
    bar = figure.colorbar(shown, ax=grid, label=label, shrink=min(0.8, 1.2 / len(rows)), aspect=18)
    bar.ax.spines[:].set_visible(False)
    bar.ax.locator_params(nbins=5)
    return figure
