"""What a SLURM job asks for, and the environment in which SLURM's commands take it at its word."""

import datetime
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from actdecode.store.settings import Settings

RESOURCES = r"TIMELIMIT|TIME_MIN|MEM_PER_\w+|CPUS_PER_\w+|GRES|GPUS\w*|TRES_PER_TASK"
"""The `SBATCH_*` variables that would replace a job's time, memory, CPUs or GPUs."""
BOOKKEEPING = "JOB_NAME|ARRAY_INX|OUTPUT|ERROR|OPEN_MODE|WAIT|EXPORT|SIGNAL|CLUSTERS"
"""Those that would change how jobs are numbered, found, awaited or started."""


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


class Jobs(Settings):
    """What the ``slurm`` backend asks of the cluster."""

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

    @contextmanager
    def environment(self) -> Iterator[None]:
        """Hide the variables that would overrule these settings, or make squeue and scancel pass over a job.

        sbatch ranks its variables above the batch script. Those for which there is no setting here, such as
        ``SBATCH_RESERVATION``, still apply.
        """
        named = [
            name.upper() for name in ("partition", "account", "qos", "constraint") if getattr(self, name)
        ]
        unwanted = rf"SBATCH_({'|'.join([RESOURCES, BOOKKEEPING, *named])})|SQUEUE_\w+|SCANCEL_\w+"
        before = dict(os.environ)
        for name in before:
            if re.fullmatch(unwanted, name):
                del os.environ[name]
        if "SBATCH_CLUSTERS" in before:  # all three commands read the other, and so agree on the cluster
            os.environ["SLURM_CLUSTERS"] = before["SBATCH_CLUSTERS"]
        try:
            yield
        finally:
            os.environ.pop("SLURM_CLUSTERS", None)
            os.environ.update(before)
