"""Running independent tasks: cached, in parallel, and without losing finished work to a failure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import joblib
from threadpoolctl import threadpool_limits

from actdecode.data import Arrays
from actdecode.store.cache import Cache
from actdecode.store.memory import available_memory
from actdecode.store.progress import progress

Mode = Literal["serial", "threads", "processes"]
Outcome = tuple[int, Arrays | Exception]


@dataclass(frozen=True)
class Task:
    """One piece of work.

    Attributes
    ----------
    key
        A digest of the work's input content, its own settings and its step's version. None: never cached.
    work
        Must survive pickling, since it may run in another process or on another machine.
    """

    key: str | None
    work: Callable[[], Arrays]

    def __call__(self, cache: Cache) -> Arrays:
        return cache.through(self.key, self.work) if self.key else self.work()


@dataclass(frozen=True)
class Runner:
    """Runs tasks on this machine.

    Attributes
    ----------
    cache
        Where finished tasks are kept.
    workers
        The most tasks at a time. By default, the CPUs that this process was given.
    device
        Where networks run: ``cpu``, ``cuda``, or ``auto`` for CUDA when there is a GPU.
    """

    cache: Cache = Cache()  # noqa: RUF009
    workers: int | None = None
    device: str = "auto"

    def run(
        self, title: str, tasks: Sequence[Task], mode: Mode = "threads", memory: float = 0
    ) -> list[Arrays]:
        """Return each task's result, in order. If some fail, the others finish and are kept before it raises.

        `mode` suits the work: ``threads`` for NumPy, ``processes`` for loops in Python, ``serial`` for work
        that spreads over the CPUs by itself. `memory` is one task's peak in bytes, and bounds the workers.
        """
        stored = {n: self.cache.get(task.key) for n, task in enumerate(tasks) if task.key}
        results = {n: arrays for n, arrays in stored.items() if arrays is not None}
        pending = {n: task for n, task in enumerate(tasks) if n not in results}
        failures = []
        with progress(title, len(pending)) as advance:
            for n, outcome in self._execute(pending, mode, memory) if pending else ():
                if isinstance(outcome, Exception):
                    failures.append((n, outcome))
                else:
                    results[n] = outcome
                advance()
        if failures:
            raise min(failures)[1]
        return [results[n] for n in range(len(tasks))]

    def _execute(self, tasks: dict[int, Task], mode: Mode, memory: float) -> Iterator[Outcome]:
        cpus = self.workers or joblib.cpu_count()
        workers = (
            1 if mode == "serial" else max(1, min(cpus, len(tasks), int(available_memory() / (memory + 1))))
        )
        backend = "loky" if mode == "processes" else "threading"
        pool = joblib.Parallel(workers, backend, return_as="generator_unordered", batch_size=1)
        with threadpool_limits(cpus // workers):
            yield from pool(joblib.delayed(attempt)(n, task, self.cache) for n, task in tasks.items())


def attempt(number: int, task: Task, cache: Cache) -> Outcome:
    """Run a task, and return its error rather than raise it, so that the other tasks go on."""
    try:
        return number, task(cache)
    except Exception as error:
        return number, error
