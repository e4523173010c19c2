"""Fine-tuned weights must keep opening. The stored ones repeat a few random numbers, so that they compress."""

import lzma
from pathlib import Path

import numpy as np
from PIL import Image

from actdecode import Backbone, Clip, Runner


def test_fine_tuned_weights_of_format_1_give_what_they_did(tmp_path):
    folder, weights = Path(__file__).with_name("1"), tmp_path / "tuned.safetensors"
    weights.write_bytes(lzma.decompress((folder / "tuned.safetensors.xz").read_bytes()))
    with np.load(folder / "tuned.npz") as expected:
        Image.fromarray(expected["picture"]).save(tmp_path / "picture.png")
        backbone = Backbone(backbone="x3d-xs", weights=weights, engine="torch")
        features = backbone.extract([Clip("picture", tmp_path / "picture.png")], Runner())
        np.testing.assert_allclose(features.layer("pool"), expected["pool"], atol=1e-4)
        np.testing.assert_allclose(features.readout(features.layer("fc1")), expected["logits"], atol=1e-4)
    assert features.readout.classes == ("falling", "rising")
    assert "fine-tuned on 2 classes, non-local" in features.backbone and "64 px" in features.backbone
