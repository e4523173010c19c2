"""Finding one scan under two names, without reading every scan."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from actdecode.data import InputError
from actdecode.fmri.formats import Image
from actdecode.store.digest import digest

SAMPLED_BYTES = 1 << 20


def require_distinct(images: Sequence[Image]) -> None:
    """Refuse two images with the same values. Only those whose files look alike are read and compared."""
    alike: dict[str, list[Image]] = defaultdict(list)
    for image in images:
        earlier = alike[digest([_fingerprint(path) for path in image.paths])]
        for other in earlier:
            if image.paths == other.paths or np.array_equal(image.read(), other.read(), equal_nan=True):
                raise InputError(
                    f"{image} is a copy of {other}, so a decoder would be tested on its own training data. "
                    "Remove one of them."
                )
        earlier.append(image)


def _fingerprint(path: Path) -> bytes:
    """Return bytes from the middle of a file. A gzip file ends with a checksum of its content, which is better."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - 8, 0) if path.suffix.lower() == ".gz" else size // 2)
        return file.read(SAMPLED_BYTES)
