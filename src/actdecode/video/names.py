"""Finding a stimulus that another table calls by another spelling, or by its file."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from actdecode.data.names import plain_name
from actdecode.video.clips import PICTURES, VIDEOS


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


def _spellings(name: str) -> Iterator[str]:
    """Yield a name as it is, then plainly, then with ever fewer folders, each with and without its suffix."""
    if name:
        yield f"={name}"
    path = PurePosixPath(plain_name(name.replace("\\", "/")))
    for start in range(len(path.parts)):
        yield (tail := "/".join(path.parts[start:]))
        if path.suffix in VIDEOS + PICTURES:
            yield plain_name(tail.removesuffix(path.suffix))
