import numpy as np
import pytest

from actdecode.data import InputError
from actdecode.decode import MLP
from actdecode.decode.models.mlp.data import NetworkData
from actdecode.store import memory
from actdecode.store.devices import gpu_batches, require_gpu_memory
from actdecode.store.memory import GB, available_memory, cgroup_limits


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step", {"job/memory.max": "500", "job/step/memory.max": "max"}),
        ("5:cpu:/other\n4:memory:/job:1/step\n0::/", {"memory/job:1/memory.limit_in_bytes": "500"}),
        ("4:memory:/docker/abc\n1:name=systemd:/", {"memory/memory.limit_in_bytes": "500"}),
    ],
    ids=["version 2", "version 1", "version 1 in a container"],
)
def test_a_control_group_s_limit_is_found(tmp_path, groups, files):
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        (path := (tmp_path / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert cgroup_limits(tmp_path) == [500]
    assert cgroup_limits(tmp_path / "elsewhere") == []


def test_the_limit_bounds_the_available_memory(monkeypatch):
    monkeypatch.setattr(memory, "cgroup_limits", lambda: [500, 1 << 62])
    assert available_memory() == 0


def test_batches_fit_in_the_gpu_s_free_memory(monkeypatch):
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda device: (3 * GB, 80 * GB))
    assert gpu_batches("abcde", GB, "cuda") == ["ab", "cd", "e"]
    assert gpu_batches("ab", 4 * GB, "cuda") == ["a", "b"]
    assert gpu_batches("abcde", GB, "cpu") == ["abcde"]
    with pytest.raises(InputError, match=r"4\.0 GB on the GPU"):
        require_gpu_memory(4 * GB, "cuda", "Training", "Lower the batch.")


def test_the_mlp_trains_only_as_many_networks_at_once_as_the_gpu_holds(monkeypatch):
    mlp, counts = MLP(), []
    sets = [NetworkData.of(np.ones((900, 900)), [np.ones((900, 128))], None, None) for _ in range(5)]
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda device: (GB / 6, 80 * GB))
    monkeypatch.setattr(MLP, "_descend", lambda self, batch, device: counts.append(len(batch)) or batch)
    assert mlp.descend(sets, "cuda") == sets and counts == [2, 2, 1]
