"""On simulated studies: whether the maps and the encoding models find what was planted, and nothing else."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import planted
from harness import Cost, Row, measure
from sklearn.svm import LinearSVC

from actdecode import Decoder
from actdecode.inspection.maps import scaled

DECODERS = {
    "default": Decoder(),
    "ridge on 60 components": Decoder(model="ridge", components=60),
    "LinearSVC": Decoder.of(LinearSVC(C=0.01)),
}


def repeat(work: Callable[[int], object], studies: int) -> tuple[Cost, np.ndarray]:
    """Return the cost of some seeded studies, and their (studies, ...) outcomes."""
    outcomes = []
    return measure(lambda: outcomes.extend(map(work, range(studies)))), np.array(outcomes, float)


def separations(decoder: Decoder, seed: int) -> tuple[float, ...]:
    responses = planted.with_suppressors(seed)
    weights = decoder.fit(responses).coef_
    weights = weights - weights.mean(axis=0)
    values = scaled(responses).rows(np.arange(len(responses)))
    plain = weights @ np.cov(values.T)
    others = (planted.separation(np.linalg.norm(maps, axis=0))[1] for maps in (plain, weights))
    return *planted.importance_separation(decoder, responses), *others


def rows(quick: bool) -> Iterator[Row]:
    few, some, many = (1, 5, 20) if quick else (5, 50, 500)
    for name, decoder in DECODERS.items():
        cost, found = repeat(partial(separations, decoder), few)
        note = (
            "AUC {:.3f}. Suppressors reach {:.0%} of the planted voxels; in Cov(X) W {:.0%}, and in W {:.0%}"
        )
        yield Row(f"Importance, {name}, {few} studies", cost, note=note.format(*found.mean(axis=0)))
    for protocol in ("new-subject", "new-video", "within-subject"):
        cost, alarms = repeat(partial(planted.false_alarm, protocol), many)
        yield Row(
            f"Searchlight, {protocol}, {many} null studies",
            cost,
            note=f"Any voxel passes in {alarms.mean():.1%}",
        )
    for signal in (0.02, 0.1, 0.5):
        cost, found = repeat(partial(planted.layers_recovered, signal=signal), some)
        note = f"The planted layer is the best in {found.mean():.1%} of regions"
        yield Row(f"Encoding, signal {signal}, {some} studies", cost, note=note)
        for own, who in ((False, "new subjects"), (True, "known subjects")):
            cost, found = repeat(partial(planted.ceilings, signal=signal, own=own), some)
            (mean, truth), error = found.mean(axis=0), np.diff(found).std() / some**0.5
            note = f"{mean:.4f}, where a perfect model scores {truth:.4f} (standard error of the gap {error:.4f})"
            yield Row(f"Ceiling, {who}, signal {signal}, {some} studies", cost, note=note)
