"""Writing outputs without ever destroying what was there, or moving what they were made from."""

import itertools
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from actdecode.data import InputError, listing
from actdecode.store.atomic import replacing, write_text
from actdecode.store.digest import digest
from actdecode.store.progress import console

MANIFEST = ".actdecode.json"
"""For each part of a folder's output: its key, and the digest of each of its files."""
LOCK, STAGE = ".actdecode.lock", ".actdecode-draft"


def require_writable(folder: Path) -> None:
    """Refuse, before any long work, a folder that could not be written."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(
            f"Cannot write to {folder}: {nearest} is not a writable folder. Choose another --out."
        )


def require_writable_file(path: Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before any long work, a file that could not be written, or that is one of the `inputs`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if _among([path], inputs):
        raise InputError(
            f"{path} is one of this command's inputs, so it is left as it is. Choose another --out."
        )
    require_writable(path.parent)


def require_no_inputs_among(folder: Path, patterns: Iterable[str], inputs: Iterable[str | Path]) -> None:
    """Refuse, before any long work, a folder in which an input has the name of a file to be published.

    An untouched earlier output is let through, since it may come out the same again. If not, `publish` refuses.

    Parameters
    ----------
    patterns
        Globs for the files to be published, relative to the folder.
    inputs
        The files that the work reads. They are gone through only if some file is in the way.
    """
    written = {
        name: content for part in _read_manifest(folder).values() for name, content in part["files"].items()
    }
    found = {
        path: path.relative_to(folder).as_posix() for pattern in patterns for path in folder.glob(pattern)
    }
    foreign = [path for path, name in found.items() if not (name in written and _holds(path, written[name]))]
    if names := sorted(found[path] for path in _among(foreign, inputs)):
        raise InputError(
            f"The study reads {listing(names)} in {folder}, but a run keeps such names for its own files. "
            "Choose another --out, or rename that input."
        )


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Make other runs wait before they write to a folder. The system lets go if this one is killed."""
    require_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.resolve() / LOCK, is_singleton=True):
        yield


def publish(
    folder: Path,
    part: str,
    key: str,
    write: Callable[[Path], None],
    supersedes: bool = False,
    inputs: Iterable[str | Path] = (),
) -> None:
    """Put the files that `write` makes in an empty folder into `folder`, unless they are there for this key.

    A file in the way moves to ``earlier/``, unless this part wrote it and nobody has changed it. With
    `supersedes`, a new key moves there all that every part wrote before. The `inputs` are never moved or
    replaced: if one is in the way, nothing is written.
    """
    with holding(folder):
        shutil.rmtree(stage := folder / STAGE, ignore_errors=True)
        try:
            _publish(folder, part, key, write, supersedes, inputs)
        except OSError as error:
            error.filename = error.filename and str(error.filename).replace(STAGE + os.sep, "")
            raise
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def _publish(
    folder: Path,
    part: str,
    key: str,
    write: Callable[[Path], None],
    supersedes: bool,
    inputs: Iterable[str | Path],
) -> None:
    manifest, stage = _read_manifest(folder), folder / STAGE
    before = manifest.get(part, {"key": None, "files": {}})
    intact = {name for name, content in before["files"].items() if _holds(folder / name, content)}
    if before["key"] == key and len(intact) == len(before["files"]):
        return
    stage.mkdir()
    write(stage)
    files = {
        path.relative_to(stage).as_posix(): digest(path)
        for path in sorted(stage.rglob("*"))
        if path.is_file()
    }
    changed = {name for name in files if not _holds(folder / name, files[name])}
    earlier = {name for entry in manifest.values() for name in entry["files"]}
    read = _among([folder / name for name in {*files, *earlier}], inputs)
    kept = {path.relative_to(folder).as_posix() for path in read}
    if in_the_way := sorted(changed & kept):
        raise InputError(
            f"The {part} would replace {listing(in_the_way)} in {folder}, which the study reads. Choose another "
            "--out, or rename that input. Finished work is kept."
        )
    aside = changed - intact
    if supersedes and before["key"] != key:
        aside |= earlier - kept
        manifest, intact = {}, set()
    _set_aside(folder, sorted(name for name in aside if os.path.lexists(folder / name)))
    for name in intact - set(files) - kept:
        (folder / name).unlink()
    for name in sorted(set(files) - kept):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).replace(folder / name)
    write_text(folder / MANIFEST, json.dumps(manifest | {part: {"key": key, "files": files}}, indent=1))


@contextmanager
def keeping_earlier(path: Path, inputs: Iterable[str | Path] = ()) -> Iterator[Path]:
    """As `replacing`, but a different file of that name is first renamed to ``NAME.earlier-1``, and so on.

    A path that is one of the `inputs` is refused.
    """
    require_writable_file(path, inputs)
    with replacing(path) as draft:
        yield draft
        if path.exists() and not _holds(path, digest(draft)):
            names = (path.with_name(f"{path.stem}.earlier-{n}{path.suffix}") for n in itertools.count(1))
            console.print(
                f"The earlier {path.name} is now {path.rename(next(n for n in names if not n.exists()))}."
            )


def _read_manifest(folder: Path) -> dict[str, dict]:
    """Return the manifest. One that is damaged, or that points outside the folder, vouches for nothing."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        paths = [(folder / name).resolve() for entry in manifest.values() for name in entry["files"]]
        if all(path.is_relative_to(folder.resolve()) for path in paths):
            return manifest
    return {}


def _among(paths: Iterable[Path], inputs: Iterable[str | Path]) -> list[Path]:
    """Return the paths that are also inputs, by whatever link, spelling or letter case."""
    existing = [path for path in paths if path.exists()]
    read = {_identity(path) for path in inputs if Path(path).exists()} if existing else set()
    return [path for path in existing if _identity(path) in read]


def _identity(path: str | Path) -> object:
    status = Path(path).stat()
    # Some network drives on Windows number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else Path(path).resolve()


def _holds(path: Path, content: str) -> bool:
    return path.is_file() and digest(path) == content


def _set_aside(folder: Path, names: list[str]) -> None:
    if not names:
        return
    (folder / "earlier").mkdir(exist_ok=True)
    shelf = Path(tempfile.mkdtemp(dir=folder / "earlier", prefix=time.strftime("%Y-%m-%d-%H%M%S-")))
    shelf.chmod(folder.stat().st_mode)
    for name in names:
        (shelf / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).rename(shelf / name)
    console.print(f"What was in {folder} before is now in {shelf}.")
