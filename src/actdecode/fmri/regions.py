"""Brain regions: which columns of the responses lie in them."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import StrictInt, model_validator

from actdecode.data import Array, InputError, Space
from actdecode.data.grids import template
from actdecode.data.loading import Niimg, is_image, is_masker, is_path
from actdecode.data.masks import resample_mask
from actdecode.fmri.atlas import Atlas, brodmann
from actdecode.fmri.images import read_mask
from actdecode.store.settings import Existing, Settings, Several


class Region(Settings):
    """A part of the brain to decode from: Brodmann areas, labels of an atlas, or a mask."""

    brodmann: Several[StrictInt] = ()
    """A Brodmann area, or a list of them, in both hemispheres. The responses must be in Talairach or MNI
    space."""
    nearest_grey: bool = True
    """In Talairach space, give each voxel the area of the nearest grey matter. If false, an area is only the
    thin ribbon of the one brain that the atlas was drawn from."""
    atlas: Several[Existing] = ()
    """A labelled NIfTI or `.dlabel.nii` file, or one `.label.gii` file per hemisphere."""
    labels: Several[StrictInt | str] = ()
    """The atlas's labels to take, by number or by name."""
    names: Existing | None = None
    """The names of the atlas's labels: a table with `index` and `name`, FSL's XML, or lines of a number and a
    name. By default, the atlas's own, or those of a `.tsv` file beside it."""
    mask: Several[Existing] = ()
    """An image whose non-zero voxels are the region, or one GIFTI file per hemisphere."""
    space: str | None = None
    """The template that the atlas or mask is in. By default, what its header or its name says. With `""`, it
    is taken to be in the responses' space."""

    def __new__(cls, **settings: object) -> Self:
        for given in settings.values():
            for item in given if isinstance(given, list | tuple) else [given]:
                if is_masker(item) or (is_image(item) and not is_path(item)):
                    raise InputError(
                        "A Region is a setting, and names files. Give the image's path, or take its voxels with "
                        "responses.voxels(mask)."
                    )
        return super().__new__(cls)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.brodmann, self.atlas, self.mask))) != 1:
            raise ValueError("give exactly one of 'brodmann', 'atlas' and 'mask'")
        if bool(self.atlas) != bool(self.labels):
            raise ValueError("'atlas' and 'labels' go together: give both")
        return self

    def __str__(self) -> str:
        if self.brodmann:
            return f"Brodmann {', '.join(map(str, self.brodmann))}"
        files = " and ".join(path.name for path in self.atlas or self.mask)
        return f"{', '.join(map(str, self.labels))} of {files}" if self.atlas else files

    def columns(self, space: Space | Niimg) -> Array:
        """Return (voxels,) booleans: which columns of a space or a mask lie in the region. There is at least one."""
        space = Space.of(space)
        inside = np.zeros(len(space), bool)
        places = [self._brodmann(space)] if self.brodmann else self._from_files()
        for place in places:
            try:
                inside |= resample_mask(place, space)
            except InputError as error:
                raise InputError(f"The region {self}: {error}") from error
        if not inside.any():
            raise InputError(
                f"The region {self} holds none of the responses' {space}. Check that they are in one space, "
                "or remove the region."
            )
        return inside

    def _brodmann(self, space: Space) -> Space:
        if space.affine is None or space.meshes:
            raise InputError(
                f"The region {self} needs responses in a volume, but these are {space.kind} data. For an "
                "array, give [responses] a NIfTI 'mask'. For a surface, use an 'atlas' on its mesh."
            )
        if (name := template(space.name)) not in ("MNI", "Talairach"):
            where = f"in {space.name}" if space.name else "in a space that their files do not name"
            raise InputError(
                f"The region {self} needs responses in Talairach or MNI space, but these are {where}. If "
                'they are in one of the two, set space = "Talairach" or space = "MNI" under [responses]. '
                "For BIDS runs, that key is 'template'."
            )
        return brodmann(self.brodmann, name, self.nearest_grey)

    def _from_files(self) -> list[Space]:
        if self.mask:
            return [self._named(self.mask[0], read_mask(self.mask))]
        atlases = [Atlas.read(path, self.names) for path in self.atlas]
        for label in self.labels:
            if not any(atlas.numbers(label) for atlas in atlases):
                raise atlases[0].lacks(label)
        return [
            self._named(atlas.path, atlas.select([n for label in self.labels for n in atlas.numbers(label)]))
            for atlas in atlases
        ]

    def _named(self, path: Path, space: Space) -> Space:
        """Few atlases state their template in their header, but many do in their name."""
        words = {template(word) for word in re.findall("mni|talairach|tlrc", path.name.lower())}
        hinted = words.pop() if len(words) == 1 else ""
        stated = space.name or hinted
        return replace(space, name=stated if self.space is None else self.space)
