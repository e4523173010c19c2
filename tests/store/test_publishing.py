import errno
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from actdecode.data import InputError
from actdecode.store.atomic import replacing
from actdecode.store.publishing import STAGE, holding, keeping_earlier, publish


def write(text):
    return lambda stage: (stage / "a.txt").write_text(text)


def test_runs_that_share_a_folder_take_turns_and_lose_nothing(tmp_path):
    start = threading.Barrier(6)

    def run(text):
        start.wait()
        with holding(tmp_path):
            publish(tmp_path, "results", text, write(text), supersedes=True)
            return (tmp_path / "a.txt").read_text()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, "012345")) == list("012345")
    assert sorted(path.read_text() for path in tmp_path.rglob("a.txt")) == list("012345")


def test_what_a_killed_run_left_is_cleared_and_not_published(tmp_path):
    (tmp_path / STAGE).mkdir()
    (tmp_path / STAGE / "half.txt").touch()
    publish(tmp_path, "results", "key", write("whole"))
    assert [path.name for path in tmp_path.rglob("*.txt")] == ["a.txt"]


@pytest.mark.parametrize("moves", range(1, 7))
def test_a_run_that_stops_between_any_two_moves_loses_nothing(tmp_path, monkeypatch, moves):
    def run(text):
        publish(
            tmp_path, "results", text, lambda s: [(s / n).write_text(text) for n in "ab"], supersedes=True
        )

    def counted(move):
        def call(*paths):
            if next(calls) == moves:
                raise KeyboardInterrupt
            return move(*paths)

        return call

    run("old")
    calls = itertools.count(1)
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        for name in ("rename", "replace"):
            patch.setattr(Path, name, counted(getattr(Path, name)))
        run("new")
    run("new")
    assert [(tmp_path / name).read_text() for name in "ab"] == ["new", "new"]
    kept = {path.name for path in tmp_path.glob("earlier/*/*") if path.read_text() == "old"}
    assert kept == {"a", "b"}


def test_a_full_disk_names_the_file(tmp_path):
    with pytest.raises(OSError, match=r"scores\.tsv"), replacing(tmp_path / "scores.tsv"):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("spelling", ["a.txt", "link.txt", "sub/../a.txt"])
def test_an_input_in_the_way_is_never_moved(tmp_path, spelling):
    (tmp_path / "a.txt").write_text("input")
    (tmp_path / "link.txt").symlink_to("a.txt")
    (tmp_path / "sub").mkdir()
    with pytest.raises(InputError, match=r"would replace 'a\.txt'"):
        publish(tmp_path, "results", "key", write("output"), inputs=[tmp_path / spelling])
    with (
        pytest.raises(InputError, match="inputs"),
        keeping_earlier(tmp_path / "a.txt", [tmp_path / spelling]),
    ):
        pytest.fail("The work started.")
    assert [path.read_text() for path in tmp_path.rglob("a*.txt")] == ["input"]


@pytest.mark.parametrize(("part", "supersedes"), [("results", True), ("results", False), ("demo", True)])
def test_an_earlier_output_that_is_now_an_input_stays(tmp_path, part, supersedes):
    publish(tmp_path, part, "old", write("mask"))
    publish(tmp_path, "results", "new", lambda s: (s / "b").touch(), supersedes, [tmp_path / "a.txt"])
    assert (tmp_path / "a.txt").read_text() == "mask" and (tmp_path / "b").exists()
