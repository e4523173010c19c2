"""These use SLURM if there is one (see scripts/one-node-slurm), or else submitit's local executor."""

import datetime
import os
import shutil
import signal
import subprocess
import time
from functools import partial

import numpy as np
import pytest
from pydantic import ValidationError

from actdecode.data import InputError
from actdecode.store import cluster as module
from actdecode.store.cache import Cache
from actdecode.store.cluster import Cluster
from actdecode.store.compute import Compute
from actdecode.store.runner import Runner, Task


@pytest.fixture(scope="module")
def slurm():
    return bool(shutil.which("sinfo")) and subprocess.run(["sinfo"], capture_output=True).returncode == 0


@pytest.fixture
def cluster(tmp_path, slurm, monkeypatch):
    monkeypatch.setattr(module, "GRACE", 0)

    def make(**asked):
        settings = Compute(backend="slurm", cache=tmp_path / "a cache", **{"memory": 1, "time": 5} | asked)
        return (
            settings.runner()
            if slurm
            else Cluster(Cache(settings.cache), settings=settings, executor="local")
        )

    return make


def test_results_equal_a_local_run_and_shared_arrays_are_written_once(cluster):
    runner, shared = cluster(jobs=2), np.random.default_rng(0).normal(size=(1000, 150)).T
    jobs = runner.cache.folder / "jobs"

    def work(values, n):
        sent = sum(
            path.stat().st_size for path in jobs.glob("*/tasks/*") if path.suffix in (".npy", ".share")
        )
        where = [os.getpid(), sent, os.environ.get("HF_HUB_OFFLINE") == "1"]
        return {"spectrum": np.linalg.eigvalsh(values[n:] @ values[n:].T), "where": np.array(where)}

    tasks = [Task(f"fold{n}", partial(work, shared, n)) for n in range(5)]
    there, here = runner.run("Folds", tasks), Runner().run("Folds", tasks)
    np.testing.assert_equal(*([result["spectrum"] for result in results] for results in (there, here)))
    processes, sent, offline = np.array([result["where"] for result in there]).T
    assert len(set(processes) - {os.getpid()}) == 2 and offline.all()
    assert shared.nbytes < sent.max() < 1.1 * shared.nbytes
    assert not list(jobs.iterdir())
    np.testing.assert_equal(runner.run("Folds", [Task(task.key, pytest.fail) for task in tasks]), there)


def test_failed_and_killed_tasks_leave_the_finished_ones(cluster):
    runner, parent = cluster(jobs=2), os.getpid()

    def refuse():
        raise InputError("run-2.nii is damaged.")

    def die():
        assert os.getpid() != parent
        print("last words", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)

    done = partial(dict, value=np.array(1))
    tasks = dict(enumerate([Task("a", done), Task("b", refuse), Task("c", die), Task("d", done)]))
    outcomes = dict(runner.execute("Runs", tasks, "processes", 0))
    assert outcomes[0] == outcomes[3] == runner.cache.get("a") == runner.cache.get("d") == {"value": 1}
    assert isinstance(outcomes[1], InputError) and str(outcomes[1]) == "run-2.nii is damaged."
    assert isinstance(outcomes[2], InputError) and "ended before task 3" in str(outcomes[2])
    assert "last words" in str(outcomes[2])
    assert list(runner.cache.folder.glob("jobs/*/*.out")) and not list(
        runner.cache.folder.glob("jobs/*/tasks")
    )


def test_even_a_lone_task_goes_to_a_node_unless_it_is_kept_here(cluster):
    tasks = [Task(None, lambda: {"process": np.array(os.getpid())})]
    assert cluster().run("Features", tasks, "serial")[0]["process"] != os.getpid()
    assert cluster().here.run("Download", tasks, "serial")[0]["process"] == os.getpid()


def test_a_gpu_that_will_not_be_there_is_refused_at_once(cluster, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(InputError, match="PyTorch finds no GPU"):
        Compute(device="cuda").runner()
    with pytest.raises(InputError, match="ask for no GPU"):
        Compute(backend="slurm", device="cuda").runner()
    assert cluster(gpus=1).has_gpu and not cluster().has_gpu


def test_a_task_too_large_for_a_job_is_refused_at_once(cluster):
    with pytest.raises(InputError, match=r"3\.0 GB, but compute\.memory gives a job 1 GB"):
        cluster().run("Runs", [Task(key, dict) for key in "ab"], memory=3 * 2**30)


def test_what_slurm_refuses_gets_a_message(cluster, slurm):
    if not slurm:
        pytest.skip("no SLURM")
    with pytest.raises(InputError, match=r"(?is)SLURM refused.*invalid partition"):
        cluster(partition="nowhere").run("Runs", [Task(key, dict) for key in "ab"])


def test_the_local_backend_and_a_machine_without_slurm(tmp_path, monkeypatch):
    assert Compute(workers=1, device="cpu", cache=tmp_path).runner() == Runner(Cache(tmp_path), 1, "cpu")
    assert Compute().runner().cache == Cache.default()
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="no sbatch"):
        Compute(backend="slurm").runner()


def test_time_and_memory_are_read_as_people_write_them():
    times = {
        90: 90,
        "90": 90,
        "1:30": 2,
        "2:00:00": 120,
        datetime.time(2, 30): 150,
        "1-2": 1560,
        "1-0:30": 1470,
    }
    assert {time: Compute(time=time).time for time in times} == times
    sizes = {16: 16, "16": 16, "16G": 16, "16 gb": 16, "512M": 0.5, "1.5TiB": 1536}
    assert {size: Compute(memory=size).memory for size in sizes} == sizes


@pytest.mark.parametrize(
    "bad", [{"time": "2h"}, {"time": 0}, {"memory": "lots"}, {"partition": "a\nb"}, {"account": "a\n"}]
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValidationError, match=next(iter(bad))):
        Compute(**bad)


def test_slurm_s_variables_neither_overrule_the_settings_nor_hide_jobs(cluster, slurm, monkeypatch):
    hidden = {
        "SBATCH_MEM_PER_NODE": "7",
        "SBATCH_JOB_NAME": "mine",
        "SBATCH_ARRAY_INX": "5",
        "SBATCH_QOS": "low",
    }
    hidden |= {"SBATCH_WAIT": "1", "SBATCH_EXPORT": "NONE", "SQUEUE_STATES": "F", "SCANCEL_NAME": "mine"}
    for name, value in (hidden | {"SBATCH_ACCOUNT": "lab"}).items():
        monkeypatch.setenv(name, value)

    def work():
        time.sleep(2 * slurm)  # long enough for a job that squeue did not list to count as lost
        return {name: value for name, value in os.environ.items() if name.startswith(("SBATCH", "SLURM_MEM"))}

    (seen,) = cluster(qos="normal").run("Runs", [Task(None, work)])
    assert seen == {"SBATCH_ACCOUNT": "lab"} | ({"SLURM_MEM_PER_NODE": "1024"} if slurm else {})
    with Compute(qos="normal").environment():
        assert not hidden.keys() & os.environ.keys()
    assert hidden.items() <= os.environ.items()
