import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from pydantic import ValidationError

from actdecode.data import Features, InputError, Readout
from actdecode.datasets.movies import ACTIONS, render_movie
from actdecode.store.runner import Runner
from actdecode.video import (
    Backbone,
    Clip,
    extraction,
    find_clips,
    finetune,
    motion,
    read_features,
    write_features,
)
from actdecode.video.film import Film
from actdecode.video.frames import read_frames
from actdecode.video.networks.x3d import X3D

MOTION = Backbone(backbone="motion-energy")


@pytest.fixture(scope="module")
def movies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("movies")
    for number, action in enumerate(ACTIONS):
        for take in range(2):
            render_movie(folder / f"{number:02}-{take}.mp4", action, seed=2 * number + take)
    return find_clips(folder)


@pytest.fixture
def reads(monkeypatch):
    """The names of the clips that extraction decodes."""
    names, read = [], extraction.read_view
    monkeypatch.setattr(
        extraction, "read_view", lambda clip, view: names.append(clip.name) or read(clip, view)
    )
    return names


def test_motion_energy_tells_the_movements_apart(movies, runner):
    layer = MOTION.extract(movies, runner).layer("motion")
    nearest = np.corrcoef(layer[::2], layer[1::2])[: len(ACTIONS), len(ACTIONS) :].argmax(axis=1)
    assert np.mean(nearest == np.arange(len(ACTIONS))) > 0.8


@pytest.mark.parametrize("direction", range(motion.DIRECTIONS))
def test_a_drifting_grating_excites_the_filter_for_its_direction_and_scale(direction):
    t, y, x = np.ogrid[:24, :64, :64]
    angle = 2 * np.pi * direction / motion.DIRECTIONS
    grating = np.sin(2 * np.pi * (8 / 64 * (x * np.cos(angle) + y * np.sin(angle)) - t * motion.TEMPORAL))
    strength = motion.responses(grating)[1].mean(axis=(2, 3, 4))
    assert np.unravel_index(strength.argmax(), strength.shape) == (1, direction)
    assert motion.responses(grating[:1].repeat(24, axis=0))[1].max() < 1e-5


def test_movies_of_one_seed_differ_only_in_motion(tmp_path):
    frames = []
    for action, seed in [("rising", 1), ("rocking", 1), ("rising", 2)]:
        render_movie(str(tmp_path / "movie.mp4"), action, seed)
        frames.append(read_frames(Clip("movie", tmp_path / "movie.mp4"), [0, 0.5], 96).astype(int))
    (start, middle), (_, other_seed) = (np.abs(frames[0] - f).mean(axis=(1, 2, 3)) for f in frames[1:])
    assert middle < start / 3
    assert middle < other_seed / 3


def test_features_are_cached_by_content(movies, runner, reads, tmp_path):
    first = MOTION.extract(movies[:3], runner)
    copy = shutil.copy(movies[0].path, tmp_path / "copy.mp4")
    again = MOTION.model_copy(update={"layers": ("energy",)}).extract([movies[2], Clip("copy", copy)], runner)
    assert len(reads) == 3
    assert np.array_equal(again.layer("energy"), first.layer("energy")[[2, 0]])
    shutil.copy(movies[9].path, copy)
    MOTION.extract([Clip("changed", copy), Clip("cut", movies[0].path, end=1)], runner)
    MOTION.model_copy(update={"frames": 12}).extract(movies[:1], runner)
    assert sorted(reads[3:]) == [movies[0].name, "changed", "cut"]


def test_tasks_survive_pickling_and_need_no_cache(movies):
    class Elsewhere(Runner):
        here = Runner()

        def run(self, title, tasks, mode="threads", memory=0):
            return super().run(title, pickle.loads(pickle.dumps(tasks)), mode, memory)

    expected = MOTION.extract(movies[-3:], Runner()).layer("motion")
    assert np.array_equal(MOTION.extract(movies, Elsewhere()).layer("motion")[-3:], expected)


def test_an_unreadable_clip_is_named_and_the_others_are_kept(movies, runner, reads, tmp_path):
    (tmp_path / "broken.mp4").write_text("no video")
    with pytest.raises(InputError, match=r"broken\.mp4 does not decode"):
        MOTION.extract([Clip("broken", tmp_path / "broken.mp4"), *movies[:2]], runner)
    MOTION.extract(movies[:2], runner)
    assert len(reads) == 3


def test_nothing_reports_home_and_a_cached_run_loads_no_network(movies, tmp_path):
    torch.save(X3D().state_dict(), tmp_path / "weights.pt")
    script = """if True:
        import sys, pathlib
        from actdecode.store.cache import Cache
        from actdecode.store.runner import Runner
        from actdecode.video import Backbone, Clip
        runner = Runner(Cache(pathlib.Path("cache")), 1, "cpu")
        backbone = Backbone(weights="weights.pt", frames=2, size=32)
        assert backbone.extract([Clip("a", sys.argv[1])], runner).readout
        print(*sorted({"av", "openvino", "openvino_telemetry", "torch", "transformers"} & set(sys.modules)))
    """
    command = [sys.executable, "-c", script, movies[0].path]
    loaded = [subprocess.check_output(command, cwd=tmp_path, text=True).split() for _ in range(2)]
    assert loaded == [["av", "openvino", "torch"], []]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"backbone": "x3d-n"}, "Did you mean .*'x3d-m'"),
        ({"backbone": "features.npz"}, "there is no file"),
        ({"backbone": "model.py:build"}, "there is no file"),
        ({"weights": "absent.pt"}, "there is no file"),
        ({"backbone": "motion-energy", "weights": __file__}, "takes no 'weights'"),
        ({"layers": "fc"}, "no layer 'fc'. Did you mean 'fc1'"),
        ({"backbone": "C3D", "frames": 8}, "16 frames of 112 px only"),
        ({"backbone": "motion_energy", "size": 16}, "at least 8 frames of 48 px"),
    ],
)
def test_bad_settings_are_explained_before_any_work(table, message):
    with pytest.raises((InputError, ValidationError), match=message):
        Backbone(**table).check([])


def test_features_survive_a_file_and_serve_as_a_backbone(tmp_path):
    layers = {"z": np.eye(3, dtype=np.float32), "blocks/a": np.arange(6, dtype=np.float32).reshape(3, 2)}
    readout = Readout("blocks/a", ("é", "b"), np.eye(2), np.ones(2))
    write_features(str(tmp_path / "f.h5"), Features(("x", "y", "ü"), layers, readout, "mine"))
    backbone = Backbone.model_validate({"backbone": "f.h5"}, context={"folder": tmp_path})
    features = backbone.extract([Clip("Ü", tmp_path), Clip("x", tmp_path)], Runner())
    assert not backbone.needs_files
    assert (list(features.layers), features.readout.classes) == (["z", "blocks/a"], ("é", "b"))
    assert features.layer("blocks/a").tolist() == [[4, 5], [0, 1]]
    with pytest.raises(InputError, match="no features for the stimulus 'w'"):
        backbone.check([Clip("w", tmp_path)])


def test_features_come_from_arrays_and_tables(tmp_path):
    np.savez(tmp_path / "f.npz", stimuli=["a", "007"], early=np.ones((2, 3, 2)), late=[[1.5, 2], [3, 4]])
    (tmp_path / "f.csv").write_text("Stimulus;one;two\na;1,5;2\n007;3;4\n")
    arrays, table = read_features(tmp_path / "f.npz"), read_features(tmp_path / "f.csv")
    assert arrays.stimuli == table.stimuli == ("a", "007")
    assert arrays.layer("early").shape == (2, 6)
    assert np.array_equal(arrays.layer("late"), table.layer("features"))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.ones((2, 3))}, "no 'stimuli'"),
        ({"stimuli": ["a", "a"], "x": np.ones((2, 3))}, "several rows for 'a'"),
        ({"stimuli": ["a", "b"], "x": np.ones((3, 2))}, "Transpose"),
        ({"stimuli": ["a", "b"], "x": [[1], [np.nan]]}, "missing values for 'b'"),
        ({"stimuli": np.array(["a", "b"], object), "x": np.ones((2, 3))}, "Python objects"),
    ],
)
def test_bad_feature_files_are_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "f.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_features(tmp_path / "f.npz")


def test_a_user_s_module_runs_with_consent_and_trained_weights(movies, runner, tmp_path, monkeypatch):
    (tmp_path / "net.py").write_text(
        "from torch import nn\n"
        "def build():\n"
        "    return nn.Sequential(nn.Conv3d(3, 1, 1), nn.ReLU(inplace=True), nn.Flatten())\n"
    )
    np.savez(
        tmp_path / "w.npz", **{"0.weight": -np.ones((1, 3, 1, 1, 1), np.float32) / 3, "0.bias": np.zeros(1)}
    )
    table = {"backbone": f"{tmp_path}/net.py:build", "frames": 2, "size": 32, "layers": ["output", "0"]}
    monkeypatch.delenv("ACTDECODE_RUN_CODE", raising=False)
    with pytest.raises(InputError, match="ACTDECODE_RUN_CODE=1"):
        Backbone(**table).extract(movies[:1], runner)
    monkeypatch.setenv("ACTDECODE_RUN_CODE", "1")
    with pytest.raises(InputError, match="random weights"):
        Backbone(**table).extract(movies[:1], runner)
    features = Backbone(**table, weights=tmp_path / "w.npz").extract(movies[:1], runner)
    assert list(features.layers) == ["0", "output"]
    brightness = read_frames(movies[0], [0.25, 0.75], 32).mean() / 255
    assert features.layer("0").mean() == pytest.approx(-brightness, abs=1e-5)


@pytest.mark.parametrize("suffix", [".csv", ".npz"])
def test_the_units_of_a_user_s_features_do_not_matter(tmp_path, suffix):
    def read(values):
        path, names = tmp_path / f"f{suffix}", list("abcdef")
        if suffix == ".npz":
            np.savez(path, stimuli=names, features=values)
        else:
            pd.DataFrame(values).assign(stimulus=names).to_csv(path, index=False)
        assert np.allclose(read_features(str(path), standardise=False).layer("features"), values)
        return Backbone(backbone=path).extract([Clip(name) for name in names]).layer("features")

    values = np.c_[np.random.default_rng(0).normal(size=(6, 3)), np.full(6, 0.1)]
    converted = read(values * [1000, 1e-15, 1.8, 3] + [1.7e12, 0, 32, 0])
    np.testing.assert_allclose(converted, read(values), atol=1e-5)
    np.testing.assert_allclose(converted.std(axis=0), [1, 1, 1, 0], atol=1e-5)


@pytest.mark.parametrize("suffix", [".mp4", ".mpg"])
def test_the_windows_of_a_film_come_from_one_pass(tmp_path, numbered, runner, monkeypatch, suffix):
    path = numbered.write(tmp_path / f"film{suffix}", 200, "libx264" if suffix == ".mp4" else "mpeg2video")
    starts = np.random.default_rng(0).permutation(30) * 0.24
    windows = [Clip(str(start), path, start, start + 0.6) for start in starts]
    alone = [MOTION.extract([window], Runner()).layer("energy")[0] for window in windows[:4]]
    decoded, in_order = [], Film._in_order

    def counting(self, frames):
        return in_order(self, (decoded.append(frame.pts) or frame for frame in frames))

    monkeypatch.setattr(Film, "_in_order", counting)
    np.testing.assert_array_equal(MOTION.extract(windows, runner).layer("energy")[:4], alone)
    assert 180 < len(decoded) <= 200
    with pytest.raises(InputError, match=r"lasts 8\.00 s, but a clip is cut from it from 7 s to 9 s"):
        MOTION.extract([Clip("early", path, 0, 1), Clip("late", path, 7, 9)], runner)


@pytest.mark.parametrize(
    "pointer", [None, "/annex/objects/MD5E-s9--ab.mp4\n", "version https://git-lfs.github.com/spec/v1\n"]
)
def test_a_file_that_is_not_fetched_is_refused_with_that_cause(tmp_path, pointer):
    path = tmp_path / "a.mp4"
    path.write_text(pointer) if pointer else path.symlink_to("../.git/annex/objects/Xx/MD5E-s9--ab.mp4")
    for use in (MOTION.check, MOTION.extract):
        with pytest.raises(InputError, match=r"a\.mp4 .*fetch.*(datalad get|git lfs pull)"):
            use(find_clips(str(tmp_path)))


def test_without_torch_what_needs_it_gives_the_install_command(movies, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert MOTION.extract(movies[:1], Runner()).layers and not Runner().has_gpu
    for use in (lambda: Backbone().check(movies), lambda: finetune(tmp_path, tmp_path / "w.safetensors")):
        with pytest.raises(InputError, match=r'needs torch.*pip install "\.\[video\]"'):
            use()


def test_without_openvino_torch_gives_the_same_features(movies, tmp_path, monkeypatch):
    torch.save(X3D().state_dict(), tmp_path / "weights.pt")
    table = {"weights": tmp_path / "weights.pt", "frames": 2, "size": 32}
    expected = Backbone(**table, engine="torch").extract(movies[:1], Runner()).layer("fc1")
    monkeypatch.setitem(sys.modules, "openvino", None)
    np.testing.assert_array_equal(Backbone(**table).extract(movies[:1], Runner()).layer("fc1"), expected)
