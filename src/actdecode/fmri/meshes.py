"""Cortical meshes: where a surface's vertices lie. GIFTI and CIFTI files of values do not say."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from actdecode.data import Array, InputError, Space, listing
from actdecode.data.codec import storable
from actdecode.data.drawing import HEMISPHERES
from actdecode.data.loading import is_path, reading

SIDES = {"left": HEMISPHERES["CortexLeft"], "right": HEMISPHERES["CortexRight"]}
SWAPPED_MM = 10
"""A left mesh whose centre lies this far to the right of the right one's has been swapped with it."""


@storable
@dataclass(frozen=True, eq=False)
class Mesh:
    """One hemisphere's (vertices, 3) coordinates in mm, and the (triangles, 3) vertices of its faces."""

    coordinates: Array
    faces: Array


def read_meshes(given: Mapping[Any, Any] | None, space: Space) -> dict[str, Mesh]:
    """Return a mesh for each surface of a space, by its CIFTI name, or none if none is given.

    Parameters
    ----------
    given
        For ``left`` and ``right``, a GIFTI or FreeSurfer file or a nilearn mesh. Or a nilearn `PolyMesh`.
    """
    if not (given := getattr(given, "parts", given)):
        return {}
    if not isinstance(given, Mapping):
        raise InputError("Give the meshes by hemisphere, as {'left': ..., 'right': ...}.")
    if not space.meshes:
        raise InputError(f"Meshes are named, but the responses ({space}) are not on a surface. Remove them.")
    if others := sorted(space.meshes.keys() - SIDES.values()):
        raise InputError(
            f"Meshes can be named only for the cortex, but the responses have {listing(others)}."
        )
    meshes = {}
    for side, structure in SIDES.items():
        if structure in space.meshes:
            if side not in given:
                raise InputError(f"The responses cover the {side} hemisphere, so name a '{side}' mesh too.")
            meshes[structure] = _read(given[side], side, space.meshes[structure])
    centres = [mesh.coordinates[:, 0].mean() for mesh in meshes.values()]
    if centres[0] > centres[-1] + SWAPPED_MM:
        raise InputError("The 'left' mesh lies to the right of the 'right' mesh. Swap them.")
    return meshes


def _read(source: Any, side: str, vertices: int) -> Mesh:
    from nilearn.surface import load_surf_mesh

    title = str(source) if is_path(source) else f"The {side} mesh"
    with reading(title, "a mesh (.surf.gii, or FreeSurfer's .pial or .white)"):
        found = load_surf_mesh(Path(source) if is_path(source) else source)
        mesh = Mesh(np.asarray(found.coordinates, np.float32), np.asarray(found.faces, np.int32))
    if len(mesh.coordinates) != vertices:
        raise InputError(
            f"{title} has {len(mesh.coordinates):,} vertices, but the responses' {side} hemisphere has "
            f"{vertices:,}. Name the mesh that they were sampled on."
        )
    if not (np.isfinite(mesh.coordinates).all() and np.isin(mesh.faces, np.arange(vertices)).all()):
        raise InputError(f"{title} has vertices with no place, or triangles of vertices that it lacks.")
    return mesh
