"""Features from words, on a tiny random BERT; and several backbones as one."""

import json
import string

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from actdecode.data import Features, InputError, Readout
from actdecode.video import Backbone, Backbones, Clip, join_features
from actdecode.video.descriptions import descriptions, read_descriptions

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
LONGEST = 8


def unit(vector):
    return np.asarray(vector) / np.linalg.norm(vector)


@pytest.fixture
def model(tmp_path):
    """Save a BERT whose words are letters, and return the states that it gives a text's tokens."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = transformers.BertConfig(vocab_size=len(TOKENS), max_position_embeddings=16, **sizes)
    (bert := transformers.BertModel(config).eval()).save_pretrained(tmp_path / "m")
    tokenizer = transformers.BertTokenizer(vocab={token: n for n, token in enumerate(TOKENS)})
    tokenizer.save_pretrained(tmp_path / "m")
    return lambda text: bert(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].detach().numpy()


def add_modules(folder, **configs):
    modules = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for number, (kind, config) in enumerate(configs.items(), start=1):
        (place := folder / f"{number}_{kind}").mkdir()
        (place / "config.json").write_text(json.dumps(config))
        modules.append({"path": place.name, "type": f"sentence_transformers.models.{kind}"})
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": LONGEST}))


def embed(folder, runner, *texts):
    clips = [Clip(str(number), texts=text) for number, text in enumerate(texts)]
    return Backbone(backbone=folder / "m", text="caption").extract(clips, runner).layer("embedding")


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        (None, lambda states: states.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"pooling_mode": ["lasttoken", "max"]}, lambda states: np.r_[states[-1], states.max(0)]),
    ],
)
def test_tokens_are_pooled_as_the_model_says(tmp_path, runner, model, pooling, pool):
    if pooling:
        add_modules(tmp_path / "m", Pooling=pooling)
    texts = ["a b c d", "e", "f g h i"]
    expected = [unit(pool(model(text))) for text in texts]
    np.testing.assert_allclose(embed(tmp_path, runner, *texts), expected, atol=1e-5)


def test_a_dense_module_is_applied_and_an_unknown_one_is_refused(tmp_path, runner, model):
    dense = {"in_features": 8, "out_features": 3, "bias": False, "activation_function": "torch.nn.Tanh"}
    add_modules(tmp_path / "m", Pooling={}, Dense=dense)
    weight = torch.randn(3, 8)
    safetensors.torch.save_file({"linear.weight": weight}, tmp_path / "m/2_Dense/model.safetensors")
    expected = unit(np.tanh(weight.numpy() @ model("a b").mean(0)))
    np.testing.assert_allclose(embed(tmp_path, runner, "a b"), [expected], atol=1e-5)
    (tmp_path / "m/2_Dense/config.json").write_text(json.dumps(dense | {"activation_function": "os.system"}))
    with pytest.raises(InputError, match="of a kind that actdecode does not run"):
        embed(tmp_path, runner, "a b")


def test_long_texts_are_read_whole_and_several_are_averaged(tmp_path, runner, model):
    add_modules(tmp_path / "m", Pooling={})
    first, second = "a b c d e", "f g h i j"
    long, several, *halves = embed(tmp_path, runner, f"{first}  {second}", (second, first), first, second)
    np.testing.assert_allclose([long, several], [unit(sum(halves))] * 2, atol=1e-5)
    backbone = Backbone(backbone=tmp_path / "m")
    assert backbone.describe(["a b", "c"], runner).weight.shape == (2, 8)
    with pytest.raises(InputError, match=r"reads text, not videos.*features\.text"):
        backbone.check([])
    with pytest.raises(InputError, match="no 'caption' for the stimuli '1'"):
        embed(tmp_path, runner, "a", ())


def test_descriptions_come_from_tables_and_json(tmp_path):
    (tmp_path / "t.csv").write_text("Video;My Text\nTV-1;b\ntv-01; a\nrun;n/a\nrun;c\nother;d\nmute;\n")
    (tmp_path / "t.json").write_text('{"TV-1": {"My Text": ["b", "a"]}, "run": {"My Text": "c"}, "mute": {}}')
    for name in ("t.csv", "t.json"):
        backbone = Backbone(backbone="lab/model", text="My Text", table=tmp_path / name, key="Video")
        assert descriptions(backbone, [Clip("test/run.mp4"), Clip("TV_1")]) == [("c",), ("a", "b")]
        with pytest.raises(InputError, match="no description for the stimulus 'walk'"):
            descriptions(backbone, [Clip("walk")])
        with pytest.raises(InputError, match="no 'My Text' for the stimuli 'mute'"):
            descriptions(backbone, [Clip("mute")])
    with pytest.raises(InputError, match=r"no column 'stimulus'\. Set features\.key"):
        read_descriptions(tmp_path / "t.csv", "my text", "stimulus")


def test_the_real_descriptions_are_joined_to_their_videos(real_data):
    folder = real_data / "tarhan-konkle"
    clips = [Clip(line.split(",")[0]) for line in (folder / "stimuli.csv").read_text().splitlines()[1:]]
    table = folder / "ActionDescriptions.csv"
    texts = descriptions(
        Backbone(backbone="lab/model", text="description", table=table, key="vidName"), clips
    )
    assert len(texts) == 120 and sum(map(len, texts)) > 2000
    captions = real_data / "bold-moments/derivatives/stimuli_metadata/llm_frame_annotations.json"
    backbone = Backbone(backbone="lab/model", text="GIT-git-large-coco", table=captions)
    assert all("duck" in text for text in descriptions(backbone, [Clip("train/0001.mp4")])[0])


@pytest.mark.parametrize(
    ("table", "message"), [({"text": "caption"}, "x3d-m reads no 'text'"), ({"table": __file__}, "in 'text'")]
)
def test_text_settings_that_cannot_apply_are_refused(table, message):
    with pytest.raises(ValidationError, match=message):
        Backbone(**table)


def part(rng, classes, units, scale=1.0, stimuli="xyz"):
    readout = Readout(
        "late", tuple(classes), scale * rng.normal(size=(len(classes), units)), rng.random(len(classes))
    )
    layers = {"early": rng.normal(size=(3, 2)), "late": rng.normal(size=(3, units))}
    return Features(tuple(stimuli), layers, readout if classes else None)


@given(st.integers(0, 1000), st.floats(0.01, 100))
def test_the_joint_readout_averages_the_logits_of_those_that_know_the_actions(seed, scale):
    rng = np.random.default_rng(seed)
    parts = {"p": part(rng, "abc", 4), "q": part(rng, "dcba", 6, scale, "zyx"), "r": part(rng, "ab", 3)}
    joined = join_features(parts, "abc")
    assert list(joined.layers) == ["p/early", "p/late", "q/early", "q/late", "r/early", "r/late", "joint"]
    p, q = (parts[name].readout(parts[name].layer("late")) for name in "pq")
    np.testing.assert_allclose(joined.readout(joined.layer("joint")), (p + q[::-1, :0:-1]) / 2, atol=1e-9)
    centred = joined.readout.weight - joined.readout.weight.mean(axis=0)
    assert np.linalg.norm(centred[:, :4]) == pytest.approx(np.linalg.norm(centred[:, 4:]))


def test_backbones_with_no_readout_are_joined_and_need_names_of_their_own():
    rng = np.random.default_rng(0)
    joined = join_features({"p": part(rng, "", 4), "q": part(rng, "", 6)})
    assert joined.readout is None and joined.layer("joint").shape == (3, 10)
    assert list(Backbones([{}, {"name": "small", "size": 64}]).named) == ["x3d-m", "small"]
    with pytest.raises(ValidationError, match="several backbones are called 'x3d-m'"):
        Backbones([{}, {"size": 64}])
