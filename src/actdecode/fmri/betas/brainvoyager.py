"""Betas in BrainVoyager's GLM files, version 4."""

import gzip
import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from actdecode.data import Array, InputError, Space
from actdecode.data.grids import template
from actdecode.data.loading import reading
from actdecode.fmri.betas.catalogue import Catalogue
from actdecode.fmri.betas.search import files_under, one_each
from actdecode.fmri.betas.stored import Stored
from actdecode.fmri.formats import GZIP_RATIO, Image, bare_space, check_size, grid_space
from actdecode.store.settings import Location

NAMES = ("*.glm", "*.glm.gz")
PREDICTOR = re.compile(r"(?:Subject ([^:]+): |Study (\d+): )?(.*)", re.DOTALL)
SLICES, VOLUME, SURFACE = range(3)


class Predictor(NamedTuple):
    """A predictor's name, the map of its betas, and the one run among several that it is confined to, if any."""

    name: str
    map: int
    study: str = ""


class BrainVoyager(Stored):
    """Betas in BrainVoyager GLM files: one response for each predictor that is not a confound."""

    brainvoyager: Location
    """A `.glm` file, a folder of them, or a pattern with wildcards."""

    def catalogue(self) -> Catalogue:
        """Read the headers, and name each predictor's subject, run and stimulus."""
        found = Catalogue()
        files = files_under(self.brainvoyager, NAMES)
        for owner in one_each("brainvoyager", self.brainvoyager, files, ".glm file"):
            image, predictors = _open(owner.path)
            subjects, studies, names = zip(
                *(PREDICTOR.findall(predictor.name)[0] for predictor in predictors), strict=True
            )
            if len(files) > 1 and len(set(subjects)) > 1:
                raise InputError(
                    f"{owner.path} holds several subjects, whom the other GLM files may repeat. Name either "
                    "that file alone, or the others with wildcards."
                )
            own = {
                "subject": [name or owner.subject for name in subjects],
                "run": [owner.run(named or p.study) for named, p in zip(studies, predictors, strict=True)],
            }
            found.add(image, [p.map for p in predictors], stimulus=list(names), **owner.labels() | own)
        return found


@dataclass
class _Header:
    """Reads a header's fields in turn. bvbabel's reader loads every map, and hangs on a header cut short."""

    file: IO[bytes] | gzip.GzipFile

    def __call__(self, fields: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{fields}", self.file.read(struct.calcsize(f"<{fields}")))

    def text(self) -> str:
        return b"".join(iter(lambda: self("c")[0], b"\0")).decode(errors="replace")


def _opened(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _open(path: Path) -> tuple[Image, list[Predictor]]:
    """Return all the maps of a GLM, and the predictors that are responses, in time order if that is known."""
    compressed = path.suffix.lower() == ".gz"
    with reading(path, "a BrainVoyager GLM"), _opened(path) as file:
        read = _Header(file)
        version, kind, random_effects = read("hBB")
        if version != 4:
            raise InputError(
                f"{path} is a GLM of version {version}. Save it with BrainVoyager QX 2 or later."
            )
        subjects, each = read("ii") if random_effects else (0, 0)
        times, predictors, confounds, studies = read("iiii")
        if studies > 1:
            file.seek(4 * read("i")[0], 1)
        _, _, resolution, lags, _, _ = read("BBhBff")
        box = read({SLICES: "3h", VOLUME: "6h", SURFACE: "i"}[kind])
        read("Bi")  # whether a cortex mask was used, and its size
        read.text()  # that mask's name
        lengths, sources = list[int](), list[str]()
        for _ in range(studies):
            lengths += read("i")
            source, *_ = [read.text() for _ in range(3 if kind == SURFACE else 2)]
            sources.append(source)
        names = [(read.text(), read.text(), read("12B"))[1] for _ in range(predictors)]
        start = file.tell() + (0 if random_effects else 4 * predictors * (times + predictors))

        shape = tuple(map(int, np.diff(box)[::2] // resolution)) if kind == VOLUME else box
        maps = 1 + subjects * each if random_effects else 2 * predictors + 3 + lags
        voxels = math.prod(shape)
        check_size(path, maps, voxels)
        claimed, size = start + 4 * maps * voxels, path.stat().st_size
        fits = claimed <= size * GZIP_RATIO if compressed else claimed == size
        if not fits:
            raise ValueError(f"its header describes {claimed:,} bytes, but it has {size:,}")
        # A random-effects GLM lists the subjects' constants last, but stores each after its subject's betas.
        rows = [
            Predictor(name, 1 + n + n // (each - 1) if random_effects else 2 + n)
            for n, name in enumerate(names[: predictors - confounds])
        ]
        if not rows:
            raise InputError(f"{path} has only confound predictors, and so no responses.")
        if not random_effects:
            design = np.frombuffer(file.read(4 * times * predictors), "<f4").reshape(times, predictors)
            rows = _in_time_order(rows, design, lengths)
        space = _volume(shape, box, resolution, sources[0]) if kind == VOLUME else bare_space(voxels)
    return Image((path,), maps, space, partial(_stream, path, start, voxels), slow=compressed), rows


def _in_time_order(predictors: list[Predictor], design: Array, lengths: list[int]) -> list[Predictor]:
    """Sort predictors by the middle of their time courses in the (volumes, predictors) design, and find their runs.

    A GLM file does not record the repetition time, so it gives no onsets.
    """
    study = np.repeat(np.arange(len(lengths)) + 1, lengths)
    timed = []
    for predictor, course in zip(predictors, design.T, strict=False):
        power = np.square(course - np.median(course), dtype=float)
        middle = power @ np.arange(len(power)) / power.sum() if power.any() else 0
        studies = np.unique(study[power > 0])
        confined = len(lengths) > 1 and len(studies) == 1
        timed.append((middle, predictor._replace(study=str(studies[0]) if confined else "")))
    if not all(predictor.study for _, predictor in timed):
        timed = [(middle, predictor._replace(study="")) for middle, predictor in timed]
    return [predictor for _, predictor in sorted(timed)]


def _volume(shape: tuple[int, ...], box: tuple[int, ...], resolution: int, source: str) -> Space:
    """BrainVoyager's X, Y and Z run to the back, down and to the left, from 128 mm before the origin."""
    affine = np.diag([resolution, resolution, resolution, 1.0])
    affine[:3, 3] = 128 + resolution - np.array([box[5], box[1], box[3]])
    name = re.search(r"[_-](TAL|MNI)(?![a-z])[^/\\]*$", source, re.IGNORECASE)
    grid = grid_space((shape[2], shape[0], shape[1]), affine, template(name[1]) if name else "")
    reversed_axes = grid.index[::-1].reshape(grid.shape)
    return replace(grid, index=reversed_axes.transpose(0, 2, 1).ravel())  # The file's X runs fastest, then Y.


def _stream(path: Path, start: int, voxels: int, rows: Array, columns: Array) -> Iterator[Array]:
    with _opened(path) as file:
        for row in rows:
            file.seek(start + 4 * voxels * int(row))
            yield np.frombuffer(file.read(4 * voxels), "<f4", voxels).take(columns)[None]
