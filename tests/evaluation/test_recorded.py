"""Each model's predictions under each protocol, on one simulated study, as they were recorded.

Cached folds are reused while `VERSION` stands. So when a change is meant to alter predictions, raise it, and record
them again with ``python tests/evaluation/test_recorded.py``, which refuses to do so under the same version.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from actdecode import MLP, Decoder, Folds, Reliable, Ridge, Runner, Simulation, evaluate
from actdecode.evaluation.loop import VERSION

FILE = Path(__file__).with_name("recorded.npz")
PAPER = {"target": "features", "scaling": "none", "components": 20, "head": 16}
DECODERS = {
    "default": Decoder(),
    "selected": Decoder(select=Reliable(0.3), scaling="strict"),
    "shared": Decoder(align="shared"),
    "ridge": Decoder(model="ridge"),
    "paper ridge": Decoder(model=Ridge(alpha=0.2), **PAPER),
    "knn": Decoder(model="knn", **PAPER),
    "mlp": Decoder(model=MLP(multitask=True, epochs=3, hidden=(16, 16), rate=1e-3), mixup=True, **PAPER),
}
CASES = [
    f"{name}, {protocol}"
    for name, decoder in DECODERS.items()
    for protocol in ("new-subject", "new-video", "new-action", "calibrated", "within-subject")
    if (protocol == "calibrated" or name != "shared")
    and (protocol != "new-action" or decoder.uses_features)
    and (protocol != "within-subject" or name != "mlp")
]


@cache
def study(subjects):
    return Simulation(subjects=subjects, actions=8, runs=3, shape=(4, 4, 4)).simulate()


def predict(case):
    name, protocol = case.split(", ")
    responses, features = study(1 if protocol == "within-subject" else 4)
    folds, runner = Folds(subjects=2, actions=2), Runner(workers=1)
    found = evaluate(
        DECODERS[name], responses, features, protocol, permutations=0, folds=folds, runner=runner
    )
    order = found.samples.sort_values(["subject", "stimulus", "run"]).index
    return np.exp(found.log_probabilities[order])


def unchanged(found, recorded):
    return found.shape == recorded.shape and np.allclose(found, recorded, atol=2e-3, equal_nan=True)


@pytest.mark.parametrize("case", CASES)
def test_predictions_change_only_with_the_cache_s_version(case):
    with np.load(FILE) as recorded:
        assert recorded["version"] == VERSION, "Record the predictions again."
        assert unchanged(predict(case), recorded[case])


if __name__ == "__main__":
    now = {case: predict(case).astype(np.float16) for case in CASES}
    before = dict(np.load(FILE)) if FILE.exists() else {"version": None}
    changed = [case for case in CASES if case in before and not unchanged(now[case], before[case])]
    if changed and before["version"] == VERSION:
        raise SystemExit(f"Raise VERSION in evaluation/loop.py first. These have changed: {changed}")
    np.savez_compressed(FILE, version=VERSION, **now)
    print("Changed:", changed)
