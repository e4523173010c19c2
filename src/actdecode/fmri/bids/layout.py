"""The files of a BIDS data set and its fMRIPrep output, and which of them belong together."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from actdecode.data import InputError, listing
from actdecode.store.fetched import fetched
from actdecode.store.tables import read_text

NAME = re.compile(r"(?P<entities>([^-_.]+-[^_.]*_)*)(?P<suffix>[^-_.]+)(?P<extension>\..+)")
BOLD_FORMS = {".nii": "nifti", ".nii.gz": "nifti", ".dtseries.nii": "cifti", ".func.gii": "gifti"}
IDENTITY = ("sub", "ses", "task", "acq", "ce", "dir", "run")
"""The entities that tell scans apart. Files that differ only in others are versions of one scan."""


@dataclass(frozen=True, eq=False)
class File:
    """A file and the parts of its name."""

    path: Path
    entities: Mapping[str, str]
    suffix: str
    extension: str

    @classmethod
    def of(cls, path: Path) -> Self | None:
        """Parse a name, or return None if it is not a BIDS name."""
        if not (name := NAME.fullmatch(path.name)):
            return None
        pairs = [part.split("-")[:2] for part in name["entities"].split("_")[:-1]]
        return cls(path, {key: plain(key, value) for key, value in pairs}, name["suffix"], name["extension"])

    @property
    def identity(self) -> tuple[str, ...]:
        return tuple(self.entities.get(key, "") for key in IDENTITY)

    def fetched(self) -> Path:
        """Return the path, unless its content is not here."""
        return fetched(self.path)


@dataclass(frozen=True, eq=False)
class Layout:
    """A raw data set, fMRIPrep's output, or both.

    Attributes
    ----------
    roots
        The raw folder before the derivatives, whose files take precedence. BOLD comes from the last.
    """

    roots: tuple[Path, ...]
    _listed: dict[Path, list[File]] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path, derivatives: Path | None = None) -> Self:
        """Find the raw data that go with an fMRIPrep folder, or the fMRIPrep folder inside raw data."""
        if derivatives is not None:
            return cls((folder, derivatives))
        if _is_preprocessed(folder):
            nearby = [
                parent.parent for parent in folder.resolve().parents[:2] if parent.name == "derivatives"
            ]
            nearby += [folder / "sourcedata" / "raw", folder / "sourcedata"]
            return cls((*[raw for raw in nearby if any(raw.glob("sub-*"))][:1], folder))
        patterns = "derivatives", "derivatives/*", "derivatives/*/fmriprep"
        inside = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
        inside = [path for path in inside if _is_preprocessed(path)]
        inside = [path for path in inside if "fmriprep" in str(path.relative_to(folder)).lower()] or inside
        if len(inside) > 1:
            raise InputError(
                f"{folder} has preprocessed runs in {listing(path.relative_to(folder) for path in inside)}. "
                "Name one as 'derivatives' under [responses]."
            )
        return cls((folder, *inside))

    def files(self, folder: Path) -> list[File]:
        """Return the files of one folder that have BIDS names."""
        if folder not in self._listed:
            paths = [path for path in sorted(folder.glob("*.*")) if not path.name.startswith(".")]
            self._listed[folder] = [file for file in map(File.of, paths) if file]
        return self._listed[folder]

    def bold(self, root: Path) -> list[File]:
        """Return every BOLD file under one of the roots."""
        return [
            file
            for folder in _func_folders(root)
            for file in self.files(folder)
            if file.suffix == "bold" and file.extension in BOLD_FORMS and "sub" in file.entities
        ]

    def above(self, bold: File) -> list[list[File]]:
        """Return the files in each folder from the roots down to a run, the most specific folder last."""
        parts = bold.path.parent.relative_to(self.roots[-1]).parts
        return [
            self.files(root.joinpath(*parts[:depth]))
            for depth in range(len(parts) + 1)
            for root in self.roots
        ]

    def inherited(self, bold: File, suffix: str, extension: str) -> list[File]:
        """Return the files that apply to a run by the inheritance principle, the most specific last."""
        found: list[File] = []
        for files in self.above(bold):
            level = [
                file
                for file in files
                if (file.suffix, file.extension) == (suffix, extension)
                and file.entities.items() <= bold.entities.items()
            ]
            level.sort(key=lambda file: len(file.entities))
            if suffix == "events" and level[1:] and len(level[-1].entities) == len(level[-2].entities):
                raise InputError(
                    f"{level[-2].path} and {level[-1].path} both apply to {bold.path.name}. Keep one of them."
                )
            found += level
        return found

    def metadata(self, bold: File) -> dict[str, tuple[Any, Path]]:
        """Return each field of a run's sidecars, with the file that has the last word on it."""
        sidecars = self.inherited(bold, "bold", ".json")
        # What a derivative says, at any depth, overrides what was true of the raw data.
        sidecars.sort(key=lambda file: file.path.is_relative_to(self.roots[-1]))
        return {key: (value, file.path) for file in sidecars for key, value in read_json(file.path).items()}

    def companion(self, bold: File, desc: str, suffixes: tuple[str, ...], *shared: str) -> File | None:
        """Return a file of the same scan, such as its confounds, that has the `shared` entities too."""
        found = [
            file
            for files in self.above(bold)
            for file in files
            if file.suffix in suffixes
            and file.extension != ".json"
            and file.identity == bold.identity
            and file.entities.items() <= {**bold.entities, "desc": desc}.items()
            and all(file.entities.get(key) == bold.entities.get(key) for key in shared)
        ]
        return max(reversed(found), key=lambda file: len(file.entities), default=None)


def plain(key: str, value: object) -> str:
    """Return an entity's value as it is compared: without its key, and as a number where it is one.

    >>> plain("run", "01"), plain("sub", "sub-01")
    ('1', '01')
    """
    text = str(value).removeprefix(f"{key}-")
    return str(int(text)) if key in ("run", "echo", "res") and text.isdecimal() else text


def _func_folders(root: Path) -> list[Path]:
    return sorted([*root.glob("sub-*/func"), *root.glob("sub-*/ses-*/func")])


def _is_preprocessed(root: Path) -> bool:
    patterns = "sub-*_desc-preproc_bold.*", "sub-*_bold.dtseries.nii", "sub-*_bold.func.gii"
    return any(any(folder.glob(pattern)) for folder in _func_folders(root) for pattern in patterns)


def read_json(path: Path) -> dict[str, Any]:
    """Read a sidecar or a data set's description."""
    try:
        content = json.loads(read_text(fetched(path)))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. Make it valid JSON.") from error
    if not isinstance(content, dict):
        raise InputError(f'{path} must hold one JSON object, such as {{"RepetitionTime": 2}}.')
    return content
