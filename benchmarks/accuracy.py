"""Accuracy on the real subjects, as Markdown: ``python benchmarks/accuracy.py [protocols] [peers] [backbones]``."""

import sys
from dataclasses import replace

import numpy as np
from real import example, himalaya_top1, zscored
from video import test_weights

from actdecode import Backbone, Decoder, Features, Responses, evaluate, interval
from actdecode.evaluation.design import Design
from actdecode.evaluation.statistics import calibration_error
from actdecode.study.features import load_features

ACROSS = ("new-subject", "new-video", "calibrated")


def show(name: str, found) -> None:
    mean, top1 = found.scores().mean(numeric_only=True), interval(found)
    cells = [f"{top1.mean:.1%} ({top1.low:.1%} to {top1.high:.1%})"]
    cells += [f"{mean[measure]:.1%}" for measure in ("top1_strict", "top5", "pairwise", "identify")]
    print(f"| {name} | {found.protocol} | {' | '.join(cells)} | {calibration_error(found):.1%} |", flush=True)


def protocols(plan, responses) -> None:
    features = load_features(plan.analyses[0].backbone, plan.stimuli, plan.runner)
    bare = Responses.of(responses.values, **responses.samples.to_dict("series"))
    for protocol in (*ACROSS, "new-action"):
        show("default", evaluate(Decoder(), responses, features, protocol, runner=plan.runner))
    for protocol in ACROSS:
        show("default, bare arrays", evaluate(Decoder(), bare, None, protocol, runner=plan.runner))
    show(
        "default, no common space",
        evaluate(Decoder(align="shared"), bare, None, "calibrated", runner=plan.runner),
    )


def peers(plan, responses) -> None:
    from fmralign import PairwiseAlignment
    from sklearn.cluster import KMeans
    from sklearn.linear_model import RidgeClassifierCV

    for protocol in ACROSS:
        show(
            "our tuned ridge", evaluate(Decoder(model="ridge"), responses, None, protocol, runner=plan.runner)
        )
    for protocol in ACROSS[:2]:
        print(
            f"| himalaya | {protocol} | {himalaya_top1(responses, Design.of(responses, protocol).folds):.1%} |",
            flush=True,
        )

    parcels, hits = KMeans(100, random_state=0, n_init=1).fit_predict(responses.space.coordinates) + 1, []
    for fold in Design.of(responses, "calibrated").folds:
        train, test, own = (responses[rows] for rows in (fold.train, fold.test, fold.calibration))
        scaled, scored = zscored(train), train.label("role") == ""
        template = np.array(
            [scaled[train.label("stimulus") == name].mean(axis=0) for name in own.label("stimulus")]
        )
        aligned = (
            PairwiseAlignment("procrustes", parcels).fit(zscored(own), template).transform(zscored(test))
        )
        classifier = RidgeClassifierCV(np.logspace(2, 6, 7)).fit(
            scaled[scored], train.label("action")[scored]
        )
        hits.append(np.mean(classifier.predict(aligned) == test.label("action")))
    print(f"| fmralign, then a ridge classifier | calibrated | {np.mean(hits):.1%} |", flush=True)


def backbones(plan, responses) -> None:
    networks = {
        "X3D-M": Backbone(weights=test_weights(), frames=4),
        "DINOv2": Backbone(backbone="facebook/dinov2-small"),
    }
    found = {name: load_features(network, plan.stimuli, plan.runner) for name, network in networks.items()}
    found["X-CLIP"] = load_features(plan.analyses[0].backbone, plan.stimuli, plan.runner)
    for name, features in found.items():
        for protocol in ("new-subject", "new-video", "new-action"):
            show(name, evaluate(Decoder(), responses, features, protocol, runner=plan.runner))
    layers = {
        f"{name} {layer}": rows for name, features in found.items() for layer, rows in features.layers.items()
    }
    together = Features(
        found["X-CLIP"].stimuli, layers, replace(found["X-CLIP"].readout, layer="X-CLIP embedding")
    )
    show("All three", evaluate(Decoder(), responses, together, "new-action", runner=plan.runner))


if __name__ == "__main__":
    print(
        "| Decoder | Protocol | Top-1 | Strict | Top-5 | Pairwise | Identify | Calibration error |\n"
        + "|---" * 8
        + "|"
    )
    with example() as (_, plan):
        parts = {part.__name__: part for part in (protocols, peers, backbones)}
        for name in sys.argv[1:] or parts:
            parts[name](plan, plan.read())
