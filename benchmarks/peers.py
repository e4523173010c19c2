"""The simple classifiers that the default decoder must match, as their users would run them."""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.svm import SVC

from actdecode import Responses

Peer = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Takes (samples, voxels) training rows, their codes and their blocks, and test rows. Returns the tests' codes."""


def zscored(responses: Responses, by_run: bool = False) -> np.ndarray:
    """Return the values with each subject's voxels z-scored, or each run's."""
    values, groups = responses.values.copy(), responses.scans if by_run else responses.label("subject")
    for group in np.unique(groups):
        own = values[groups == group]
        values[groups == group] = (own - own.mean(axis=0)) / (own.std(axis=0) + 1e-6)
    return values


def in_span(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rotate both into the span of the training rows. That changes no linear classifier's answers, only its time."""
    power, axes = np.linalg.eigh(train @ train.T)
    keep = power > 1e-6 * power[-1]
    return axes[:, keep] * np.sqrt(power[keep]), test @ train.T @ (axes[:, keep] / np.sqrt(power[keep]))


def means(train: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.array([train[codes == code].mean(axis=0) for code in range(codes.max() + 1)])


def centroid(train, codes, blocks, test):
    return np.corrcoef(test, means(train, codes))[: len(test), len(test) :].argmax(axis=1)


def lda(train, codes, blocks, test):
    """Ledoit-Wolf shrinkage of the pooled covariance, solved over samples: scikit-learn's solves over voxels."""
    centres = means(train, codes).astype(float)
    residuals, (samples, voxels) = train - centres[codes], train.shape
    gram = residuals @ residuals.T
    weights = centres
    if level := np.trace(gram) / (samples * voxels):
        square = np.square(gram).sum() / samples**2
        error = (np.square(np.diag(gram)).sum() / samples - square) / samples
        shrinkage = np.clip(error / (square - voxels * level**2), 1e-6, 1 - 1e-6)
        ridge = samples * level * shrinkage / (1 - shrinkage)
        taken = np.linalg.solve(gram + ridge * np.eye(samples), residuals @ centres.T)
        weights = (centres - taken.T @ residuals) / (level * shrinkage)
    return (test @ weights.T - (weights * centres).sum(axis=1) / 2 + np.log(np.bincount(codes))).argmax(
        axis=1
    )


def svc(train, codes, blocks, test):
    return SVC(kernel="precomputed", C=1).fit(train @ train.T, codes).predict(test @ train.T)


def logistic(train, codes, blocks, test):
    train, test = in_span(train, test)
    return LogisticRegression(max_iter=1000).fit(train, codes).predict(test)


def ridge(train, codes, blocks, test):
    return RidgeClassifierCV(np.logspace(0, 6, 7)).fit(train, codes).predict(test)


def himalaya(train, codes, blocks, test):
    """Kernel ridge to one-hot labels, tuned by leaving out each block."""
    from himalaya.kernel_ridge import KernelRidgeCV
    from sklearn.model_selection import PredefinedSplit

    inner = PredefinedSplit(blocks) if blocks.any() else 5
    alphas = np.logspace(-2, 2, 7) * train.shape[1]
    model = KernelRidgeCV(alphas, cv=inner, solver_params={"local_alpha": False}, warn=False)
    return model.fit(train, np.eye(codes.max() + 1, dtype=np.float32)[codes]).predict(test).argmax(axis=1)


PEERS: dict[str, Peer] = {
    "Centroid": centroid,
    "LDA": lda,
    "SVC": svc,
    "Logistic": logistic,
    "himalaya": himalaya,
}


def top1(peer: Peer, responses: Responses, folds, align: bool = False) -> float:
    """Return a peer's mean accuracy over subjects.

    A person's calibration responses join the training set. Or, with `align`, fmralign maps the person onto the group.
    """
    hits: dict[str, list[bool]] = {}
    for fold in folds:
        train, test = responses[fold.train], responses[fold.test]
        by_run = train.subjects == test.subjects
        rows, tests = zscored(train, by_run), zscored(test, by_run)
        if len(fold.calibration) and align:
            tests = procrustes(responses[fold.calibration], train, rows).transform(tests)
        elif len(fold.calibration):
            rows = np.vstack([rows, zscored(responses[fold.calibration])])
            train = responses[np.r_[fold.train, fold.calibration]]
        scored = train.label("role") == ""
        actions, codes = np.unique(train.label("action")[scored], return_inverse=True)
        blocks = np.unique((train.scans if by_run else train.label("subject"))[scored], return_inverse=True)[
            1
        ]
        named = actions[peer(rows[scored], codes, blocks, tests)]
        hits.setdefault(test.subjects[0], []).extend(named == test.label("action"))
    return float(np.mean([np.mean(own) for own in hits.values()]))


def procrustes(own: Responses, train: Responses, rows: np.ndarray):
    """Return fmralign's Procrustes alignment, in 100 parcels, of a person to the scaled training rows' means."""
    from fmralign import PairwiseAlignment
    from sklearn.cluster import KMeans

    parcels = KMeans(100, random_state=0, n_init=1).fit_predict(own.space.coordinates) + 1
    template = np.array(
        [rows[train.label("stimulus") == name].mean(axis=0) for name in own.label("stimulus")]
    )
    return PairwiseAlignment("procrustes", parcels).fit(zscored(own), template)
