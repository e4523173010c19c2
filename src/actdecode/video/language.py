"""Embedding text with a Hugging Face model: a sentence model, a plain encoder, or a video-text model's text side."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from actdecode.data import Array, Readout
from actdecode.video.engine import exact_inference
from actdecode.video.pretrained import explaining, load_model
from actdecode.video.settings import BackboneSettings
from actdecode.video.weights import fill, read_state

PROMPTS = ("{}", "a video of {}", "a video of a person {}", "a photo of a person {}")
SENTENCE_SCALE = 20.0
"""The inverse temperature of a sentence model's cosines: sentence-transformers' default in training."""
TOKENS_AT_ONCE = 4096
MOST_TOKENS = 8192
"""For a model that states no limit."""

Step = Callable[[Tensor], Tensor]


def _position_weighted(states: Tensor) -> Tensor:
    weights = torch.arange(1, states.shape[1] + 1, device=states.device)
    return (states * weights[:, None]).sum(1) / weights.sum()


POOLING: dict[str, tuple[str, Step]] = {
    "cls": ("cls_token", lambda states: states[:, 0]),
    "max": ("max_tokens", lambda states: states.amax(1)),
    "mean": ("mean_tokens", lambda states: states.mean(1)),
    "mean_sqrt_len_tokens": (
        "mean_sqrt_len_tokens",
        lambda states: states.sum(1) / math.sqrt(states.shape[1]),
    ),
    "weightedmean": ("weightedmean_tokens", _position_weighted),
    "lasttoken": ("lasttoken", lambda states: states[:, -1]),
}
"""From (texts, tokens, units) to (texts, units), under each mode's name and the one that older models use."""
ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh, "ReLU": nn.ReLU, "GELU": nn.GELU}


class Reader:
    """A model as a function from texts to (texts, units) embeddings of length 1."""

    def __init__(self, folder: Path, settings: BackboneSettings, device: str) -> None:
        self.explaining = partial(explaining, settings, "a text", "sentence-transformers/all-MiniLM-L6-v2")
        with self.explaining():
            self.model = load_model(folder, settings).to(device)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self.has_text_side = hasattr(self.model, "get_text_features")
            self.steps = [] if self.has_text_side else _steps(folder, device)
            config = getattr(self.model.config, "text_config", self.model.config)
            stated = _read(folder / "sentence_bert_config.json")
            positions = getattr(config, "max_position_embeddings", MOST_TOKENS)
            self.longest = stated.get("max_seq_length") or min(self.tokenizer.model_max_length, positions)
            self.lower = stated.get("do_lower_case", False)
            prompts = _read(folder / "config_sentence_transformers.json")
            self.prompt = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), "")

    def __call__(self, texts: Sequence[str]) -> Array:
        """Embed each text. One too long for the model is read in pieces, which are averaged by their length."""
        with self.explaining(), exact_inference():
            pieces = [(owner, tokens) for owner, text in enumerate(texts) for tokens in self._pieces(text)]
            vectors = functional.normalize(self._embed([tokens for _, tokens in pieces]))
            owners = torch.tensor([owner for owner, _ in pieces])
            lengths = torch.tensor([len(tokens) for _, tokens in pieces])
            sums = vectors.new_zeros(len(texts), vectors.shape[1]).index_add(
                0, owners, vectors * lengths[:, None]
            )
            return functional.normalize(sums).numpy()

    def readout(self, names: tuple[str, ...]) -> Readout:
        """Return the readout whose logits are the model's scaled cosines between a stimulus and each name."""
        vectors = self([prompt.format(name.replace("_", " ")) for name in names for prompt in PROMPTS])
        means = vectors.reshape(len(names), len(PROMPTS), -1).mean(axis=1)
        scale = self.model.logit_scale.exp().item() if self.has_text_side else SENTENCE_SCALE
        weight = scale * means / np.linalg.norm(means, axis=1, keepdims=True)
        return Readout("embedding", names, weight, np.zeros(len(names), np.float32))

    def _pieces(self, text: str) -> list[list[int]]:
        """Return the tokens of a text, halved between words until each piece fits."""
        whole = self.prompt + text
        tokens = self.tokenizer(whole.lower() if self.lower else whole, verbose=False)["input_ids"]
        if len(tokens) <= self.longest or len(text) < 2:
            return [tokens[: self.longest]]
        middle = text.find(" ", len(text) // 2, -1)
        middle = middle if middle > 0 else len(text) // 2
        return self._pieces(text[:middle]) + self._pieces(text[middle:].lstrip())

    def _embed(self, pieces: list[list[int]]) -> Tensor:
        """Run pieces of one length together. They need no padding, so no text depends on another."""
        if self.model.config.model_type.startswith("siglip"):  # which was trained on padded text
            pieces = [[*p, *[self.tokenizer.pad_token_id] * (self.longest - len(p))] for p in pieces]
        by_length = defaultdict(list)
        for number, tokens in enumerate(pieces):
            by_length[len(tokens)].append(number)
        vectors: dict[int, Tensor] = {}
        for length, numbers in by_length.items():
            size = max(TOKENS_AT_ONCE // length, 1)
            for start in range(0, len(numbers), size):
                batch = numbers[start : start + size]
                ids = torch.tensor([pieces[number] for number in batch], device=self.model.device)
                vectors.update(zip(batch, self._run(ids).cpu(), strict=True))
        return torch.stack([vectors[number] for number in range(len(pieces))])

    def _run(self, tokens: Tensor) -> Tensor:
        if self.has_text_side:
            return self.model.get_text_features(input_ids=tokens).pooler_output
        values = self.model(input_ids=tokens).last_hidden_state
        for step in self.steps:
            values = step(values)
        return values


def _steps(folder: Path, device: str) -> list[Step]:
    """Return what a sentence model does to its tokens' states. Any other model's are averaged."""
    if not (folder / "modules.json").is_file():
        return [POOLING["mean"][1]]
    steps: list[Step] = []
    for module in _read(folder / "modules.json")[1:]:
        kind, place = module["type"].rpartition(".")[2], folder / module["path"]
        if kind == "Pooling":
            steps.append(_pooling(json.loads((place / "config.json").read_bytes())))
        elif kind == "Dense":
            steps.append(_dense(place).to(device))
        elif kind == "Normalize":
            steps.append(functional.normalize)
        else:
            raise ValueError(f"it has a module of the kind {kind}, which actdecode does not run")
    return steps


def _pooling(config: dict[str, Any]) -> Step:
    older = [mode for mode, (flag, _) in POOLING.items() if config.get(f"pooling_mode_{flag}")]
    named = config.get("pooling_mode") or older or "mean"
    modes = [named] if isinstance(named, str) else named
    return lambda states: torch.cat([POOLING[mode][1](states) for mode in modes], dim=1)


def _dense(folder: Path) -> nn.Module:
    config = json.loads((folder / "config.json").read_bytes())
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ACTIVATIONS or config.get("use_residual"):
        raise ValueError(f"its layer {folder.name} is of a kind that actdecode does not run")
    layer = nn.Sequential()
    layer.add_module(
        "linear", nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
    )
    layer.add_module("activation", ACTIVATIONS[activation]())
    path = next(folder.glob("*.safetensors"), folder / "pytorch_model.bin")
    fill(layer, read_state(path), path, folder.name)
    return layer


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}
