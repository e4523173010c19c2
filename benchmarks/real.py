"""The real example, as the benchmarks use it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from actdecode import Responses, load_study
from actdecode.datasets.tarhan_konkle import write_example
from actdecode.study.plan import Plan


@contextmanager
def example() -> Iterator[tuple[Path, Plan]]:
    """Yield a folder that holds the example, and its plan."""
    with tempfile.TemporaryDirectory() as name:
        write_example(Path(name))
        yield Path(name), Plan.of(load_study(name))


def zscored(responses: Responses) -> np.ndarray:
    """Return the values with each subject's voxels z-scored, as users of the peers do."""
    values, subjects = responses.values.copy(), responses.label("subject")
    for subject in responses.subjects:
        own = values[subjects == subject]
        values[subjects == subject] = (own - own.mean(axis=0)) / (own.std(axis=0) + 1e-6)
    return values


def himalaya_top1(responses: Responses, folds) -> float:
    """Return the accuracy of himalaya's kernel ridge to one-hot labels, tuned by leaving out subjects."""
    from himalaya.kernel_ridge import KernelRidgeCV
    from sklearn.model_selection import PredefinedSplit

    scored, hits = responses.label("role") == "", []
    for fold in folds:
        train, test = responses[fold.train[scored[fold.train]]], responses[fold.test]
        actions, codes = np.unique(train.label("action"), return_inverse=True)
        inner = PredefinedSplit(np.unique(train.label("subject"), return_inverse=True)[1])
        alphas = np.logspace(-2, 2, 7) * responses.values.shape[1]
        model = KernelRidgeCV(alphas, cv=inner, solver_params={"local_alpha": False}, warn=False)
        model.fit(zscored(train), np.eye(len(actions), dtype=np.float32)[codes])
        hits.append(np.mean(actions[model.predict(zscored(test)).argmax(axis=1)] == test.label("action")))
    return float(np.mean(hits))
