"""Which voxels of a run are read."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from actdecode.data import InputError, Space
from actdecode.data.masks import resample_mask
from actdecode.fmri.bids.layout import Layout
from actdecode.fmri.bids.scans import Scan
from actdecode.fmri.images import read_map

GREY = 0.3
"""The least probability of grey matter. It is lenient, since a functional voxel spans several tissues."""


def grey_file(layout: Layout, scan: Scan) -> Path:
    """Return fMRIPrep's map of the probability of grey matter in a scan's space."""
    subject = layout.roots[-1] / scan.subject
    space = "" if scan.space in ("T1w", "anat") else scan.space
    for folder in (scan.file.path.parents[1] / "anat", subject / "anat", *sorted(subject.glob("ses-*/anat"))):
        for file in layout.files(folder):
            if (
                (file.entities.get("label"), file.suffix) == ("GM", "probseg")
                and file.extension != ".json"
                and file.entities.get("space", "") == space
                and scan.space
            ):
                return file.fetched()
    raise InputError(
        f"{subject} has no anat/*_label-GM_probseg.nii.gz in the space of {scan.file.path.name}, which "
        "mask = \"grey\" needs. Give a mask file, or leave 'mask' out."
    )


def grey_matter(maps: Sequence[Path], grid: Space) -> Space:
    """Return the space of a grid's voxels that are grey matter in at least half of some maps.

    Folds differ between people, so the voxels that are grey matter in all of them would be few.
    """
    assert grid.affine is not None
    whole = Space.from_mask(np.ones(grid.shape, bool), grid.affine)
    votes = np.zeros(len(whole))
    for path in maps:
        probability, space = read_map(path)
        votes += resample_mask(replace(space[probability > GREY], name=""), whole)
    return whole[votes >= len(maps) / 2]
