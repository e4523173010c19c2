"""Opening images and ``.npy`` files as rows x voxels, without reading more than is asked for."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from actdecode.data import Array, InputError, Space
from actdecode.data.grids import orientation_of, template_of
from actdecode.data.loading import reading
from actdecode.fmri import gifti
from actdecode.store.digest import digest
from actdecode.store.memory import GB, require_memory

MAX_VOXELS = 512**3
MAX_ROWS = 10_000_000
BLOCK = 1 << 21
"""How many values are read at a time."""
BYTES_PER_PLACE = 32
"""What it takes to list and mask a voxel, before any of its values are read."""
GZIP_RATIO = 1032
"""The most that gzip can shrink anything."""

SUFFIXES = (".nii", ".nii.gz", ".img", ".gii", ".npy", ".head", ".mgz", ".mgh")
OTHER_HALVES = (".hdr", ".brik", ".brik.gz")
"""Where a format has two files, either one names the image."""
COMPRESSED = (".gz", ".mgz")
SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
"""The units of time that a NIfTI header may name."""

Stream = Callable[[Array, Array], Iterator[Array]]
_SPACES: WeakValueDictionary[str, Space] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Image:
    """Rows x voxels that are still on disk.

    Attributes
    ----------
    paths
        The files that hold the values.
    rows
        The number of volumes, maps or rows.
    stream
        Given ascending rows and any columns, yields those values a few rows at a time.
    slow
        Whether reading costs much more than copying, so that the result is worth keeping.
    """

    paths: tuple[Path, ...]
    rows: int
    space: Space
    stream: Stream
    slow: bool = True

    @classmethod
    def of(
        cls, paths: Sequence[Path], rows: int, space: Space, load: Callable[[], Array], slow: bool = True
    ) -> Self:
        """Wrap a function that returns the whole (rows, voxels) array."""
        return cls(tuple(paths), rows, space, partial(_stream_array, load), slow)

    def __str__(self) -> str:
        return " and ".join(map(str, self.paths))

    def blocks(self, rows: Array, columns: Array) -> Iterator[tuple[slice, Array]]:
        """Yield positions in `rows`, which must ascend, with their (rows, columns) values."""
        start = 0
        with reading(self):
            for block in self.stream(rows, columns):
                yield slice(start, start + len(block)), block
                start += len(block)

    def read(self, rows: Array | None = None, columns: Array | None = None) -> Array:
        """Return (rows, columns) float32 values, by default all of them.

        Parameters
        ----------
        rows
            Ascending numbers of volumes, maps or rows.
        columns
            Positions in `space`, in any order.
        """
        rows = np.arange(self.rows) if rows is None else rows
        columns = np.arange(len(self.space)) if columns is None else columns
        require_memory(4 * len(rows) * len(columns), f"Reading {self}", "Give a mask, or a smaller one.")
        values = np.empty((len(rows), len(columns)), np.float32)
        for where, block in self.blocks(rows, columns):
            values[where] = block
        return values


def pair_hemispheres(paths: Iterable[Path]) -> list[list[Path]]:
    """Group files into images. Two GIFTI hemispheres have one name, but for the word that tells them apart."""
    groups: dict[Path, list[Path]] = {}
    for path in dict.fromkeys(paths):
        name = path.with_name(gifti.without_side(path.name, "*")) if path.suffix.lower() == ".gii" else path
        groups.setdefault(name, []).append(path)
    return list(groups.values())


def open_image(paths: Sequence[Path]) -> Image:
    """Read the header of one NIfTI, CIFTI, AFNI, MGZ or ``.npy`` file, or of one GIFTI file per hemisphere."""
    import nibabel as nib

    for path in paths:
        if not path.is_file():
            raise InputError(f"{path}: there is no such file.")
    if all(path.suffix.lower() == ".gii" for path in paths):
        return _open_gifti(paths)
    path = paths[0]
    if len(paths) > 1:
        raise InputError(f"{path} and {paths[1]} cannot form one image: only GIFTI comes in hemispheres.")
    if not path.name.lower().endswith((*SUFFIXES, *OTHER_HALVES)):
        raise InputError(f"{path} is not an image that can be read. The formats are {', '.join(SUFFIXES)}.")
    with reading(path):
        if path.suffix.lower() == ".npy":
            return _open_npy(path)
        image: Any = nib.load(path)
        _check_claim(path, image.dataobj)
        return _open_cifti(path, image) if isinstance(image, nib.Cifti2Image) else _open_volume(path, image)


def header_tr(path: Path) -> float:
    """Return the seconds between the volumes of a series, or zero unless a NIfTI header gives them with their unit."""
    import nibabel as nib

    if not path.name.lower().endswith((".nii", ".nii.gz", ".img", ".hdr")):
        return 0.0
    with reading(path):
        header = nib.load(path).header
        if not isinstance(header, nib.Nifti1Header):
            return 0.0
        unit = header.get_xyzt_units()[1]
        return round(float(header.get_zooms()[3]) * SECONDS.get(unit, 0.0), 6)


def check_size(path: Path, rows: int, voxels: int) -> None:
    """Refuse an image that is empty, or larger than any scan."""
    if not (0 < rows <= MAX_ROWS and 0 < voxels <= MAX_VOXELS):
        raise InputError(
            f"{path} claims {rows:,} volumes of {voxels:,} voxels. An image may have 1 to {MAX_ROWS:,} "
            f"volumes of 1 to {MAX_VOXELS:,} voxels. If its header is damaged, copy or export it again."
        )
    if voxels > BLOCK:
        fix = "If its header is right, crop it or resample it to larger voxels."
        require_memory(BYTES_PER_PLACE * voxels, f"{path}, with {voxels:,} voxels,", fix)


def grid_space(shape: Sequence[int], affine: Array, name: str = "") -> Space:
    """Return the space of every voxel of a grid."""
    shape = tuple(map(int, shape))
    return _share(digest(shape, affine, name), lambda: Space.from_mask(np.ones(shape, bool), affine, name))


def bare_space(columns: int) -> Space:
    """Return the space of an array of which only the width is known."""
    return _share(digest(columns), lambda: Space.bare(columns))


def _share(key: str, make: Callable[[], Space]) -> Space:
    """Thousands of files may lie in one space: they get one object, and what follows is worked out once."""
    if (space := _SPACES.get(key)) is None:
        space = _SPACES[key] = make()
    return space


def _check_claim(path: Path, proxy: Any) -> None:
    _check_numbers(path, proxy.dtype)
    claimed = math.prod(map(int, proxy.shape)) * proxy.dtype.itemsize
    size = Path(proxy.file_like).stat().st_size
    if claimed + proxy.offset > size * (GZIP_RATIO if _is_compressed(proxy) else 1):
        raise InputError(
            f"{path} claims to hold {' x '.join(map(str, proxy.shape))} values ({claimed / GB:,.3f} GB), but "
            f"has only {size:,} bytes. It is damaged or incomplete: copy or export it again."
        )


def _is_compressed(proxy: Any) -> bool:
    return str(proxy.file_like).lower().endswith(COMPRESSED)


def _check_numbers(path: Path, dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise InputError(f"{path} holds values of the type {dtype}. Save it as real numbers.")


def _stream_array(load: Callable[[], Array], rows: Array, columns: Array) -> Iterator[Array]:
    array = load()
    every = np.array_equal(columns, np.arange(array.shape[1]))
    step = max(1, BLOCK // array.shape[1])
    for start in range(0, len(rows), step):
        block = array[rows[start : start + step]]
        yield block if every else block.take(columns, axis=1)


def _open_npy(path: Path) -> Image:
    def load() -> Array:
        return np.atleast_2d(np.asarray(np.lib.format.open_memmap(path, "r")))

    array = load()
    _check_numbers(path, array.dtype)
    if array.ndim != 2:
        raise InputError(f"{path} has the shape {array.shape}. Save it as rows x voxels, or as NIfTI.")
    check_size(path, *array.shape)
    return Image.of([path], len(array), bare_space(array.shape[1]), load, slow=False)


def _open_volume(path: Path, image: Any) -> Image:
    from nibabel.arrayproxy import ArrayProxy
    from nibabel.openers import ImageOpener

    proxy = image.dataobj
    shape = (*map(int, proxy.shape), 1, 1)[:3]
    voxels, count = math.prod(shape), math.prod(map(int, proxy.shape[3:]))
    check_size(path, count, voxels)
    spec = (voxels, count), proxy.dtype, proxy.offset, proxy.slope, proxy.inter
    file_name = proxy.file_like
    scales = getattr(proxy, "scaling", None)  # AFNI scales each volume by itself.

    def stream(rows: Array, columns: Array) -> Iterator[Array]:
        # The file is in Fortran order. Turning a whole volume beats looking up most of its voxels.
        few = len(columns) < len(rows) * voxels / 8
        places = columns
        if few:
            places = np.ravel_multi_index(np.unravel_index(columns, shape), shape, order="F")
        # One handle, moving forwards only, unpacks a compressed file once.
        with ImageOpener(file_name) as file:
            volumes = ArrayProxy(file.fobj, spec, mmap=False)
            for row in rows:
                volume = volumes[:, int(row)] if scales is None else volumes[:, int(row)] * scales[row]
                voxels_in_order = volume if few else volume.reshape(shape, order="F").ravel()
                yield voxels_in_order.take(places)[None]
            file.read(1)  # At the end of the file, this has gzip verify its checksum.

    key = digest("volume", shape, image.affine, template_of(image), orientation_of(image))
    space = _share(key, partial(Space.from_image, image))
    paths = dict.fromkeys([path, *(Path(holder.filename) for holder in image.file_map.values())])
    files = tuple(file for file in paths if file.is_file())
    return Image(files, count, space, stream, slow=_is_compressed(proxy))


def _open_cifti(path: Path, image: Any) -> Image:
    if image.ndim != 2:
        raise InputError(f"{path} has the shape {image.shape}, but must be maps x grayordinates.")
    check_size(path, *image.shape)
    own = Space.from_image(image)
    space = _share(digest(own.index, own.structure, own.shape, own.affine, own.meshes), lambda: own)
    return Image.of([path], image.shape[0], space, partial(np.asarray, image.dataobj), slow=False)


def _open_gifti(paths: Sequence[Path]) -> Image:
    halves: dict[str, tuple[Path, gifti.Header]] = {}
    for path in paths:
        with reading(path):
            header = gifti.read_header(path)
        check_size(path, header.maps, header.vertices)
        if (twin := halves.setdefault(header.structure, (path, header))[0]) != path:
            raise InputError(f"{twin} and {path} are of the same hemisphere. Give one of each.")
    ordered, headers = zip(*(halves[structure] for structure in sorted(halves)), strict=True)
    if headers[0].maps != headers[-1].maps:
        raise InputError(f"{ordered[0]} has {headers[0].maps} maps, but {ordered[1]} has {headers[1].maps}.")
    meshes = {header.structure: header.vertices for header in headers}
    index = np.concatenate([np.arange(size) for size in meshes.values()])
    structures = np.repeat(list(meshes), list(meshes.values()))
    space = _share(digest(meshes), lambda: Space("gifti", index, structures, meshes=meshes))
    return Image.of(
        ordered, headers[0].maps, space, lambda: np.hstack([*map(gifti.read_values, ordered, headers)])
    )
