import errno
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from actdecode.data import InputError
from actdecode.store import runner as module
from actdecode.store.cache import Cache
from actdecode.store.runner import Runner, Task

MODES = ["serial", "threads", "processes"]


@pytest.fixture(autouse=True)
def _two_cpus(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)


def squares(count=4):
    return [Task(f"square{n}", partial(dict, value=np.array(n * n))) for n in range(count)]


def values(results):
    return [result["value"].item() for result in results]


@pytest.mark.parametrize("mode", ["threads", "processes"])
def test_not_even_rounding_depends_on_the_workers(mode):
    shared = np.random.default_rng(0).normal(size=(150, 1000))

    def work(n):
        threads = max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return {"vectors": np.linalg.eigh(shared[n:] @ shared[n:].T)[1], "value": np.array(threads)}

    tasks = [Task(None, partial(work, n)) for n in range(3)]
    with threadpool_limits(2):
        one, two = (Runner(workers=workers).run("Work", tasks, mode) for workers in (1, 2))
        alone = Runner().run("Work", tasks[:1], mode)
    np.testing.assert_equal(one, two)
    np.testing.assert_equal(alone, one[:1])
    assert values(one) == [1, 1, 1]


@pytest.mark.parametrize("mode", MODES)
def test_a_failure_keeps_the_other_results(tmp_path, mode):
    def fail(error):
        raise error

    tasks = squares()
    tasks[1:1] = [Task("bad", partial(fail, KeyError("first"))), Task("worse", partial(fail, OSError()))]
    with pytest.raises(KeyError, match=r"(?s)first.*In task 2 of 'Work'.*in fail"):
        Runner(Cache(tmp_path)).run("Work", tasks, mode)
    never = [Task(task.key, pytest.fail) for task in squares()]
    assert values(Runner(Cache(tmp_path)).run("Work", never, mode)) == [0, 1, 4, 9]


def test_a_killed_worker_is_tried_again_alone_and_then_named(tmp_path):
    parent, marker = os.getpid(), tmp_path / "died"

    def die(always):
        if os.getpid() != parent and (always or not marker.exists()):
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return {"value": np.array(-1)}

    cache = Cache(tmp_path)
    assert values(Runner().run("Work", [Task(None, partial(die, False)), *squares(2)], "processes")) == [
        -1,
        0,
        1,
    ]
    with pytest.raises(InputError, match="Work: task 1 was killed"):
        Runner(cache).run("Work", [Task(None, partial(die, True)), *squares()], "processes")
    assert values(cache.get(task.key) for task in squares()) == [0, 1, 4, 9]


def test_running_out_of_memory_gets_a_message():
    with pytest.raises(InputError, match="task 1 ran out of memory"):
        Runner().run("Work", [Task(None, lambda: {"value": np.empty(1 << 58)})])
    with pytest.raises(InputError, match="task 1 ran out of memory"):
        Runner().run("Work", [Task(None, lambda: {"value": pytest.importorskip("torch").empty(1 << 58)})])


def test_a_truncated_cache_file_is_redone(tmp_path):
    runner, path = Runner(Cache(tmp_path)), tmp_path / "square2.npz"
    runner.run("Work", squares())
    path.write_bytes(path.read_bytes()[:100])
    assert values(runner.run("Work", squares())) == [0, 1, 4, 9]
    assert runner.cache.get("square2") == {"value": 4}


def test_a_full_disk_loses_no_result_and_is_reported_once(tmp_path, monkeypatch, capsys):
    def fill(path, **arrays):
        path.write_bytes(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill)
    assert values(Runner(Cache(tmp_path), 1).run("Work", squares())) == [0, 1, 4, 9]
    assert capsys.readouterr().err.count("No space left on device") == 1
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="the disk is full"):
        Runner().run("Work", [Task(None, partial(fill, tmp_path / "own"))])


def test_two_runs_share_a_cache(tmp_path):
    both = threading.Barrier(2, timeout=30)

    def together():
        both.wait()
        return {"value": np.array(7)}

    tasks = [Task("together", together), *squares()]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: values(Runner(Cache(tmp_path), 1).run("Work", tasks)), range(2))
    assert first == second == [7, 0, 1, 4, 9]
    assert {path.stem for path in tmp_path.iterdir()} == {task.key for task in tasks}


@pytest.mark.parametrize(
    ("workers", "slurm", "expected"), [(None, "", 2), (1, "", 1), (64, "", 2), (None, "1", 1), (2, "8", 2)]
)
def test_workers_stay_within_the_cpus_given(monkeypatch, workers, slurm, expected):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    assert Runner(workers=workers).cpus == expected


def test_memory_bounds_the_workers():
    tasks = [Task(None, lambda: {"value": np.array(threading.get_ident())})] * 3
    assert threading.get_ident() not in values(Runner().run("Work", tasks))
    assert set(values(Runner().run("Work", tasks, memory=1e18))) == {threading.get_ident()}


def test_a_nested_run_adds_no_workers_and_no_progress_bar(monkeypatch):
    bars = []

    @contextmanager
    def progress(title, total):
        bars.append(title)
        yield lambda: None

    def outer():
        inner = [Task(None, lambda: {"value": np.array(threading.get_ident())})] * 2
        return {"value": np.array(values(Runner().run("Inner", inner)) == [threading.get_ident()] * 2)}

    monkeypatch.setattr(module, "progress", progress)
    assert values(Runner().run("Outer", [Task(None, outer)] * 2)) == [True, True]
    assert values(Runner().run("Serial", [Task(None, outer)], "serial")) == [False]
    assert bars == ["Outer", "Serial"]
