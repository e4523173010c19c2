"""Stimuli on disk: a picture, a video, or a part of a longer film."""

import math
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from actdecode.data import InputError, listing
from actdecode.store.digest import digest
from actdecode.store.fetched import present

PICTURES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
VIDEOS = (
    *(".3gp", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".ts", ".webm", ".wmv"),
)

TOUCHING = 0.05
"""Clips that overlap by fewer seconds than this only touch."""

Span = tuple[float, float]


@dataclass(frozen=True)
class Clip:
    """A named video or picture.

    Attributes
    ----------
    name
        The stimulus.
    path
        Its file.
    start, end
        Seconds from the film's first frame. By default, the whole film.
    texts
        Descriptions of it, for a backbone that reads text. Such a backbone needs no file.
    """

    name: str
    path: Path = Path()
    start: float | None = None
    end: float | None = None
    texts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path).absolute())
        object.__setattr__(self, "texts", (self.texts,) if isinstance(self.texts, str) else tuple(self.texts))
        if not 0 <= self.span[0] < self.span[1]:
            raise InputError(
                f"{self.path}: the clip {self.name!r} starts at {self.start} and ends at {self.end}. "
                "Give times in seconds from 0, with the end after the start."
            )

    @property
    def span(self) -> Span:
        """The start and the end, which is infinite for a clip that runs to the end of its film."""
        return float(self.start or 0), math.inf if self.end is None else float(self.end)

    @property
    def has_file(self) -> bool:
        """Whether a file was named for it, fetched or not."""
        return not self.path.is_dir()

    @property
    def is_picture(self) -> bool:
        """Whether the file is a still picture."""
        return self.path.suffix.lower() in PICTURES


def find_clips(folder: str | Path) -> list[Clip]:
    """Return every video and picture under a folder, in order of path.

    A clip is named after its file, without the suffix. Where two files would share a name, each is named by
    its path under the folder, and by its suffix too if that is all that differs.

    Parameters
    ----------
    folder
        Searched at every depth, through links. Hidden files are passed over.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder.")
    paths = media_files(folder)
    if not paths:
        raise InputError(
            f"{folder} holds no video or picture. Their names end in {listing(VIDEOS + PICTURES, 30)}."
        )
    choices = [(path.stem, path.with_suffix("").as_posix(), path.as_posix()) for path in paths]
    counts = Counter(name for names in choices for name in set(names))
    names = [next((name for name in names if counts[name] == 1), names[-1]) for names in choices]
    return [Clip(unicodedata.normalize("NFC", n), folder / p) for n, p in zip(names, paths, strict=True)]


def media_files(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """Return the videos and pictures under a folder, relative to it, through links but not hidden files."""
    found, above = [], (*above, folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            if path.resolve() not in above:
                found += [path.name / inner for inner in media_files(path, above)]
        elif path.suffix.lower() in VIDEOS + PICTURES:
            found.append(Path(path.name))
    return found


def by_file(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Group clips by their file, each group in order of time."""
    groups: dict[Path, list[Clip]] = {}
    for clip in clips:
        groups.setdefault(clip.path, []).append(clip)
    return [sorted(group, key=lambda clip: clip.span) for group in groups.values()]


def contents(clips: Sequence[Clip]) -> list[str]:
    """Return a digest of each clip's file. A film that many clips are cut from is read once."""
    digests = {
        path: digest(path if path.is_file() else present(path))
        for path in dict.fromkeys(clip.path for clip in clips)
    }
    return [digests[clip.path] for clip in clips]


def twins(clips: Sequence[Clip]) -> list[tuple[str, str]]:
    """Return the pairs of clips, by name, whose files are identical and whose spans of them overlap."""
    films: dict[str, list[Clip]] = {}
    clips = [clip for clip in clips if clip.path.is_file()]
    for content, clip in zip(contents(clips), clips, strict=True):
        films.setdefault(content, []).append(clip)
    pairs = []
    for cuts in films.values():
        cuts.sort(key=lambda clip: clip.span)
        starts = [clip.span[0] for clip in cuts]
        for number, clip in enumerate(cuts):
            last = bisect_left(starts, clip.span[1] - TOUCHING)
            pairs += [(clip.name, later.name) for later in cuts[number + 1 : last]]
    return pairs
