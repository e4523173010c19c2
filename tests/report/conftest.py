"""Made-up results of any shape. Nothing is fitted, so the tests spend their time on the report."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

from actdecode.data import Predictions, Space
from actdecode.data.findings import Significance, Tags
from actdecode.evaluation.confounds import BY_TIME
from actdecode.evaluation.meanings import in_words
from actdecode.evaluation.novelty import Novelty
from actdecode.evaluation.permutation import PermutationTest
from actdecode.study.results import Map, Record, Results
from actdecode.study.settings import About, Entry, Evaluation

AWKWARD = [
    "<script>",
    "=1+1",
    r"$\frac{a$ for $5",
    "</script><img src=x onerror=alert(1)>",
    "_jumping & {{ 1 + 1 }}",
    "WAVING WILDLY WITH BOTH ARMS WHILE WALKING BACKWARDS DOWN A VERY LONG CORRIDOR, TAKE 2",
]


REASONS = {"confounded": {"confound": BY_TIME}, "not tested": {"obstacle": "Too few labels. Add runs."}}


def predict(name, actions, subjects, rng, skill=2.0, named=True, permuted=False, shape=()):
    """Return answers to one video of each action, with the truth's score raised by `skill`.

    `shape` may hold verdicts to force, "unbalanced", "disjoint" videos, "several" actions in a label, an "own"
    metric and a "category" as the label.
    """
    decoder, protocol, roi = name
    shown = [*range(len(actions)), *[0] * (3 * ("unbalanced" in shape))]
    subject, truth = np.repeat(range(len(subjects)), len(shown)), np.tile(shown, len(subjects))
    scores = rng.normal(size=(len(truth), len(actions))) + skill * np.eye(len(actions))[truth]
    right = (scores.argmax(axis=1) == truth).astype(float)
    labels = [f"{actions[0]};{actions[n]}" if n == 1 and "several" in shape else actions[n] for n in truth]
    owners = np.array(subjects)[subject]
    samples = pd.DataFrame(
        {
            "subject": owners,
            "stimulus": np.char.add(np.array(actions)[truth], owners if "disjoint" in shape else " 1"),
            "action": labels,
            "run": "",
            "fold": owners,
            "pairwise": 0.8,
            "identify": right,
            "videos": len(actions),
            "top1_strict": right * (truth % 2) if named else np.nan,
            "top5_strict": right if named else np.nan,
            "block": np.arange(len(truth)),
        }
    )
    own = {"near": "Near miss"} if "own" in shape else {}
    if own:
        samples = samples.assign(near=(1 + right) / 2 if named else np.nan, chance_near=0.625)
    logs = log_softmax(scores, axis=1).astype(np.float32) + (0 if named else np.nan)
    voxels = 0 if decoder == "ceiling" else 60 if roi == "all" else 20
    controls = {"ceiling": "ceiling", "random": "random-features", "matched": "size-matched"}
    control = controls.get(decoder.rpartition("-")[2]) or controls.get(roi.rpartition("-")[2], "")
    label = "category" if "category" in shape else "action"
    tags = Tags(protocol, decoder.removesuffix("-random"), roi.removesuffix("-matched"), control, label)
    across, unseen = protocol != "within-subject", protocol in ("new-video", "new-action")
    new = Novelty(across, across, protocol == "new-action", float(not unseen), 0, protocol == "calibrated")
    meaning, p = in_words(new, "each subject was left out"), 0.0061 if skill > 0 else 0.4
    test = Significance(p, p, method="The test labels were shuffled.")
    if permuted:
        null = rng.binomial(len(samples), 1 / len(actions), 99) / len(samples)
        test = Significance(PermutationTest(right.mean(), null).p, p, null, "The decoder was refitted.")
    for verdict, reason in REASONS.items():
        if verdict in shape or (protocol, verdict) in shape:
            test = Significance(**reason)
    return Predictions(
        samples, tuple(actions), logs, "subject", {"voxels": voxels}, tags, meaning, test, own_metrics=own
    )


def make_results(
    actions=8,
    subjects=4,
    names=(("default", "new-subject", "all"),),
    *,
    awkward=False,
    extras=False,
    permuted=False,
    skill=2.0,
    named=True,
    backbone="",
    shape=(),
    **settings,
):
    """Return results. `extras` adds a space, maps and thumbnails; `settings` replace tables of the study."""
    rng = np.random.default_rng(0)
    actions = sorted([*AWKWARD * awkward, *(f"doing thing number {n}" for n in range(actions))][:actions])
    subjects = [*AWKWARD[:2] * awkward, *(f"sub-{n:03}" for n in range(subjects))][:subjects]
    predictions = [predict(name, actions, subjects, rng, skill, named, permuted, shape) for name in names]
    decoders = [d for d, _, _ in names if d != "ceiling" and not d.endswith("-random")]
    recipes = dict.fromkeys(decoders, Entry()) | settings.pop("decoders", {})
    tables = {"about": About(), "evaluation": Evaluation(searchlight=6), "responses": {"table": "r.csv"}}

    def plain(tables):
        return {
            key: value if isinstance(value, dict) else value.model_dump(mode="json", exclude_none=True)
            for key, value in tables.items()
        }

    record = Record(
        settings=plain(tables | {"comparisons": {}, "decoders": plain(recipes)} | settings),
        backbones=dict.fromkeys(decoders, backbone) if backbone else {},
        naming={name: "head" for name, recipe in recipes.items() if recipe.regresses},
        regions={roi: "Brodmann 17" for _, _, roi in names if roi != "all" and not roi.endswith("-matched")},
        data={"subjects": len(subjects), "samples": len(subjects) * len(actions), "calibration_stimuli": 0}
        | dict.fromkeys(("stimuli", "actions"), len(actions)),
        notes=[f"Some stimuli have no response from {subjects[0]!r}."] * awkward,
        versions={"actdecode": "0.1.0"},
        digests={"responses": "0123456789abcdef" * 2},
    )
    checks = pd.DataFrame(
        {"subject": subjects, "samples": len(actions), "stimuli": len(actions), "missing": 0, "voxels": 60}
    ).assign(constant=0, typicality=rng.random(len(subjects)) if extras else np.nan)
    checks["outlying"] = (checks.index == 0) & extras
    if not extras:
        return Results(predictions, record, checks, pd.DataFrame(), {}, None, {})
    cutoffs = np.arange(20) / 20
    curve = pd.DataFrame({"kind": "cross-set", "cutoff": cutoffs, "voxels": 60 - 3 * np.arange(20)})
    maps = {
        "reliability": Map(("reliability",), rng.random((1, 60))),
        "searchlight": Map(("new-subject",), rng.random((1, 60))),
        "patterns": Map(tuple(actions), rng.normal(size=(len(actions), 60))),
    }
    return Results(
        predictions,
        record,
        checks,
        curve.assign(reliability=np.sqrt(cutoffs), chosen=cutoffs == 0.3),
        maps,
        Space.from_mask(np.ones((3, 4, 5)), np.diag([3, 3, 3, 1])),
        {f"{action} 1": rng.integers(256, size=(9, 16, 3), dtype=np.uint8) for action in actions[1:]},
    )


@pytest.fixture(scope="session")
def made_up():
    """`make_results`."""
    return make_results


@pytest.fixture(scope="session")
def awkward_names():
    """Names that a page, a spreadsheet, a template or matplotlib might take for code."""
    return AWKWARD
