"""Drawing values on the brain with nilearn: a volume as slices, and a surface from four sides."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from actdecode.data import Array, Space
from actdecode.data.drawing import spread
from actdecode.data.grids import template
from actdecode.fmri.meshes import SIDES, Mesh
from actdecode.report.figures.style import GREY, PALE

SLICES = 6
VIEWS = (("left", "lateral"), ("left", "medial"), ("right", "medial"), ("right", "lateral"))


@dataclass(frozen=True)
class Scale:
    """What colours stand for: a matplotlib colour map, from `low` to `high`."""

    label: str
    colours: str
    low: float
    high: float


def has_anatomy(space: Space) -> bool:
    """Say whether the MNI brain is a fair guide to a space."""
    return template(space.name) in ("MNI", "Talairach")


def draw_slices(axes: Axes, values: Array, space: Space, scale: Scale) -> None:
    """Draw (voxels,) values in a volume as slices from below to above, in place of some axes. NaN is left blank.

    They lie on the MNI template where that is a fair guide, and otherwise on the space's own voxels in grey.
    """
    from nilearn import plotting

    inside = replace(space[space.in_volume], kind="nifti", meshes={})
    direction, cuts = _cuts(inside)
    shared: dict[str, Any] = {
        "display_mode": direction,
        "cut_coords": cuts,
        "axes": axes,
        "figure": axes.figure,
    }
    shared |= {"annotate": False, "colorbar": False, "black_bg": False}
    if has_anatomy(space):
        display = plotting.plot_img(_template(), cmap="gray", threshold=0.1, vmin=-0.5, vmax=1.1, **shared)
    else:
        cover = inside.to_image(np.ones(len(inside)), 0)
        display = plotting.plot_img(cover, cmap=ListedColormap([PALE]), threshold=0.5, **shared)
    values = values[space.in_volume]
    if np.isfinite(values).any():
        # nilearn blanks the values below a threshold, so the scale is moved to lie from 1 to 2.
        shifted = 1 + np.clip((values - scale.low) / (scale.high - scale.low), 0, 1)
        image = inside.to_image(np.nan_to_num(shifted), 0)
        display.add_overlay(image, threshold=0.5, cmap=scale.colours, vmin=1, vmax=2)
    # nilearn's own labels would lie on the slices.
    for number, (cut, panel) in enumerate(display.axes.items()):
        text = f"{direction} = {round(cut)}"
        _label(panel.ax, f"L\N{EM SPACE}{text}\N{EM SPACE}R" if number == 0 and direction != "x" else text)


def draw_surfaces(axes: Axes, values: Array, space: Space, meshes: Mapping[str, Mesh], scale: Scale) -> None:
    """Draw (voxels,) values on each hemisphere's outer and inner side, in place of some axes. NaN is left grey."""
    from nilearn.plotting import plot_surf

    axes.set_axis_off()
    for number, (side, view) in enumerate(VIEWS):
        if (mesh := meshes.get(SIDES[side])) is None:
            continue
        own = space.structure == SIDES[side]
        panel = axes.inset_axes((number / len(VIEWS), 0, 1 / len(VIEWS), 1), projection="3d")
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # for faces with no values
            plot_surf(
                (mesh.coordinates, mesh.faces),
                spread(values[own], space.index[own], len(mesh.coordinates), np.nan),
                bg_map=_shading(mesh),
                hemi=side,
                view=view,
                cmap=scale.colours,
                vmin=scale.low,
                vmax=scale.high,
                colorbar=False,
                axes=panel,
                figure=axes.figure,
            )
        for triangles in panel.collections:
            triangles.set_rasterized(True)  # as vectors, they would take megabytes
            triangles.set_antialiased(False)  # or the far side shows through their seams
        _label(panel, f"{side} {view}")


def _label(panel: Axes, text: str) -> None:
    style = {"color": GREY, "ha": "center", "va": "top", "textcoords": "offset points"}
    panel.annotate(text, (0.5, 0), (0, -1), "axes fraction", annotation_clip=False, **style)  # type: ignore[arg-type]


def _shading(mesh: Mesh) -> Array:
    """Return how dark each vertex is, from 0 to 1, in a light from the side. It shows the folds."""
    first, second, third = mesh.coordinates[mesh.faces.T]
    normals = np.zeros(mesh.coordinates.shape)
    np.add.at(normals, mesh.faces, np.cross(second - first, third - first)[:, None])
    return 0.15 + 0.6 * (1 - np.abs(normals[:, 0]) / np.linalg.norm(normals, axis=1).clip(1e-12))


def _cuts(space: Space) -> tuple[str, list[float]]:
    """Return the direction to cut in, which is z unless the voxels are one slab, and cuts spread over the voxels."""
    places = np.asarray(space.coordinates)
    extents = np.ptp(places, axis=0)
    axis = int(extents.argmin()) if extents.min() == 0 else 2
    cuts = np.quantile(places[:, axis], (np.arange(SLICES) + 0.5) / SLICES, method="nearest")
    return "xyz"[axis], np.unique(cuts).tolist()


def _template() -> Any:
    from nilearn.datasets import load_mni152_template

    return load_mni152_template(resolution=2)
