"""Finding each subject's files in a folder, and whose they are."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from actdecode.data import InputError, listing
from actdecode.data.names import natural

DEPTH = 6
SUBJECT = re.compile(r"(?<![a-z])(sub-[a-z0-9]+|sub(?:j|ject)?[-_]?\d+[a-z]?(?![a-z]))", re.IGNORECASE)
SCAN = re.compile(r"(?<![a-z])(ses-[a-z0-9]+|(?:ses|sess|session|run)[-_]?\d+)", re.IGNORECASE)


class Found(NamedTuple):
    """A file or folder, its subject, and the session or run that its path names, if any."""

    path: Path
    subject: str
    scan: str

    def run(self, within: object = "") -> str:
        """Name a run within the file so that it differs from those of the subject's other files."""
        return "_".join(filter(None, [self.scan, str(within)]))

    def labels(self, within: object = "") -> dict[str, str]:
        """Return the ``subject`` and `run` of a response in the file, and its ``session`` if the path names one."""
        sessions = [word for word in SCAN.findall(self.scan) if word.lower().startswith("ses")]
        labels = {"subject": self.subject, "run": self.run(within)}
        if sessions:
            labels["session"] = sessions[0]
        return labels


def expand(pattern: Path) -> list[Path]:
    """Return what a path with wildcards names, with numbers in their natural order."""
    return [pattern] if pattern.exists() else sorted(map(Path, glob.glob(str(pattern))), key=natural)  # noqa: PTH207


def files_under(root: Path, names: Sequence[str]) -> list[Path]:
    """Return the files at or below a path whose names fit any of the lower-case patterns."""

    def walk(path: Path, depth: int) -> Iterator[Path]:
        for folder, folders, files in os.walk(path, followlinks=True):
            too_deep = len(Path(folder).parts) - depth >= DEPTH
            folders[:] = [name for name in folders if not too_deep and not name.startswith(".")]
            yield from (Path(folder, name) for name in files if not name.startswith("."))

    files: list[Path] = []
    for path in expand(root):
        files += walk(path, len(path.parts)) if path.is_dir() else [path]
    wanted = [file for file in files if any(fnmatch(file.name.lower(), name) for name in names)]
    return sorted(wanted, key=natural)


def whose(paths: Sequence[Path]) -> list[Found]:
    """Name the subject of each path: its ``sub-01``, or else the first part that the paths differ in."""
    shared = len(Path(os.path.commonpath([path.parent for path in paths])).parts)
    found = []
    for path in paths:
        own = "/".join(path.parts[shared:])
        nearest = SUBJECT.findall(own)[:1] or SUBJECT.findall(path.as_posix())[-1:]
        rest = SCAN.sub("", path.parts[shared].split(".")[0]).strip("_- ")
        subject = nearest[0] if nearest else rest or path.parts[shared - 1]
        found.append(Found(path, subject, "_".join(dict.fromkeys(SCAN.findall(own)))))
    return found


def one_each(key: str, root: Path, paths: Sequence[Path], wanted: str) -> list[Found]:
    """Return `whose` each path is. Two analyses of the same scans are refused: they share their data.

    Parameters
    ----------
    key, root, wanted
        For messages: the setting, its value, and what was looked for.
    """
    if not paths:
        raise InputError(f"[responses] {key}: there is no {wanted} at or under {root}.")
    seen: dict[tuple[str, str], Found] = {}
    for found in whose(paths):
        for (subject, scan), other in seen.items():
            if subject == found.subject and (scan == found.scan or not (scan and found.scan)):
                raise InputError(
                    f"[responses] {key}: {listing([other.path, found.path])} both belong to {subject!r}, and "
                    f'may hold the same scans. Pick one with wildcards, as in {key} = "sub-*/model", or, if '
                    "they are different scans, put 'ses-1' or 'run-1' in their names."
                )
        seen[found.subject, found.scan] = found
    return list(seen.values())
