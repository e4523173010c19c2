"""GIFTI files, one for each hemisphere."""

import re
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import iterparse

import numpy as np

from actdecode.data import Array, InputError
from actdecode.data.drawing import HEMISPHERES
from actdecode.store.memory import require_memory

SIDE = re.compile(r"(?<![a-z0-9])(?:[lr]h?|left|right)(?![a-z0-9])", re.IGNORECASE)
"""The words that may give a file's hemisphere."""
BIDS_SIDE = re.compile(r"(?<![a-z0-9])hemi-(?:[lr]h?|left|right)(?![a-z0-9])", re.IGNORECASE)


class Header(NamedTuple):
    """A file's hemisphere, by its CIFTI name, and its size."""

    structure: str
    maps: int
    vertices: int


def without_side(name: str, mark: str = "") -> str:
    """Return a file's name with `mark` in place of its hemisphere.

    >>> without_side("lh.reach.gii", "*"), without_side("reach-left_hemi-R.gii", "*")
    ('*.reach.gii', 'reach-left_*.gii')
    """
    return _side_pattern(name).sub(mark, name)


def _side_pattern(name: str) -> re.Pattern[str]:
    """Where a name has ``hemi-L``, any other left or right in it is part of a condition."""
    return BIDS_SIDE if BIDS_SIDE.search(name) else SIDE


def read_header(path: Path) -> Header:
    """Read as far as the first array. nibabel would decode the whole file."""
    with path.open("rb") as file:
        events = iterparse(file, events=["start", "end"])
        _, root = next(events)
        first = next((node for event, node in events if event == "end" and node.tag == "DataArray"), None)
    if first is None or first.get("Intent") in ("NIFTI_INTENT_POINTSET", "NIFTI_INTENT_TRIANGLE"):
        raise InputError(f"{path} holds a mesh, or nothing. Give a file of values, such as .func.gii.")
    entries = (entry for node in (first, root) for entry in node.iterfind("MetaData/MD"))
    meta = {entry.findtext("Name", "").strip(): entry.findtext("Value", "").strip() for entry in entries}
    words = [word.lower().removeprefix("hemi-") for word in _side_pattern(path.name).findall(path.name)]
    sides = {"CortexLeft" if word.startswith("l") else "CortexRight" for word in words}
    stated = HEMISPHERES.get(meta.get("AnatomicalStructurePrimary", ""))
    named = HEMISPHERES[sides.pop()] if len(sides) == 1 else None
    if not (structure := stated or named):
        raise InputError(f"{path} does not say which hemisphere it is. Put 'hemi-L' or 'hemi-R' in its name.")
    maps = int(root.attrib["NumberOfDataArrays"]) * int(first.get("Dim1", 1))
    return Header(structure, maps, int(first.attrib["Dim0"]))


def read_values(path: Path, header: Header) -> Array:
    """Return the (maps, vertices) values."""
    import nibabel as nib

    require_memory(8 * header.maps * header.vertices, f"Reading {path}", "Split it into smaller files.")
    image: Any = nib.load(path)
    values = np.vstack([np.atleast_2d(array.data.T) for array in image.darrays])
    if values.shape != header[1:]:
        raise ValueError("its arrays are not as many, or not as large, as its header says")
    return values
