"""Hugging Face models, on tiny random ones of the real architectures."""

import json
import shutil
import string
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image

from actdecode.data import InputError
from actdecode.datasets.movies import render_movie
from actdecode.store.runner import Runner
from actdecode.video import Backbone, Clip, hub, language
from actdecode.video.frames import View, read_view

TINY = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 8}
VISION = TINY | {"image_size": 32, "patch_size": 8}
LETTERS = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
VOCABULARY = {token: n for n, token in enumerate([*LETTERS, "<|startoftext|>", "<|endoftext|>"])}
TEXT = TINY | {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53}
MIT = {"mit_hidden_size": 16, "mit_intermediate_size": 16, "mit_num_attention_heads": 2, "num_frames": 4}


def save(folder, kind, **config):
    torch.manual_seed(0)
    kind = getattr(transformers, kind)
    model = kind(kind.config_class(**config)).eval()
    model.save_pretrained(folder)
    processor = {"size": {"shortest_edge": 32}, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    transformers.CLIPTokenizer(vocab=VOCABULARY, merges=[]).save_pretrained(folder)
    return model


def pixels(clip, count):
    frames = np.broadcast_to(read_view(clip, View(count, 32)), (count, 32, 32, 3))
    return torch.tensor((frames / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.3, 0.4]).float().permute(0, 3, 1, 2)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    render_movie(folder / "video.mp4", "rising", 0)
    Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 50, 3), dtype=np.uint8)).save(
        folder / "p.png"
    )
    return [Clip("video", folder / "video.mp4"), Clip("picture", folder / "p.png")]


def test_x_clip_embeds_videos_and_stills_as_transformers_does(tmp_path, clips, runner):
    model = save(
        tmp_path / "m", "XCLIPModel", text_config=TEXT, vision_config=VISION | MIT, projection_dim=16
    )
    torch.nn.init.normal_(model.mit.position_embedding)
    model.save_pretrained(tmp_path / "m")
    backbone = Backbone(backbone=tmp_path / "m")
    features = backbone.extract(clips, runner)
    assert list(features.layers) == ["layer2", "layer4", "layer6", "layer8", "embedding"]
    assert features.layer("layer2").shape == (2, 16 * 5)
    with torch.no_grad():
        expected = model.get_video_features(torch.stack([pixels(clip, 4) for clip in clips])).pooler_output
    np.testing.assert_allclose(
        features.layer("embedding"), torch.nn.functional.normalize(expected), atol=1e-5
    )
    assert backbone.open_vocabulary
    with pytest.raises(InputError, match="it takes 4 frames"):
        Backbone(backbone=tmp_path / "m", frames=3).extract(clips, runner)


def test_any_names_are_scored_as_the_model_scores_them(tmp_path, clips, runner, monkeypatch):
    model = save(tmp_path / "m", "CLIPModel", text_config=TEXT, vision_config=VISION, projection_dim=16)
    monkeypatch.setattr(language, "PROMPTS", ("{}",))
    backbone = Backbone(backbone=tmp_path / "m")
    readout = backbone.describe(["juggling", "brushing_teeth"], runner)
    tokens = transformers.AutoTokenizer.from_pretrained(tmp_path / "m")(
        ["juggling", "brushing teeth"], padding=True, return_tensors="pt"
    )
    expected = model(**tokens, pixel_values=pixels(clips[1], 1)).logits_per_image.detach()
    assert readout.classes == ("juggling", "brushing_teeth")
    np.testing.assert_allclose(
        readout(backbone.extract(clips[1:], runner).layer(readout.layer)), expected, atol=1e-4
    )


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("VideoMAEForVideoClassification", VISION | {"num_frames": 4}),
        ("TimesformerForVideoClassification", VISION | {"num_frames": 4}),
        (
            "VivitForVideoClassification",
            TINY | {"image_size": 32, "num_frames": 4, "tubelet_size": [2, 8, 8]},
        ),
        ("ViTForImageClassification", VISION),
        ("ResNetForImageClassification", {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]}),
    ],
)
def test_a_classifier_becomes_the_readout(tmp_path, clips, runner, kind, config):
    model = save(tmp_path / "m", kind, id2label={0: "cat", 1: "dog", 2: "eel"}, **config)
    backbone = Backbone(backbone=tmp_path / "m", frames=4)
    features = backbone.extract(clips, runner)
    shown = [pixels(clip, 4)[None] if "Video" in kind else pixels(clip, 4) for clip in clips]
    expected = [model(x).logits.mean(0).detach() for x in shown]
    assert features.readout.classes == ("cat", "dog", "eel")
    np.testing.assert_allclose(features.readout(features.layer("embedding")), expected, atol=1e-5)
    with pytest.raises(InputError, match="reads no text"):
        backbone.describe(["cat"], runner)


def test_a_model_with_missing_weights_is_refused(tmp_path, clips):
    save(tmp_path, "Dinov2Model", **VISION)
    assert Backbone(backbone=tmp_path, layers="layer3").extract(clips, Runner()).readout is None
    state = safetensors.torch.load((tmp_path / "model.safetensors").read_bytes())
    del state["embeddings.cls_token"]
    safetensors.torch.save_file(state, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"no weights for 'embeddings\.cls_token'"):
        Backbone(backbone=tmp_path).extract(clips, Runner())


def test_a_named_model_is_downloaded_once(tmp_path, clips, runner, monkeypatch):
    import huggingface_hub

    save(tmp_path / "remote", "Dinov2Model", **VISION)
    repository, asked = tmp_path / "hub" / "models--lab--tiny", []

    def download(name, allow_patterns):
        asked.append(name)
        if name != "lab/tiny":
            raise OSError("404 Not Found")
        snapshot = repository / "snapshots" / "abc"
        snapshot.mkdir(parents=True, exist_ok=True)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text("abc")
        for pattern in allow_patterns:
            for path in (tmp_path / "remote").glob(pattern):
                shutil.copy(path, snapshot)
        return snapshot

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    backbone = Backbone(backbone="lab/tiny")
    backbone.check(clips)
    assert not list(repository.rglob(hub.WEIGHTS[0]))
    for _ in range(2):
        assert backbone.extract(clips, runner).backbone == "lab/tiny, 8 frames or one still picture of 32 px"
    assert backbone.extract(clips[1:], runner).backbone == "lab/tiny, one still picture of 32 px"
    assert len(asked) == 2
    with pytest.raises(InputError, match="Could not download lab/tinny from Hugging Face: 404"):
        Backbone(backbone="lab/tinny").check(clips)


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation_internal"])
@pytest.mark.parametrize("place", [None, "vision_config", "text_config"])
def test_a_configuration_cannot_have_a_kernel_fetched(tmp_path, clips, monkeypatch, key, place):
    save(tmp_path, "CLIPModel", text_config=TEXT, vision_config=VISION, projection_dim=16)
    config, fetched = json.loads((tmp_path / "config.json").read_text()), []
    config.get(place, config)[key] = "kernels-community/attention"
    (tmp_path / "config.json").write_text(json.dumps(config))

    def fetch(name, *args, **kwargs):
        fetched.append(name)
        raise OSError("not fetched")

    monkeypatch.setattr("transformers.modeling_utils.lazy_import_flash_attention", fetch)
    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel", fetch, raising=False)
    assert Backbone(backbone=tmp_path).extract(clips[1:], Runner()).layer("embedding").shape == (1, 16)
    assert not fetched


def test_a_quantised_model_and_a_missing_library_are_named(tmp_path, clips, monkeypatch):
    save(tmp_path, "Dinov2Model", **VISION)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(
        json.dumps(config | {"quantization_config": {"quant_method": "fp8"}})
    )
    with pytest.raises(InputError, match="is quantised"):
        Backbone(backbone=tmp_path).extract(clips, Runner())
    (tmp_path / "spiece.model").touch()
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(InputError, match=r'needs sentencepiece.*pip install "\.\[transformers\]"'):
        Backbone(backbone=tmp_path).check(clips)
