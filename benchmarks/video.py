"""X3D-M beside stock pytorchvideo: inference, a step of training, and a folder of clips as a whole process."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
import torch
from harness import Row, command, measure, real_data

from actdecode.store.runner import Runner
from actdecode.video import Backbone, Clip, Finetune, find_clips, published, read_features
from actdecode.video.finetuning.learner import Learner, Sample
from actdecode.video.finetuning.team import Team
from actdecode.video.frames import View, read_view, read_views
from actdecode.video.threads import ahead

STOCK = '''
import sys, types
import numpy as np, torch

# pytorchvideo imports one class from torchvision, which X3D does not use.
sys.modules["torchvision"] = sys.modules["torchvision.ops"] = types.SimpleNamespace(RoIAlign=None)
from pytorchvideo.models.hub import x3d_m
del sys.modules["torchvision"], sys.modules["torchvision.ops"]

def stock(weights):
    """Return the network, and a function from (16, 224, 224, 3) uint8 to its 2,048 features."""
    model, caught = x3d_m(head_activation=None).eval(), []
    model.load_state_dict({key: torch.from_numpy(array) for key, array in np.load(weights).items()})
    model.blocks[5].pool.register_forward_hook(lambda module, inputs, output: caught.append(output))

    @torch.inference_mode()
    def features(frames):
        model((torch.tensor(frames).permute(3, 0, 1, 2)[None].contiguous() / 255 - 0.45) / 0.225)
        return caught.pop().flatten().numpy()

    return model, features

if __name__ == "__main__":
    import pathlib, av

    features, rows = stock(sys.argv[2])[1], []
    for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
        with av.open(str(path)) as video:
            stream = video.streams.video[0]
            stream.thread_type = "AUTO"
            wanted = {int((n + 0.5) * stream.frames / 16) for n in range(16)}
            frames = [f for n, f in enumerate(video.decode(stream)) if n in wanted]
        rows.append(features(np.stack([f.to_ndarray(width=224, height=224, format="rgb24") for f in frames])))
    np.save(sys.argv[3], rows)
'''
"""The peer, as a script of its own so that its process pays for none of our imports."""


def test_weights() -> Path:
    """Return the X3D weights among the real data."""
    return real_data() / "x3d" / "x3d_xs_k400_dequantised.npz"


def stock_x3d():
    """Return pytorchvideo's X3D-M with the test weights, and its function from frames to features."""
    names = {"__name__": "stock"}
    exec(STOCK, names)
    return names["stock"](test_weights())


def least_cosine(ours, theirs) -> float:
    """Return the least cosine between matching rows."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    return float(
        np.min(np.vecdot(ours, theirs) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1))
    )


def inference(quick: bool) -> Iterator[Row]:
    """Time the network alone, on frames that are already decoded."""
    clips = find_clips(real_data() / "clips")[:: 9 if quick else 1]
    machine, results = Runner(device="cpu"), {}
    frames = list(ahead(lambda clip: read_view(clip, View(16, 224)), clips, machine.cpus))
    encoder = published.load(Backbone(weights=test_weights()))
    ours, theirs = encoder.start(machine), stock_x3d()[1]
    ours(frames[0]), theirs(frames[0])
    cost = measure(lambda: results.update(ours=[row["fc1"] for row in ahead(ours, frames, machine.cpus)]), 2)
    peer = measure(lambda: results.update(theirs=[theirs(clip) for clip in frames]), 2)
    guesses = np.array(encoder.readout.classes)[encoder.readout(np.array(results["ours"])).argmax(axis=1)]
    right = sum(
        guess == c.path.parent.name.replace("_", " ") for guess, c in zip(guesses, clips, strict=True)
    )
    note = f"least cosine {least_cosine(*results.values()):.8f}; top-1 {right} of {len(clips)}"
    yield Row(f"X3D-M inference, {len(clips)} real clips", cost, "pytorchvideo", peer, note)


def write_clips(folder: Path, count: int) -> None:
    """Write H.264 clips of real footage, 512 px and 2.5 s. Six films take turns; no two files are equal."""
    films = []
    for clip in find_clips(real_data() / "clips")[::3][:count]:
        with av.open(str(folder / "000.mp4"), "w") as video:
            stream = video.add_stream("libx264", 30, {"preset": "veryfast"}, width=512, height=512)
            for frame in read_view(Clip(clip.name, clip.path, 0, 2.5), View(75, 512)):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            video.mux(stream.encode())
        films.append((folder / "000.mp4").read_bytes())
    for number in range(count):
        padding = b"\0\0\0\x0cfree" + number.to_bytes(4)
        (folder / f"{number:03}.mp4").write_bytes(films[number % len(films)] + padding)


def whole_process(quick: bool) -> Iterator[Row]:
    """Time ``actdecode features`` from start-up to the written file, with an empty cache and a full one."""
    count = 4 if quick else 240
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        (work / "clips").mkdir()
        write_clips(work / "clips", count)
        arguments = "features", work / "clips", "--backbone", "x3d-m", "--weights", test_weights(), "--out"
        fresh = command(*arguments, work / "ours.h5", cache=work / "cache")
        cached = command(*arguments, work / "again.h5", cache=work / "cache")
        script = [sys.executable, "-c", STOCK, work / "clips", test_weights(), work / "theirs.npy"]
        peer = measure(lambda: subprocess.run(script, check=True), children_only=True)
        cosine = least_cosine(read_features(work / "ours.h5").layer("fc1"), np.load(work / "theirs.npy"))
    what = f"`features` on {count} clips of 512 px"
    yield Row(f"{what}, whole process", fresh, "PyAV and pytorchvideo", peer, f"least cosine {cosine:.8f}")
    yield Row(f"{what}, all cached", cached)


def film_windows(quick: bool) -> Row:
    """Time reading overlapping windows of one film in one pass, and each on its own."""
    view, seconds = View(16, 224), 20 if quick else 120
    footage = read_view(find_clips(real_data() / "clips")[0], View(75, 512))
    with tempfile.TemporaryDirectory() as name:
        with av.open(str(film := Path(name, "film.mp4")), "w") as video:
            stream = video.add_stream("libx264", 25, {"preset": "veryfast"}, width=512, height=512)
            for number in range(25 * seconds):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(footage[number % len(footage)], "rgb24")))
            video.mux(stream.encode())
        windows = [Clip(str(start), film, start, start + 9) for start in range(0, seconds - 9, 3)]
        once = measure(lambda: sum(1 for _ in read_views(windows, view)))
        apart = measure(lambda: sum(len(read_view(window, view)) for window in windows))
    return Row(
        f"Frames of {len(windows)} windows of 9 s from a {seconds} s film", once, "One at a time", apart
    )


def training_step() -> Row:
    """Time one step of SGD on one X3D-M clip."""
    frames = np.random.default_rng(0).integers(256, size=(16, 224, 224, 3), dtype=np.uint8)
    learner = Learner(Finetune(weights=test_weights()), 39, Team(0, 1, torch.device("cpu"), 1))
    model, pixels = stock_x3d()[0], torch.randn(1, 3, 16, 224, 224)
    optimiser = torch.optim.SGD(model.parameters(), 1e-6, 0.9)

    def theirs() -> None:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(pixels), torch.tensor([0])).backward()
        optimiser.step()

    ours = measure(lambda: learner.step([Sample(frames, 0, np.ones(128, np.float32))], 1), 2)
    return Row("One X3D-M training step, one clip", ours, "pytorchvideo", measure(theirs, 2))


def rows(quick: bool) -> Iterator[Row]:
    """Yield the video benchmarks."""
    yield from whole_process(quick)
    yield from inference(quick)
    yield film_windows(quick)
    yield training_step()
