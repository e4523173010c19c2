"""Refusing work that cannot fit, before it starts."""

from contextlib import suppress
from pathlib import Path

import psutil

from actdecode.data import InputError

GB = 1 << 30


def available_memory() -> int:
    """Return the bytes that this process may still use, under any limit set by a shell, container or cluster."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(cap - used.vms)
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rsplit(":", 1)[1].strip())
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):
                room.append(int(Path(f"/sys/fs/cgroup{level}/memory.max").read_text()) - used.rss)
    return max(min(room), 0)


def require_memory(needed: float, what: str, fix: str) -> None:
    """Refuse `what` if it needs more bytes than are available. `fix` says what to change."""
    if needed > (room := available_memory()):
        raise InputError(f"{what} needs about {_size(needed)} of memory, but {_size(room)} is free. {fix}")


def _size(size: float) -> str:
    return f"{size / GB:,.1f} GB" if size >= GB / 10 else f"{1024 * size / GB:.0f} MB"
