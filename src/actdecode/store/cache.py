"""A folder of finished work, keyed by content. It is always safe to delete."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import platformdirs

from actdecode.data import Arrays
from actdecode.store.atomic import replacing
from actdecode.store.progress import console

CONTENTS = ".contents"
"""The entry that lists the others, so that a lost one is noticed."""


@dataclass(frozen=True)
class Cache:
    """Bundles of arrays by key. With no folder, nothing is kept."""

    folder: Path | None = None

    @classmethod
    def default(cls) -> Self:
        """Return the cache in ``ACTDECODE_CACHE``, or else in the user's cache folder."""
        return cls(
            Path(os.environ.get("ACTDECODE_CACHE") or platformdirs.user_cache_path("actdecode") / "work")
        )

    def get(self, key: str) -> Arrays | None:
        """Return what was stored, or None if it is absent or damaged (an archive carries checksums)."""
        if self.folder is None:
            return None
        try:
            with (self.folder / f"{key}.npz").open("rb") as file:
                arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            return arrays if arrays.pop(CONTENTS).tolist() == list(arrays) else None
        except MemoryError:
            raise
        except Exception:  # damage to a zip file's directory surfaces as any of a dozen errors
            return None

    def put(self, key: str, arrays: Arrays) -> None:
        """Store a bundle whole, so that readers and other writers never meet half of one."""
        if self.folder is not None:
            with replacing(self.folder / f"{key}.npz") as draft:
                np.savez(draft, allow_pickle=False, **arrays, **{CONTENTS: np.array(list(arrays), str)})

    def through(self, key: str, work: Callable[[], Arrays]) -> Arrays:
        """Return what is stored under a key, doing and storing the work first if need be."""
        arrays = self.get(key)
        if arrays is None:
            arrays = work()
            try:
                self.put(key, arrays)
            except OSError as error:
                _warn_uncached(self.folder, error.strerror)
        return arrays


@cache
def _warn_uncached(folder: Path, reason: str) -> None:
    console.print(
        f"Could not write to the cache {folder}: {reason}. The run goes on, but this work would have to be "
        "redone after an interruption. Free some space, or set compute.cache to another folder."
    )
