"""Public files, fetched once and verified."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from actdecode.data import InputError
from actdecode.store.progress import progress


@dataclass(frozen=True)
class Remote:
    """A public file: its place in the download folder, its address, and its SHA-256 if one is published."""

    name: str
    url: str
    sha256: str | None

    def is_at(self, path: Path) -> bool:
        """Say whether a path holds this file, whole."""
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return self.sha256 in (None, hashlib.file_digest(file, "sha256").hexdigest())


def data_folder() -> Path:
    """Return the download folder: ``ACTDECODE_DATA``, or else one in the user's cache folder."""
    return Path(
        os.environ.get("ACTDECODE_DATA") or platformdirs.user_cache_path("actdecode") / "data"
    ).absolute()


def fetch(remotes: Sequence[Remote]) -> list[Path]:
    """Return the local path of each file, downloading those that are absent or damaged."""
    folder = data_folder()
    missing = [remote for remote in remotes if not remote.is_at(folder / remote.name)]
    with progress("Downloading", len(missing)) as advance:
        for done, remote in enumerate(missing):
            try:
                _download(remote, folder / remote.name)
            except (OSError, ValueError) as error:
                wanted = "\n".join(f"  {other.name}  from  {other.url}" for other in missing[done:])
                raise InputError(
                    f"Could not download {remote.name}: {error}\nFetch these files on a connected machine and "
                    f"put them under {folder} (or set ACTDECODE_DATA to the folder that holds them):\n{wanted}"
                ) from error
            advance()
    return [folder / remote.name for remote in remotes]


def _download(remote: Remote, path: Path) -> None:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    pooch.retrieve(remote.url, remote.sha256, fname=path.name, path=path.parent)
