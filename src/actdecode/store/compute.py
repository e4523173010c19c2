"""Where a study runs: on this machine, or on a SLURM cluster. No result depends on it."""

import shutil
from typing import Literal

from pydantic import PositiveInt

from actdecode.data import InputError
from actdecode.store.cache import Cache
from actdecode.store.devices import pick_device, require_extra
from actdecode.store.jobs import Jobs
from actdecode.store.runner import Runner
from actdecode.store.settings import Location


class Compute(Jobs):
    """The machines that do the work. The settings before `backend` apply only to the ``slurm`` backend."""

    backend: Literal["local", "slurm"] = "local"
    """``slurm`` sends GLMs, features and folds to the cluster as job arrays."""
    workers: PositiveInt | None = None
    """The most CPUs to use on this machine. By default, all that the process was given."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where networks run. ``auto`` takes a GPU where there is one."""
    cache: Location | None = None
    """The folder of finished work, which every node must see. By default ``ACTDECODE_CACHE``, or else one in
    the user's cache folder."""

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
        require_extra("submitit", "slurm", "compute.backend = 'slurm'")
        from actdecode.store.cluster import Cluster

        return Cluster(cache, self.workers, self.device, self)
