"""Writes that happen whole or not at all."""

import errno
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from actdecode.data import InputError

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def require_suffix(path: Path, suffixes: Sequence[str], what: str) -> None:
    """Refuse to write `what` under a name that promises another format. No suffix promises nothing."""
    if path.suffix and path.suffix.lower() not in suffixes:
        raise InputError(
            f"{path}: {what} cannot be saved as {path.suffix}. End its name in {' or '.join(suffixes)}."
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name, with the same suffixes, that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        if error.errno in DISK_FULL:  # a failed write names no file, or else the draft
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file whole."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
