from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from actdecode.store.cache import Cache

BUNDLE = {"layers/fc": np.arange(6.0).reshape(2, 3), "header": np.array("é")}


def test_a_bundle_comes_back_and_the_work_is_not_redone(tmp_path):
    cache = Cache(tmp_path / "new")
    assert cache.get("key") is None
    cache.through("key", lambda: BUNDLE)
    np.testing.assert_equal(cache.through("key", pytest.fail), BUNDLE)


def test_a_file_cut_at_any_length_counts_as_absent(tmp_path):
    cache, path = Cache(tmp_path), tmp_path / "key.npz"
    cache.put("key", BUNDLE)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        assert cache.get("key") is None


def test_a_changed_value_counts_as_absent(tmp_path):
    cache, path = Cache(tmp_path), tmp_path / "key.npz"
    cache.put("key", BUNDLE)
    path.write_bytes(path.read_bytes().replace(np.float64(5).tobytes(), np.float64(6).tobytes()))
    assert cache.get("key") is None


def test_a_failed_write_keeps_the_old_bundle_and_leaves_no_draft(tmp_path):
    cache = Cache(tmp_path)
    cache.put("key", BUNDLE)
    with pytest.raises(TypeError, match="cannot be stored"):
        cache.put("key", {"first": np.ones(3), "code": np.array([print])})
    np.testing.assert_equal(cache.get("key"), BUNDLE)
    assert [path.name for path in tmp_path.iterdir()] == ["key.npz"]


def test_a_pickle_in_the_cache_is_never_loaded(tmp_path):
    np.savez(tmp_path / "key.npz", code=np.array([{}]))
    assert Cache(tmp_path).get("key") is None


def test_readers_never_meet_half_of_a_bundle(tmp_path):
    def write_and_read(number):
        Cache(tmp_path).put("key", {"values": np.full(50_000, number)})
        return len(np.unique(Cache(tmp_path).get("key")["values"]))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(40))) == {1}
