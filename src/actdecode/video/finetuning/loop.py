"""The epochs. Random choices come from the epoch and the clip, so a resumed run repeats an unbroken one."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from pydantic import BaseModel
from torch import Tensor

from actdecode.data import InputError
from actdecode.store.atomic import replacing
from actdecode.store.digest import seeded
from actdecode.video.finetuning.feeding import Feed
from actdecode.video.finetuning.learner import Learner, Sample
from actdecode.video.finetuning.recipe import Epoch, best_epoch
from actdecode.video.finetuning.screening import Parts, Seen
from actdecode.video.threads import ahead
from actdecode.video.tuned import read_metadata

SAVE_EVERY = 120.0
"""Seconds of work that an interruption may cost."""


class Position(BaseModel):
    """How far a run has come: its finished epochs, and the steps and summed loss of the next."""

    history: list[Epoch] = []
    step: int = 0
    loss: float = 0.0
    scaler: dict[str, Any] = {}


@dataclass
class Loop:
    """Trains a learner, keeping its state in the file `partial`, which `run` identifies."""

    learner: Learner
    parts: Parts
    feed: Feed
    partial: Path
    run: str
    position: Position = field(default_factory=Position)
    best: dict[str, Tensor] = field(default_factory=dict)

    def train(self) -> tuple[dict[str, Tensor], list[Epoch]]:
        """Return the best epoch's weights, and every epoch's scores."""
        if self.partial.exists():
            self._restore()
        self.learner.team.gather(None)  # all have read the file before the first process may remove it
        history = self.position.history
        for number in range(len(history), self.learner.recipe.epochs + 1):
            history.append(self._validate(number, self._train_epoch(number) if number else None))
            self.learner.team.say(history[-1])
            if number and best_epoch(history).number == number:
                self.best = self.learner.weights()
            self.position.step, self.position.loss = 0, 0.0
            self._save()
        return self.best, history

    def _train_epoch(self, number: int) -> float:
        recipe, clips = self.learner.recipe, self.parts.training
        order = seeded("order", recipe.seed, number).permutation(len(clips))
        left = [clips[n] for n in order[self.position.step * recipe.batch :]]
        saved = time.monotonic()
        for samples, size in self._batches(f"Epoch {number}", left, number):
            self.position.loss += self.learner.step(samples, size)
            self.position.step += 1
            self._require_finite(self.position.loss, number)
            if time.monotonic() - saved > SAVE_EVERY:
                self._save()
                saved = time.monotonic()
        return self.position.loss / len(clips)

    def _validate(self, number: int, training_loss: float | None) -> Epoch:
        batches = self._batches("Validating", self.parts.validation, None)
        total = torch.stack([self.learner.score(samples) for samples, _ in batches]).sum(0)
        self.learner.team.add_up(total)
        loss, accuracy = (value / len(self.parts.validation) for value in total.tolist())
        self._require_finite(loss, number)
        return Epoch(number=number, training_loss=training_loss, loss=loss, accuracy=accuracy)

    def _batches(
        self, title: str, clips: Sequence[tuple[Seen, int]], epoch: int | None
    ) -> Iterator[tuple[list[Sample], int]]:
        """Yield this process's share of each batch, and the batch's size. No epoch means no randomness."""
        recipe, team = self.learner.recipe, self.learner.team

        def load(example: tuple[Seen, int]) -> Sample:
            seen, label = example
            rng = None if epoch is None else seeded("clip", recipe.seed, epoch, seen.content, seen.clip.span)
            keep = np.ones(recipe.units, np.float32)
            if rng:
                keep *= (rng.random(recipe.units) >= recipe.dropout) / (1 - recipe.dropout)
            return Sample(self.feed(seen, rng), label, keep)

        batches = [clips[start : start + recipe.batch] for start in range(0, len(clips), recipe.batch)]
        samples = ahead(load, (example for batch in batches for example in team.share(batch)), team.cpus)
        with team.progress(title, len(batches)) as advance:
            for batch in batches:
                yield list(islice(samples, len(team.share(batch)))), len(batch)
                advance()

    def _require_finite(self, loss: float, number: int) -> None:
        """Stop a run that has diverged, and leave nothing to resume, since it would only do so again."""
        if not math.isfinite(loss):
            if self.learner.team.leads:
                self.partial.unlink(missing_ok=True)
            rate = self.learner.recipe.rate
            raise InputError(f"Training diverged in epoch {number}. Lower the rate from {rate:g}.")

    def _save(self) -> None:
        if self.learner.team.leads:
            self.position.scaler = self.learner.scaler.state_dict()
            tensors = self.learner.state() | {f"best/{name}": x for name, x in self.best.items()}
            write_tensors(
                self.partial, tensors, {"run": self.run, "position": self.position.model_dump_json()}
            )

    def _restore(self) -> None:
        self.position = Position.model_validate_json((read_metadata(self.partial) or {})["position"])
        # Read rather than mapped, since the file is about to be replaced.
        stored = safetensors.torch.load(self.partial.read_bytes())
        for name, tensor in self.learner.state().items():
            tensor.copy_(stored[name])
        self.best = {name.removeprefix("best/"): x for name, x in stored.items() if name.startswith("best/")}
        if self.position.scaler:
            self.learner.scaler.load_state_dict(self.position.scaler)
        self.learner.team.say(f"Resuming in epoch {len(self.position.history)}, from {self.partial}")


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    """Write a safetensors file whole."""
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save({n: x.contiguous() for n, x in tensors.items()}, metadata))
