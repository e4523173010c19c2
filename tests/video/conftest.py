import sys
import types
from fractions import Fraction

import av
import numpy as np
import pytest

from actdecode.store.cache import Cache
from actdecode.store.runner import Runner

BITS = 12


@pytest.fixture
def runner(tmp_path):
    return Runner(Cache(str(tmp_path / "cache")), workers=1, device="cpu")


@pytest.fixture(scope="session")
def test_weights(real_data):
    return real_data / "x3d" / "x3d_xs_k400_dequantised.npz"


@pytest.fixture(scope="session")
def reference():
    """pytorchvideo's models. It imports one class from torchvision, which these do not use."""
    stub = types.ModuleType("torchvision.ops")
    stub.RoIAlign = None
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "torchvision", types.ModuleType("torchvision"))
        patch.setitem(sys.modules, "torchvision.ops", stub)
        from pytorchvideo.models import hub
    return hub


@pytest.fixture(scope="session")
def numbered():
    """Write a video whose frames show their own number, in stripes, and read such numbers back."""

    def write(path, count=50, codec="libx264", times=None, options=None, prepare=None):
        with av.open(str(path), "w") as container:
            stream = container.add_stream(codec, 25, options or {"g": "20", "bf": "2", "sc_threshold": "0"})
            stream.width, stream.height = 8 * BITS, 48
            stream.pix_fmt = "rgb8" if codec == "gif" else "yuv420p"
            if prepare:
                prepare(stream)
            for number in range(count):
                stripes = (number >> np.arange(BITS) & 1).astype(np.uint8).repeat(8) * 255
                frame = av.VideoFrame.from_ndarray(np.tile(stripes[:, None], (48, 1, 3)), "rgb24")
                frame.pts, frame.time_base = times[number] if times else number, Fraction(1, 25)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return path

    def read(frames):
        columns = ((np.arange(BITS) + 0.5) * frames.shape[2] / BITS).astype(int)
        return ((frames[:, frames.shape[1] // 2, columns, 1] > 127) @ (1 << np.arange(BITS))).tolist()

    return types.SimpleNamespace(write=write, read=read)
