"""Running tasks as a SLURM job array. Tasks and results travel through a private folder in the cache."""

import os
import pickle
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

import cloudpickle
import numpy as np
import submitit
from submitit.core.utils import FailedJobError

from actdecode.data import Array, InputError
from actdecode.store.atomic import replacing
from actdecode.store.jobs import Jobs
from actdecode.store.memory import GB
from actdecode.store.progress import console
from actdecode.store.runner import Mode, Outcome, Runner, Task

LARGE = 1 << 20
"""Arrays of this many bytes are written once for all jobs."""
GRACE = 30.0
"""The seconds that a network file system may take to show the results of a job that has ended."""
LONGEST_PAUSE = 20.0


@dataclass(frozen=True)
class Cluster(Runner):
    """Runs tasks on a cluster whose nodes see the cache and the input files under the same paths.

    Attributes
    ----------
    settings
        What each job asks for.
    executor
        submitit's ``local`` executor runs the same jobs as plain processes, for tests.
    """

    settings: Jobs = field(default_factory=Jobs)
    executor: Literal["slurm", "local"] = "slurm"

    @property
    def memory(self) -> float:
        """The bytes that a job asks for."""
        return self.settings.memory * GB

    @property
    def has_gpu(self) -> bool:
        """Whether jobs ask for a GPU, and may use it."""
        return self.settings.gpus > 0 and self.device != "cpu"

    @property
    def here(self) -> Runner:
        """The submitting machine, which unlike the nodes can download."""
        return Runner(self.cache, self.workers, self.device)

    def require(self, task: float, held: float, what: str, fix: str) -> None:
        """As `Runner.require`, but the task need only fit in a job, however small the submitting machine."""
        super().require(0, held, "Holding the data", fix)
        if task > self.memory:
            raise InputError(
                f"{what} needs about {task / GB:.1f} GB, but compute.memory gives a job "
                f"{self.settings.memory:g} GB. Raise it. {fix}".strip()
            )

    def execute(self, title: str, tasks: dict[int, Task], mode: Mode, memory: float) -> Iterator[Outcome]:
        """Submit the tasks, and yield their outcomes as they arrive. An interruption cancels the jobs."""
        asked = self.settings
        self.require(memory, 0, f"{title}: each task", "")
        workers = min(asked.cpus, int(self.memory / (memory + 1)) or 1)
        count = min(asked.jobs, len(tasks) if mode == "serial" else -(-len(tasks) // workers))
        shares = [list(tasks)[job::count] for job in range(count)]
        node = Runner(self.cache, asked.cpus if mode == "serial" else workers, self.device)

        folder = self._pack([(node, title, {n: tasks[n] for n in share}, mode, memory) for share in shares])
        jobs, lost = [], {}
        try:
            jobs = self._submit(folder, count)
            console.print(
                f"{title}: {len(tasks)} task{'s' * (len(tasks) > 1)} sent as job {jobs[0].job_id.split('_')[0]}"
            )
            owners = {number: job for job, share in enumerate(shares) for number in share}
            lost = yield from self._collect(folder, owners, jobs)
        except BaseException:
            with asked.environment():
                for job in jobs:
                    job.cancel(check=False)
            raise
        finally:
            shutil.rmtree(folder / "tasks" if lost else folder, ignore_errors=True)
        for number, job in lost.items():
            last = (job.stdout() or "").strip().splitlines()[-3:] or ["It wrote no log."]
            message = (
                f"{title}: job {job.job_id} ended before task {number + 1} was done. If it ran out of time "
                "or memory, raise compute.time or compute.memory; if it could not find a file, check that "
                f"the nodes see {self.cache.folder}. Finished work is kept, so run again.\n"
                f"The end of {job.paths.stdout}:"
            )
            yield number, InputError("\n  ".join([message, *last]))

    def _pack(self, shares: Sequence[object]) -> Path:
        """Write each job's share into a new folder that only this user can open."""
        if self.cache.folder is None:
            raise InputError("A cluster needs a cache folder that all nodes see. Set compute.cache.")
        root, folder = self.cache.folder.absolute() / "jobs", None
        try:
            root.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix="actdecode-", dir=root))
            (folder / "tasks").mkdir()
            written: dict[int, Array] = {}
            for job, share in enumerate(shares):
                _dump(share, folder / "tasks" / f"{job}.share", written)
        except OSError as error:
            if folder:
                shutil.rmtree(folder, ignore_errors=True)
            raise InputError(
                f"Could not write the cluster's tasks under {root}: {error.strerror or error}. Free some "
                "space, or set compute.cache to another folder."
            ) from error
        return folder

    def _submit(self, folder: Path, count: int) -> list[submitit.Job]:
        asked = self.settings
        executor = submitit.AutoExecutor(folder, cluster=self.executor)
        executor.update_parameters(
            name=folder.name,
            timeout_min=asked.time,
            cpus_per_task=asked.cpus,
            stderr_to_stdout=True,
            slurm_mem=f"{round(asked.memory * 1024)}M",
            slurm_gres=f"gpu:{asked.gpus}" if asked.gpus else None,
            slurm_partition=asked.partition,
            slurm_account=asked.account,
            slurm_qos=asked.qos,
            slurm_constraint=asked.constraint,
            slurm_array_parallelism=count,
            slurm_wckey=None,
            # Without srun there is no job step, and so no warning signal to cut a task short of its limit.
            slurm_use_srun=False,
        )
        try:
            with asked.environment():
                return executor.map_array(_work, [folder / "tasks" / f"{job}.share" for job in range(count)])
        except FailedJobError as error:
            raise InputError(f"SLURM refused the jobs: {str(error).strip()}\nCheck [compute].") from error

    def _collect(
        self, folder: Path, owners: dict[int, int], jobs: list[submitit.Job]
    ) -> Generator[Outcome, None, dict[int, submitit.Job]]:
        """Yield outcomes until no job can give another. Return the job of each task that never got one."""
        start = time.monotonic()
        ended: dict[int, float] = {}
        while True:
            now = time.monotonic()
            ended = {job: ended.get(job, now) for job in self._ended(folder, jobs)}
            for path in (folder / "tasks").glob("[0-9]*.outcome"):
                if owners.pop(int(path.stem), None) is not None:  # a requeued job may report a task twice
                    yield int(path.stem), pickle.loads(path.read_bytes())
                path.unlink()
            if all(job in ended and now - ended[job] >= GRACE for job in owners.values()):
                return {number: jobs[job] for number, job in owners.items()}
            time.sleep(min(0.2 + (now - start) / 10, LONGEST_PAUSE))

    def _ended(self, folder: Path, jobs: list[submitit.Job]) -> list[int]:
        if self.executor == "local":
            return [number for number, job in enumerate(jobs) if job.done()]
        # submitit asks sacct, which never learns of a killed job on a cluster that keeps no accounts.
        command = ["squeue", "--all", "--array", "--noheader", "--format=%i", f"--name={folder.name}"]
        with self.settings.environment():
            queue = subprocess.run(command, capture_output=True, text=True)
        alive = queue.stdout.split()
        return [n for n, job in enumerate(jobs) if job.job_id not in alive] if queue.returncode == 0 else []


def _work(share: Path) -> None:
    """On a node: run a share of the tasks, and report each as it finishes."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, which would keep scancel waiting
    os.environ["HF_HUB_OFFLINE"] = "1"
    runner, *work = _load(share)
    for number, outcome in runner.execute(*work):
        with replacing(share.with_name(f"{number}.outcome")) as draft:
            draft.write_bytes(cloudpickle.dumps(outcome))


def _dump(share: object, path: Path, written: dict[int, Array]) -> None:
    """Pickle a share. Its large arrays go to files of their own, unless they are among those `written`."""

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, item: object) -> int | None:
            if not (isinstance(item, np.ndarray) and item.nbytes >= LARGE and not item.dtype.hasobject):
                return None
            if id(item) not in written:
                written[id(item)] = item  # held, so that no other array gets its id
                np.save(path.with_name(f"{id(item)}.npy"), item)
            return id(item)

    with path.open("wb") as file:
        Pickler(file).dump(share)


def _load(path: Path) -> Any:
    @cache
    def mapped(name: int) -> Array:
        return np.asarray(np.load(path.with_name(f"{name}.npy"), mmap_mode="c"))

    class Unpickler(pickle.Unpickler):
        persistent_load = staticmethod(mapped)

    with path.open("rb") as file:
        return Unpickler(file).load()
