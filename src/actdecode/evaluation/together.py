"""Many folds in one task, so that a GPU trains their MLPs at once. Each fold is still cached by itself."""

from collections.abc import Mapping, Sequence
from functools import partial

from actdecode.data import Arrays
from actdecode.data.arrays import nest, unnest
from actdecode.evaluation.answers import Job, answer
from actdecode.evaluation.protocols import Fold
from actdecode.store.cache import Cache
from actdecode.store.runner import Runner, Task

MOST_AT_ONCE = 32

Keys = Mapping[Fold, str | None]


def answer_together(title: str, job: Job, keys: Keys, runner: Runner, memory: float) -> list[Arrays] | None:
    """Return every fold's answer; or None if all are cached, or there is no GPU. `memory` is one fold's."""
    answers = {fold: found for fold, key in keys.items() if key and (found := runner.cache.get(key))}
    pending = [fold for fold in keys if fold not in answers]
    if not (pending and runner.has_gpu):
        return None
    size = max(1, min(int(runner.memory / memory), MOST_AT_ONCE))
    groups = [pending[start : start + size] for start in range(0, len(pending), size)]
    tasks = [Task(None, partial(_answer_group, job, group, keys, runner.cache)) for group in groups]
    for group, arrays in zip(groups, runner.run(title, tasks, "serial", memory), strict=True):
        answers |= {fold: unnest(str(number), arrays) for number, fold in enumerate(group)}
    return [answers[fold] for fold in keys]


def _answer_group(job: Job, folds: Sequence[Fold], keys: Keys, cache: Cache) -> Arrays:
    sets = (job.responses[fold.train] for fold in folds)
    fits = job.decoder.fit_each(sets, job.features, seed=job.seed, device=job.device)
    arrays: Arrays = {}
    for number, (fold, fitted) in enumerate(zip(folds, fits, strict=True)):
        arrays |= nest(str(number), Task(keys[fold], partial(answer, job, fold, fitted))(cache))
    return arrays
