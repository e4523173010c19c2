"""Where a study runs: on this machine, or on a SLURM cluster. No result depends on it."""

import datetime
import importlib.util
import math
import re
import shutil
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from actdecode.data import InputError
from actdecode.store.cache import Cache
from actdecode.store.devices import pick_device
from actdecode.store.runner import Runner
from actdecode.store.settings import Location, Settings


def _minutes(time: object) -> object:
    """Read a time limit as ``sbatch`` does. TOML makes a time of day of an unquoted ``02:00:00``."""
    if not isinstance(time, str | datetime.time):
        return time
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(time).strip())):
        raise ValueError('give minutes, "hours:minutes:seconds" or "days-hours"')
    days, parts = match[1], [int(part) for part in match[2].split(":")]
    hours, minutes, seconds = [*(parts if days or len(parts) == 3 else [0, *parts]), 0, 0][:3]
    return (int(days or 0) * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)


def _gigabytes(memory: object) -> object:
    if not isinstance(memory, str):
        return memory
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) *([MGT]?)(?:I?B)?", memory.strip().upper())):
        raise ValueError('give gigabytes, or a size such as "16G" or "500M"')
    return float(match[1]) * {"M": 1 / 1024, "T": 1024}.get(match[2], 1)


Name = Annotated[str, Field(pattern=r"^\S+$")]
"""A word for one line of a batch script."""


class Compute(Settings):
    """The machines that do the work. The settings from `jobs` on apply to the ``slurm`` backend."""

    backend: Literal["local", "slurm"] = "local"
    """``slurm`` sends GLMs, features and folds to the cluster as job arrays."""
    workers: PositiveInt | None = None
    """The most CPUs to use on this machine. By default, all that the process was given."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where networks run. ``auto`` takes a GPU where there is one."""
    cache: Location | None = None
    """The folder of finished work, which every node must see. By default ``ACTDECODE_CACHE``, or else one in
    the user's cache folder."""
    jobs: PositiveInt = 100
    """The most jobs in an array. A step with more tasks gives each job several."""
    time: Annotated[PositiveInt, BeforeValidator(_minutes)] = 120
    """Each job's time limit: minutes, or as for ``sbatch``, such as ``"2:00:00"`` or ``"1-12"``."""
    memory: Annotated[PositiveFloat, BeforeValidator(_gigabytes)] = 8
    """Each job's memory: gigabytes, or a size such as ``"16G"``."""
    cpus: PositiveInt = 1
    """Each job's CPUs."""
    gpus: NonNegativeInt = 0
    """Each job's GPUs."""
    partition: Name | None = None
    """The partition. By default, the cluster's own."""
    account: Name | None = None
    """The account to charge."""
    qos: Name | None = None
    """The quality of service."""
    constraint: Name | None = None
    """The features that nodes must have."""

    def runner(self) -> Runner:
        """Return what runs the tasks."""
        cache = Cache(self.cache) if self.cache else Cache.default()
        if self.backend == "local":
            if self.device == "cuda":
                pick_device(self.device)
            return Runner(cache, self.workers, self.device)
        if self.device == "cuda" and not self.gpus:
            raise InputError("compute.device is 'cuda', but the jobs ask for no GPU. Set compute.gpus = 1.")
        if shutil.which("sbatch") is None:
            raise InputError(
                "compute.backend is 'slurm', but this machine has no sbatch command. Run on the cluster's "
                "login node, or set compute.backend = 'local'."
            )
        if importlib.util.find_spec("submitit") is None:
            raise InputError("compute.backend = 'slurm' needs submitit: pip install 'actdecode[slurm]'.")
        from actdecode.store.cluster import Cluster

        return Cluster(cache, self.workers, self.device, self)
