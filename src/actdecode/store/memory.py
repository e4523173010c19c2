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
    room += [limit - used.rss for limit in cgroup_limits()]
    return max(min(room), 0)


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """Return the memory limits, in bytes, of this process's control groups and of those above them.

    Each line of ``/proc/self/cgroup`` is ``ID:CONTROLLERS:PATH``. Version 2 names no controllers. A container
    sees its own group at the top of the hierarchy, whatever the path says.
    """
    limits = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            group, name = Path(path.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
            for level in (group, *group.parents):
                with suppress(OSError, ValueError):  # a level may be hidden, or say "max"
                    limits.append(int((root / "sys/fs/cgroup" / controllers / level / name).read_text()))
    return limits


def require_memory(needed: float, what: str, fix: str) -> None:
    """Refuse `what` if it needs more bytes than are available. `fix` says what to change."""
    if needed > (room := available_memory()):
        raise InputError(f"{what} needs about {_size(needed)} of memory, but {_size(room)} is free. {fix}")


def _size(size: float) -> str:
    return f"{size / GB:,.1f} GB" if size >= GB / 10 else f"{1024 * size / GB:.0f} MB"
