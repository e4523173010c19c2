"""Tasks that answer more than their own folds: from one fit, or from many on a GPU. Each is cached by itself."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from actdecode.evaluation.answers import Job, Outcome, answer_siblings
from actdecode.evaluation.design import Siblings
from actdecode.store.cache import Cache
from actdecode.store.runner import Runner, Task

MOST_AT_ONCE = 32

Keys = Mapping[Siblings, str | None]


def answer_ahead(job: Job, ahead: Keys, cache: Cache, folds: Siblings) -> list[Outcome]:
    """Return `answer_siblings`. Also cache the answers for those `ahead` that have the same training samples."""
    fitted = job.fit(folds[0])
    for others, key in ahead.items():
        if np.array_equal(others[0].train, folds[0].train):
            with suppress(Exception):  # it is raised again when their own experiment runs
                Task(key, partial(answer_siblings, job, others, fitted))(cache)
    return answer_siblings(job, folds, fitted)


def answer_together(
    title: str, job: Job, keys: Keys, runner: Runner, memory: float
) -> list[list[Outcome]] | None:
    """Return `answer_siblings` for each; or None if all are cached, or there is no GPU. `memory` is one fit's."""
    answers = {folds: found for folds, key in keys.items() if key and (found := runner.cache.get(key))}
    pending = [folds for folds in keys if folds not in answers]
    if not (pending and runner.has_gpu):
        return None
    size = max(1, min(int(runner.memory / memory), MOST_AT_ONCE))
    batches = [pending[start : start + size] for start in range(0, len(pending), size)]
    tasks = [Task(None, partial(_answer_batch, job, batch, keys, runner.cache)) for batch in batches]
    for batch, outcomes in zip(batches, runner.run(title, tasks, "serial", memory), strict=True):
        answers.update(zip(batch, outcomes, strict=True))
    return [answers[folds] for folds in keys]


def _answer_batch(job: Job, batch: Sequence[Siblings], keys: Keys, cache: Cache) -> list[list[Outcome]]:
    sets = (job.responses.view(folds[0].train) for folds in batch)
    fits = job.decoder.fit_each(sets, job.features, seed=job.seed, device=job.device)
    return [
        Task(keys[folds], partial(answer_siblings, job, folds, fitted))(cache)
        for folds, fitted in zip(batch, fits, strict=True)
    ]
