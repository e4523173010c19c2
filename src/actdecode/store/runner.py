"""Running independent tasks: cached, in parallel, and without losing finished work to a failure."""

import os
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import joblib
from joblib.externals.loky import BrokenProcessPool
from threadpoolctl import ThreadpoolController

from actdecode.data import InputError
from actdecode.store.atomic import DISK_FULL
from actdecode.store.cache import Cache
from actdecode.store.devices import pick_device
from actdecode.store.memory import available_memory, require_memory
from actdecode.store.progress import progress

Mode = Literal["serial", "threads", "processes"]
Outcome = tuple[int, Any]
"""A task's number, and its result or its error."""
T = TypeVar("T")

enclosing: ContextVar[Mode | None] = ContextVar("enclosing", default=None)
"""The mode of the task that this code runs in, if any."""

NO_ROOM = re.compile("can't alloc|can't start new thread|out of memory")
"""How torch, OpenVINO and Python's threads say it."""
SMALLER = "Give it more memory, lower compute.workers, or use fewer voxels. Finished work is kept."


@dataclass(frozen=True)
class Task(Generic[T]):
    """One piece of work.

    Attributes
    ----------
    key
        A digest of the work's input content, its own settings and its step's version. None: never cached.
    work
        Returns what `data.codec` can encode. It must survive pickling,
        since it may run in another process or on another machine. Only a task that
        `Runner.here` runs in the mode ``threads`` is sure to share the caller's memory.
    """

    key: str | None
    work: Callable[[], T]

    def __call__(self, cache: Cache) -> T:
        return cache.through(self.key, self.work) if self.key else self.work()


@dataclass(frozen=True)
class Runner:
    """Runs tasks on this machine.

    Attributes
    ----------
    cache
        Where finished tasks are kept.
    workers
        The most CPUs to use. By default, all that this process was given.
    device
        Where networks run: ``cpu``, ``cuda``, or ``auto`` for CUDA when there is a GPU.
    """

    cache: Cache = Cache()  # noqa: RUF009
    workers: int | None = None
    device: str = "auto"

    @property
    def cpus(self) -> int:
        """The CPUs to use, within `workers`, the process's affinity, its cgroup and its SLURM job."""
        limits = self.workers, joblib.cpu_count(), int(os.environ.get("SLURM_CPUS_PER_TASK") or 0)
        return min(limit for limit in limits if limit)

    @property
    def memory(self) -> float:
        """The bytes that one task may use."""
        return available_memory()

    @property
    def has_gpu(self) -> bool:
        """Whether tasks will run their networks on a GPU."""
        return pick_device(self.device) != "cpu"

    @property
    def here(self) -> "Runner":
        """The runner for work that must stay in this process: downloads, and tasks that share its arrays."""
        return self

    def require(self, task: float, held: float, what: str, fix: str) -> None:
        """Refuse `what` unless there is memory for a task's bytes, and for more that this process will hold."""
        require_memory(task + held, what, fix)

    def run(self, title: str, tasks: Sequence[Task[T]], mode: Mode = "threads", memory: float = 0) -> list[T]:
        """Return each task's result, in order. If some fail, the others finish and are kept before it raises.

        `mode` suits the work: ``threads`` for NumPy, ``processes`` for loops in Python, ``serial`` for work
        that spreads over the CPUs by itself. In the first two, each task's linear algebra gets one thread,
        so that not even rounding depends on the workers or on how many tasks remain. `memory` is one task's
        peak in bytes, and bounds the workers. A task may itself call `run`.
        """
        stored = {n: self.cache.get(task.key) for n, task in enumerate(tasks) if task.key}
        results = {n: result for n, result in stored.items() if result is not None}
        pending = {n: task for n, task in enumerate(tasks) if n not in results}
        failures = {}
        with nullcontext(lambda: None) if enclosing.get() else progress(title, len(pending)) as advance:
            for n, outcome in self.execute(title, pending, mode, memory) if pending else ():
                if isinstance(outcome, Exception):
                    failures[n] = outcome
                else:
                    results[n] = outcome
                advance()
        if failures:
            raise failures[min(failures)]
        return [results[n] for n in range(len(tasks))]

    def execute(self, title: str, tasks: dict[int, Task], mode: Mode, memory: float) -> Iterator[Outcome]:
        """Yield each numbered task's result or error, as it finishes."""
        if (outer := enclosing.get()) and outer != "serial":  # every CPU is taken already
            yield from (attempt(title, n, task, self.cache, outer) for n, task in tasks.items())
            return
        import scipy.linalg  # noqa: F401  (its BLAS must be loaded for a thread limit to reach it)

        calls = {n: joblib.delayed(attempt)(title, n, task, self.cache, mode) for n, task in tasks.items()}
        workers = max(1, min(self.cpus, len(tasks), int(self.memory / (memory + 1))))
        libraries = ThreadpoolController()
        threads = min([self.cpus, *(pool["num_threads"] for pool in libraries.info())])
        with libraries.limit(limits=threads if mode == "serial" else 1):
            if mode == "processes" and workers > 1:
                yield from _in_processes(title, calls, workers)
            else:
                yield from _pool(1 if mode == "serial" else workers, "threading")(calls.values())


def attempt(title: str, number: int, task: Task, cache: Cache, mode: Mode) -> Outcome:
    """Run a task, and return its error rather than raise it, so that the other tasks go on."""
    token = enclosing.set(mode)
    try:
        return number, task(cache)
    except Exception as error:
        if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and NO_ROOM.search(str(error))):
            where = " on the GPU" * ("CUDA" in str(error))
            return number, InputError(f"{title}: task {number + 1} ran out of memory{where}. {SMALLER}")
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            return number, InputError(
                f"{title}: the disk is full ({error}). Free some space, or set compute.cache to another "
                "folder, and run again. Finished work is kept."
            )
        if not isinstance(error, InputError):  # a traceback does not survive the trip between processes
            error.add_note(f"In task {number + 1} of {title!r}:\n{traceback.format_exc()}")
        traceback.clear_frames(error.__traceback__)
        return number, error
    finally:
        enclosing.reset(token)


def _in_processes(title: str, calls: dict[int, object], workers: int) -> Iterator[Outcome]:
    """Run calls in worker processes.

    One killed worker takes the pool down. The usual cause is a lack of memory, so the rest then run one at
    a time, which also shows which task is to blame.
    """
    left = dict(calls)
    with suppress(BrokenProcessPool):
        for number, outcome in _pool(workers, "loky")(calls.values()):
            del left[number]
            yield number, outcome
    for number, call in left.items():
        try:
            yield from _pool(workers, "loky")([call])
        except BrokenProcessPool as error:
            killed = InputError(f"{title}: task {number + 1} was killed, probably for memory. {SMALLER}")
            killed.__cause__ = error
            yield number, killed


def _pool(workers: int, backend: str) -> joblib.Parallel:
    limit = {"inner_max_num_threads": 1} if backend == "loky" else {}
    with joblib.parallel_config(backend, **limit):
        # Large arrays reach processes as one mapped file; copy-on-write keeps them writable.
        return joblib.Parallel(workers, return_as="generator_unordered", batch_size=1, mmap_mode="c")
