import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from actdecode.data import InputError
from actdecode.datasets.movies import render_movie
from actdecode.store.download import Remote
from actdecode.store.runner import Runner
from actdecode.video import Backbone, Clip, find_clips, published
from actdecode.video.engine import Probe, as_pixels, prepare
from actdecode.video.frames import View
from actdecode.video.networks.c3d import C3D
from actdecode.video.networks.i3d import MIXED, InceptionI3D, ResNetI3D
from actdecode.video.networks.parts import NonLocal, Unit
from actdecode.video.networks.x3d import X3D
from actdecode.video.weights import fill, read_state


def randomised(network):
    """Leave no weight at a value that would hide a mistake: some BatchNorms start at zero."""
    torch.manual_seed(0)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm3d):
            nn.init.uniform_(module.weight, 0.3, 0.9)
            nn.init.uniform_(module.running_var, 0.7, 1.4)
            nn.init.normal_(module.running_mean, std=0.1)
        elif isinstance(module, nn.Conv3d | nn.Linear):
            nn.init.kaiming_normal_(module.weight)
        if getattr(module, "bias", None) is not None:
            nn.init.normal_(module.bias, std=0.1)
    return network.eval()


def noise(frames, size, clips=1):
    shape = (clips, frames, size, size, 3)
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(1))


def assert_same_logits(theirs, backbone, frames, folder):
    torch.save({"model_state": theirs.state_dict()}, folder / "official.pyth")
    ours = published.build(Backbone(backbone=backbone, weights=folder / "official.pyth"))
    pixels = as_pixels(frames)
    with torch.no_grad():
        expected = theirs.eval()((pixels / 255 - 0.45) / 0.225)
        logits = ours.classifier([*ours(pixels).values()][-1])
    assert expected.std() > 0.1
    assert (logits - expected).abs().max() < 1e-4


def test_x3d_matches_pytorchvideo_on_random_weights(reference, tmp_path):
    theirs = randomised(reference.x3d_xs(head_activation=None))
    assert_same_logits(theirs, "x3d-xs", noise(4, 160), tmp_path)


def test_x3d_matches_pytorchvideo_on_the_test_weights(reference, test_weights, tmp_path):
    theirs = reference.x3d_xs(head_activation=None)
    theirs.load_state_dict(read_state(test_weights))
    assert_same_logits(theirs, "x3d-xs", noise(4, 160), tmp_path)


def test_i3d_matches_pytorchvideo_on_random_weights(reference, tmp_path):
    theirs = randomised(reference.i3d_r50(head_pool_kernel_size=(4, 2, 2)))
    assert_same_logits(theirs, "i3d", noise(8, 64), tmp_path)


def test_the_non_local_block_matches_pytorchvideo(reference):
    from pytorchvideo.layers.nonlocal_net import create_nonlocal

    theirs = randomised(create_nonlocal(dim_in=432, dim_inner=216, instantiation="softmax"))
    ours = NonLocal(432).eval()
    ours.load_state_dict({key.removeprefix("conv_"): value for key, value in theirs.state_dict().items()})
    x = torch.randn(2, 432, 3, 4, 5)
    assert (theirs(x) - x).abs().mean() > 0.1
    torch.testing.assert_close(ours(x), theirs(x), atol=1e-4, rtol=0)


def test_an_untrained_non_local_block_changes_nothing():
    plain, extended = randomised(X3D(39, 128)), X3D(39, 128, non_local=True).eval()
    extended.load_state_dict(plain.state_dict(), strict=False)
    res5 = torch.randn(2, 192, 4, 3, 3)
    torch.testing.assert_close(extended.head(res5), plain.head(res5), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("kernel", "stride", "groups"),
    [((1, 1, 1), 1, 1), ((1, 1, 1), 2, 1), ((3, 3, 3), 1, 6), ((3, 3, 3), 2, 6), ((5, 1, 1), 1, 6)],
)
def test_training_convolves_as_torch_does(kernel, stride, groups):
    conv = Unit(6, 6, kernel, stride, groups).conv
    x = torch.randn(2, 6, 3, 7, 8, requires_grad=True)
    ours, theirs = conv(x), nn.Conv3d.forward(conv, x)
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(y.square().mean(), [x, conv.weight]) for y in (ours, theirs))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(("kind", "listed"), [(X3D, "x3d_m.json"), (ResNetI3D, "i3d_r50.json")])
def test_the_official_keys_and_shapes_are_ours(real_data, kind, listed):
    official = json.loads((real_data / "x3d" / listed).read_text())["state_dict"]
    with torch.device("meta"):
        ours = {key: list(tensor.shape) for key, tensor in kind().state_dict().items()}
    assert kind.translate({key: entry["shape"] for key, entry in official.items()}) == ours


def test_c3d_takes_the_keys_and_shapes_of_its_checkpoint():
    widths = {"1a": 64, "2a": 128, "3a": 256, "3b": 256, "4a": 512, "4b": 512, "5a": 512, "5b": 512}
    shapes = {
        "fc6.weight": (4096, 8192),
        "fc7.weight": (4096, 4096),
        "fc6.bias": (4096,),
        "fc7.bias": (4096,),
    }
    for (name, outputs), inputs in zip(widths.items(), [3, *widths.values()], strict=False):
        shapes |= {f"conv{name}.conv.weight": (outputs, inputs, 3, 3, 3), f"conv{name}.conv.bias": (outputs,)}
    with torch.device("meta"):
        network = C3D()
        layers = network(torch.empty(1, 3, 16, 112, 112))
    assert C3D.translate(shapes) == {key: tensor.shape for key, tensor in network.state_dict().items()}
    assert tuple(layers) == published.CATALOGUE["c3d"].layers


def test_inception_takes_the_keys_of_its_checkpoint(tmp_path):
    network = InceptionI3D()
    units = {
        "Conv3d_1a_7x7": network.conv1a,
        "Conv3d_2b_1x1": network.conv2b,
        "Conv3d_2c_3x3": network.conv2c,
    }
    units |= {f"Mixed_{name}": network.mixed[name] for name in MIXED}
    state = nn.ModuleDict(units).state_dict()
    state |= {"logits.conv3d.weight": torch.ones(400, 1024, 1, 1, 1), "logits.conv3d.bias": torch.ones(400)}
    fill(network, InceptionI3D.translate(state), tmp_path, "i3d-inception")
    assert (network.classifier.weight == 1).all()
    layers = network.to("meta")(torch.empty(1, 3, 64, 224, 224, device="meta"))
    assert tuple(layers) == published.CATALOGUE["i3d-inception"].layers
    assert layers["mixed5"].shape == (1, 1024, 8, 7, 7)


def test_openvino_gives_what_torch_gives():
    view = View(3, 80)
    probe = Probe(randomised(X3D(5, 128, non_local=True)), published.CATALOGUE["x3d-m"].layers, grid=2)
    frames = noise(view.frames, view.size)[0].numpy()
    fast, plain = (prepare(probe, view, engine, Runner(device="cpu"))(frames) for engine in ("auto", "torch"))
    for name, layer in plain.items():
        np.testing.assert_allclose(fast[name], layer, atol=1e-4 * np.abs(layer).max())


def test_x3d_recognises_real_clips(real_data, test_weights, runner):
    clips = find_clips(real_data / "clips")
    features = Backbone(backbone="x3d-xs", weights=test_weights, size=182).extract(clips, runner)
    guesses = features.readout(features.layer("fc1")).argmax(axis=1)
    right = [
        features.readout.classes[n] == c.path.parent.name.replace("_", " ")
        for n, c in zip(guesses, clips, strict=True)
    ]
    assert len(right) == 18
    assert sum(right) >= 13
    assert [(name, layer.shape[1]) for name, layer in features.layers.items()][-2:] == [
        ("pool", 432),
        ("fc1", 2048),
    ]


def test_the_official_checkpoint_is_downloaded_once_and_verified(server, tmp_path, monkeypatch, runner):
    served, address = server
    torch.save({"model_state": randomised(X3D()).state_dict()}, served / "X3D_XS.pyth")
    checksum = hashlib.sha256((served / "X3D_XS.pyth").read_bytes()).hexdigest()
    entry = published.CATALOGUE["x3d-xs"]
    monkeypatch.setenv("ACTDECODE_DATA", str(tmp_path / "data"))
    render_movie(tmp_path / "clip.mp4", "rising", 0)
    clips, backbone = (
        [Clip("clip", tmp_path / "clip.mp4")],
        Backbone(backbone="x3d-xs", size=32, engine="torch"),
    )

    def publish(sha256):
        remote = Remote(entry.remote.name, f"{address}/X3D_XS.pyth", sha256)
        monkeypatch.setitem(published.CATALOGUE, "x3d-xs", replace(entry, remote=remote))

    publish("0" * 64)
    with pytest.raises(InputError, match="Could not download checkpoints/X3D_XS"):
        backbone.extract(clips, runner)
    publish(checksum)
    first = backbone.extract(clips, runner)
    shutil.rmtree(served)
    assert np.array_equal(backbone.extract(clips, runner).layer("fc1"), first.layer("fc1"))


def test_weights_load_whole_or_not_at_all(tmp_path):
    state = X3D().state_dict()
    faults = {
        "lacks 'fc1.weight'": {key: value for key, value in state.items() if key != "fc1.weight"},
        "no place for 'extra'": state | {"extra": torch.ones(1)},
        "wrong shape of 'classifier.bias'": state | {"classifier.bias": torch.ones(3)},
        "not finite in 'classifier.bias'": state | {"classifier.bias": torch.full((400,), torch.nan)},
        "more than plain tensors": nn.Linear(2, 2),
    }
    for message, content in faults.items():
        torch.save(content, tmp_path / "weights.pt")
        with pytest.raises(InputError, match=message):
            published.build(Backbone(weights=tmp_path / "weights.pt"))
