"""Timing beside a peer in one run, with peak memory. Every benchmark module yields `Row`s from `rows`."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Cost:
    """Wall-clock seconds, and the peak resident memory of this process and its children."""

    seconds: float
    gigabytes: float


@dataclass(frozen=True)
class Row:
    """One line of the benchmark table."""

    work: str
    ours: Cost
    peer: str = ""
    theirs: Cost | None = None
    note: str = ""


def measure(work: Callable[[], object], repeats: int = 1, children_only: bool = False) -> Cost:
    """Return the best time of some calls, and the peak memory seen while they ran."""
    me, peak, done = psutil.Process(), 0, threading.Event()
    idle = set(me.children(recursive=True) if children_only else ())  # workers that earlier calls left

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.1):
            with suppress(psutil.Error):
                processes = {*me.children(recursive=True), *([] if children_only else [me])} - idle
                peak = max(peak, sum(process.memory_info().rss for process in processes))

    threading.Thread(target=watch, daemon=True).start()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    done.set()
    return Cost(min(times), max(peak, 0 if children_only else me.memory_info().rss) / 2**30)


def command(*arguments: object, cache: Path, repeats: int = 1) -> Cost:
    """Measure `actdecode ARGUMENTS` as a whole process, with the given cache folder."""
    program = [str(Path(sys.executable).with_name("actdecode")), *map(str, arguments)]
    environment = os.environ | {"ACTDECODE_CACHE": str(cache)}
    return measure(
        lambda: subprocess.run(program, env=environment, check=True, stdout=subprocess.DEVNULL), repeats, True
    )


def duration(seconds: float) -> str:
    """Write a time to about three figures."""
    return (
        f"{1000 * seconds:.2g} ms"
        if seconds < 0.09
        else f"{seconds:,.{2 if seconds < 10 else 1 if seconds < 100 else 0}f} s"
    )


def real_data() -> Path:
    """Return the folder of real data."""
    return Path(os.environ["ACTDECODE_DATA"]).absolute()
