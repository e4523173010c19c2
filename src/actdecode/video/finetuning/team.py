"""The processes that train together: those that torchrun started, or this one alone."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from actdecode.store.devices import pick_device
from actdecode.store.progress import console, progress
from actdecode.store.runner import Runner
from actdecode.video.threads import Item, Result, ahead

PATIENCE = timedelta(hours=2)
"""How long a process waits for the others, which may be decoding thousands of clips."""


@dataclass(frozen=True)
class Team:
    """This process's place among `size`, and its device and CPUs. The first one speaks and writes for all."""

    rank: int
    size: int
    device: torch.device
    cpus: int

    @property
    def leads(self) -> bool:
        """Whether this is the first process."""
        return self.rank == 0

    def say(self, text: object) -> None:
        """Print once for the whole team."""
        if self.leads:
            console.print(str(text))

    @contextmanager
    def progress(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        """Show the first process's progress."""
        with progress(title, total * self.leads) as advance:
            yield advance if self.leads else lambda: None

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """Return the items that fall to this process."""
        return items[self.rank :: self.size]

    def add_up(self, *tensors: Tensor) -> None:
        """Replace each tensor by its sum over the team."""
        if self.size > 1:
            for pending in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
                pending.wait()

    def gather(self, value: Item) -> list[Item]:
        """Return every process's value, once all have given theirs."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def map(self, title: str, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Divide some work, and give every process all of the results."""
        mine = []
        with self.progress(title, len(self.share(items))) as advance:
            for result in ahead(work, self.share(items), self.cpus):
                mine.append(result)
                advance()
        results: list[Any] = [None] * len(items)
        for rank, theirs in enumerate(self.gather(mine)):
            results[rank :: self.size] = theirs
        return results


@contextmanager
def join(runner: Runner) -> Iterator[Team]:
    """Join the other processes, if torchrun started any. Each takes one GPU, or a share of the CPUs."""
    device = torch.device(pick_device(runner.device))
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield Team(0, 1, device, runner.cpus)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        share = max(runner.cpus // int(os.environ["LOCAL_WORLD_SIZE"]), 1)
        yield Team(distributed.get_rank(), distributed.get_world_size(), device, share)
    finally:
        distributed.destroy_process_group()
