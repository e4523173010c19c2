"""A folder of finished work, keyed by content. It is always safe to delete."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import platformdirs

from actdecode.data.codec import decode, encode
from actdecode.store.atomic import replacing
from actdecode.store.progress import console

T = TypeVar("T")


@dataclass(frozen=True)
class Cache:
    """Whatever `data.codec` can encode, by key. With no folder, nothing is kept."""

    folder: Path | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", None if self.folder is None else Path(self.folder))

    @classmethod
    def default(cls) -> Self:
        """Return the cache in ``ACTDECODE_CACHE``, or else in the user's cache folder."""
        return cls(
            Path(os.environ.get("ACTDECODE_CACHE") or platformdirs.user_cache_path("actdecode") / "work")
        )

    def get(self, key: str) -> Any:
        """Return what was stored, or None if it is absent or damaged (an archive carries checksums)."""
        if self.folder is None:
            return None
        try:
            with (self.folder / f"{key}.npz").open("rb") as file:
                archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
                return decode({name.removeprefix("_"): array for name, array in archive.items()})
        except MemoryError:
            raise
        except Exception:  # damage to a zip file's directory surfaces as any of a dozen errors
            return None

    def put(self, key: str, value: object) -> None:
        """Store a value whole, so that readers and other writers never meet half of one."""
        if self.folder is not None:
            # The prefix keeps an array that is called "file" apart from the parameter of that name.
            arrays: dict[str, Any] = {f"_{name}": array for name, array in encode(value).items()}
            with replacing(self.folder / f"{key}.npz") as draft:
                np.savez(draft, **arrays)

    def through(self, key: str, work: Callable[[], T]) -> T:
        """Return what is stored under a key, doing and storing the work first if need be."""
        value = self.get(key)
        if value is None:
            value = work()
            try:
                self.put(key, value)
            except OSError as error:
                _warn_uncached(self.folder, error.strerror)
        return value


@cache
def _warn_uncached(folder: Path, reason: str) -> None:
    console.print(
        f"Could not write to the cache {folder}: {reason}. The run goes on, but this work would have to be "
        "redone after an interruption. Free some space, or set compute.cache to another folder."
    )
