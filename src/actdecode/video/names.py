"""Finding a stimulus that another table calls by another spelling, or by its file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from actdecode.data import InputError, suggest
from actdecode.data.names import plain_name
from actdecode.video.clips import PICTURES, VIDEOS, Clip


class Directory:
    """Rows that are known by one or more columns of names or paths. Earlier columns count first.

    >>> directory = Directory(["jog", "dash"], ["clips/a/run.mp4", "clips/b/run.mp4"])
    >>> directory.find("Jog.mp4"), directory.find("b/run"), directory.find("run"), directory.find("jog.2")
    ([0], [1], [0, 1], [])
    """

    def __init__(self, *columns: Iterable[str]) -> None:
        self._rows: dict[str, tuple[tuple[int, int], list[int]]] = {}
        for column, names in enumerate(columns):
            for row, name in enumerate(names):
                for looseness, key in enumerate(_spellings(name)):
                    # A stimulus's own name outranks the end of another's path.
                    rank = column, min(looseness, 2)
                    if key not in self._rows or rank < self._rows[key][0]:
                        self._rows[key] = rank, []
                    if rank == self._rows[key][0] and row not in self._rows[key][1][-1:]:
                        self._rows[key][1].append(row)

    def find(self, name: str) -> list[int]:
        """Return the rows that fit a name best: none, one, or several that fit equally well."""
        return next((self._rows[key][1] for key in _spellings(name) if key in self._rows), [])


def match_rows(path: Path, names: Sequence[str], clips: Sequence[Clip], what: str) -> list[int]:
    """Return the row of each clip among a file's `names`: by the clip's name, or else by its file's.

    `what` the rows hold goes into the messages.
    """
    directory, loose = Directory(names), Directory(map(_one_separator, names))
    owners: dict[int, Clip] = {}
    rows = []
    for clip in clips:
        whole = clip.path.is_file() and clip.start is None and clip.end is None
        found = directory.find(clip.name) or (directory.find(str(clip.path)) if whole else [])
        found = found or loose.find(_one_separator(clip.name))
        if len(found) != 1:
            raise InputError(
                f"{path} has {'several rows of' if found else 'no'} {what} for the stimulus {clip.name!r}. "
                f"{suggest(clip.name, names)} Name each row after its stimulus or its file."
            )
        rows.append(row := found[0])
        if (owner := owners.setdefault(row, clip)) != clip and not (whole and owner.path == clip.path):
            raise InputError(
                f"{path} has only the row {names[row]!r} for both {owner.name!r} and {clip.name!r}. Give each one."
            )
    return rows


def _one_separator(name: str) -> str:
    return re.sub(r"(?<=\w)[-_ ](?=\w)", "_", name)


def _spellings(name: str) -> Iterator[str]:
    """Yield a name as it is, then plainly, then with ever fewer folders, each with and without its suffix."""
    if name:
        yield f"={name}"
    path = PurePosixPath(plain_name(name.replace("\\", "/")))
    for start in range(len(path.parts)):
        yield (tail := "/".join(path.parts[start:]))
        if path.suffix in VIDEOS + PICTURES:
            yield plain_name(tail.removesuffix(path.suffix))
