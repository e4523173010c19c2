"""Simulated studies with a planted truth, for the maps and the encoding models. The tests run small ones."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from actdecode import Features, HoldOut, Responses, Space, encode, importance_map, searchlight_test
from actdecode.decode.models.ridge import PENALTIES
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.inspection.encoding import INNER_FOLDS

PLANTED, SUPPRESSORS = slice(0, 40), slice(200, 240)


def cube(side: int) -> Space:
    return Space.from_mask(np.ones((side,) * 3), np.diag([3.0, 3, 3, 1]))


def with_suppressors(seed: int, subjects: int = 8, runs: int = 6, actions: int = 8) -> Responses:
    """Return 512 voxels, of which 40 respond. Each of those shares most of its noise with one that does not."""
    rng = np.random.default_rng(seed)
    subject, run, action = np.indices((subjects, runs, actions)).reshape(3, -1)
    values, shared = rng.normal(size=(len(action), 512)), 2 * rng.normal(size=(len(action), 40))
    values[:, np.r_[PLANTED, SUPPRESSORS]] *= 0.3
    values[:, PLANTED] += shared + rng.normal(size=(actions, 40))[action]
    values[:, SUPPRESSORS] += shared
    return Responses.of(values, cube(8), subject=subject, run=run, action=action)


def separation(values: np.ndarray) -> tuple[float, float]:
    """Return a map's AUC for the planted voxels: against all others; and the suppressors' mean over theirs."""
    planted = np.arange(len(values)) < PLANTED.stop
    return roc_auc_score(planted, values), values[SUPPRESSORS].mean() / values[PLANTED].mean()


def importance_separation(decoder, responses: Responses) -> tuple[float, float]:
    return separation(importance_map(decoder, responses).overall)


def null_study(protocol: str, seed: int, side: int = 4) -> Responses:
    """Return smooth noise with all that a protocol must see through, and nothing that it should find.

    Each run has an offset. Across subjects, each has patterns of their own; for new videos, each video has one.
    """
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(seed)

    def patterns(count: int) -> np.ndarray:
        return gaussian_filter(rng.normal(size=(count, *[side] * 3)), (0, 0.7, 0.7, 0.7)).reshape(count, -1)

    subject, run, video = np.indices((1, 4, 12) if protocol == "within-subject" else (4, 1, 12)).reshape(
        3, -1
    )
    values = patterns(len(video)) + patterns(4)[subject + run]
    if protocol == "new-subject":
        values += patterns(24)[6 * subject + video % 6]
    if protocol == "new-video":
        values += patterns(12)[video]
    labels = {"subject": subject, "run": run, "stimulus": video, "action": video % 6, "set": video // 6}
    return Responses.of(values, cube(side), **labels)


def false_alarm(protocol: str, seed: int, permutations: int = 19) -> bool:
    """Say whether any voxel of a null study passes the corrected test."""
    found = searchlight_test(null_study(protocol, seed), protocol, 3, permutations=permutations, seed=seed)
    return bool(found.p.min() <= 0.05)


LAYERS, VOXELS = ("early", "middle", "late"), 60
REGIONS = {name: np.arange(3 * VOXELS) // VOXELS == number for number, name in enumerate(LAYERS)}
OWN_VIDEOS = HoldOut("set", within="subject")


def with_layers(
    seed: int,
    signal: float = 0.5,
    subjects: int = 4,
    runs: int = 1,
    videos: int = 60,
    noise: float = 1,
    individual: bool = True,
) -> tuple[Responses, Features]:
    """Return responses in which each of `REGIONS` is driven by its own layer. Successive layers are much alike.

    Beside `noise`, the shared signal has the variance `signal`, and each subject's own half of that.
    """
    rng = np.random.default_rng(seed)
    layers = [rng.normal(size=(videos, 10))]
    for _ in LAYERS[1:]:
        layers.append(0.7 * layers[-1] + 0.51**0.5 * rng.normal(size=(videos, 10)))
    shared = np.hstack([layer @ rng.normal(size=(10, VOXELS)) for layer in layers]) * (signal / 10) ** 0.5
    own = rng.normal(size=(subjects, *shared.shape)) * (signal / 2) ** 0.5
    subject, run, video = np.indices((subjects, runs, videos)).reshape(3, -1)
    offsets = rng.normal(size=(subjects, runs, 3 * VOXELS))[subject, run]
    values = (
        shared[video] + individual * own[subject, video] + noise * (offsets + rng.normal(size=offsets.shape))
    )
    half = video // (videos // 2)
    labels = {"stimulus": video, "action": video % (videos // 2), "set": half, "run": 2 * run + half}
    features = Features(tuple(map(str, range(videos))), dict(zip(LAYERS, layers, strict=True)))
    return Responses.of(values, subject=subject, **labels), features


def layers_recovered(seed: int, signal: float = 0.5) -> float:
    """Return the share of the regions whose best layer is the planted one."""
    table = encode(*with_layers(seed, signal)).table(REGIONS).set_index("layer")
    return float(np.mean([table["r"][table["roi"] == name].idxmax() == name for name in LAYERS]))


def ceilings(seed: int, signal: float, own: bool) -> tuple[float, float]:
    """Return the estimated ceiling, and what a perfect model scores: for known subjects, or for new ones."""
    sizes = {"subjects": 2, "runs": 3} if own else {}
    responses, features = with_layers(seed, signal, **sizes)
    perfect, _ = with_layers(seed, signal, **sizes, noise=0, individual=own)
    scores = []
    for subject in responses.subjects:
        measured, predicted = responses.subject(subject), perfect.subject(subject)
        spread, sides = Scaler.fit(measured.values).spread, []
        for side in (measured, predicted):
            means = (
                pd.DataFrame(side.values / spread).groupby([side.label("set"), side.label("stimulus")]).mean()
            )
            sides.append((means - means.groupby(level=0).transform("mean")).to_numpy().ravel())
        scores.append(np.corrcoef(sides)[0, 1])
    found = encode(responses, features, OWN_VIDEOS if own else "new-video")
    return found.table()["ceiling"][0], float(np.mean(scores))


def himalaya_correlations(responses: Responses, features: Features, folds) -> np.ndarray:
    """Return what `Encoded.correlations` is, with himalaya's kernel ridge. Each video is seen once by a subject."""
    from himalaya.kernel_ridge import KernelRidgeCV
    from sklearn.model_selection import PredefinedSplit

    def scaled(part: Responses) -> pd.DataFrame:
        rows = [Scaler.fit(own.values)(own.values) for own in map(part.subject, part.subjects)]
        return pd.DataFrame(np.vstack(rows), part.label("stimulus"))

    everyone, sums = scaled(responses), np.zeros((3, len(features.layers), len(responses.space)))
    for fold in folds:
        targets, measured = (
            scaled(responses[fold.train]).groupby(level=0, sort=False).mean(),
            everyone.iloc[fold.test],
        )
        train, test = features.take(targets.index), features.take(measured.index)
        inner = PredefinedSplit(np.arange(len(targets)) * INNER_FOLDS // len(targets))
        measured = (measured - measured.mean()).to_numpy()
        for number, name in enumerate(features.layers):
            inputs, mean = train.layer(name), train.layer(name).mean(axis=0)
            alphas = PENALTIES * inputs.var(axis=0).sum()
            model = KernelRidgeCV(alphas, cv=inner, fit_intercept=True, warn=False)
            predicted = model.fit(inputs - mean, targets.to_numpy()).predict(test.layer(name) - mean)
            predicted -= predicted.mean(axis=0)
            sums[:, number] += [(predicted * measured).sum(0), (predicted**2).sum(0), (measured**2).sum(0)]
    return sums[0] / np.sqrt(sums[1] * sums[2])
