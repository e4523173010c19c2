"""Accuracy, as Markdown: ``python benchmarks/accuracy.py [default] [peers] [backbones] [simulated]``."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import pandas as pd
import real_sets
from peers import PEERS, ridge, top1
from real import example
from regimes import Regime

from actdecode import Backbone, Decoder, HoldOut, Responses, Runner, evaluate, interval
from actdecode.evaluation.design import Design
from actdecode.evaluation.statistics import calibration_error
from actdecode.store.runner import Task
from actdecode.study.features import load_features
from actdecode.video import join_features

TEXT_BACKBONES = ("microsoft/xclip-base-patch32", "google/siglip-base-patch16-224")
JOINED = ("google/siglip-base-patch16-224", "facebook/dinov2-small")
UNSEEN_SEEDS = range(1000, 1300)
"""The default's constants were chosen on the regimes with seeds below 300."""


class Analysis(NamedTuple):
    name: str
    responses: Responses
    protocol: str | HoldOut


def analyses(plan) -> Iterator[Analysis]:
    """Yield the analyses that need no features, so that the peers can run them too."""
    mdtb, actions = real_sets.mdtb(), plan.read()
    yield Analysis("mdtb, `within-subject`", mdtb, "within-subject")
    yield Analysis("mdtb, `new-subject`", mdtb, "new-subject")
    yield Analysis("mdtb, the group and the other half", mdtb, HoldOut("subject", "run", calibrate=True))
    yield Analysis("Fingers, `within-subject`", real_sets.fingers(), "within-subject")
    yield Analysis("Haxby, `within-subject`", real_sets.haxby(), "within-subject")
    yield Analysis("Sherlock scenes, `new-subject`", real_sets.sherlock(), "new-subject")
    for protocol in ("new-subject", "new-video", "calibrated", "calibrated-new-video"):
        yield Analysis(f"Tarhan-Konkle, `{protocol}`", actions, protocol)


def row(*cells: object) -> None:
    print(
        "|", " | ".join(f"{100 * c:.1f}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True
    )


def head(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def show(name: str, found) -> None:
    mean, bounds = found.scores().mean(numeric_only=True), interval(found)
    measures = mean[["top1_strict", "top5", "pairwise", "identify"]]
    top = f"{100 * bounds.mean:.1f} ({100 * bounds.low:.1f} to {100 * bounds.high:.1f})"
    row(name, mean["chance"], top, *measures, float(calibration_error(found)))


SCORES = "Chance", "Top-1 (95% interval)", "Strict", "Top-5", "Pairwise", "Identify", "Calibration error"


def default(plan) -> None:
    head("Data and protocol", *SCORES)
    features, actions = load_features(plan.analyses[0].backbone, plan.stimuli, plan.runner), plan.read()
    for name, responses, protocol in analyses(plan):
        show(name, evaluate(Decoder(), responses, features if "Tarhan" in name else None, protocol))
    show("Tarhan-Konkle, `new-action`", evaluate(Decoder(), actions, features, "new-action"))
    bare = Responses.of(actions.values, **actions.samples.to_dict("series"))
    show("Tarhan-Konkle, `new-subject`, bare arrays", evaluate(Decoder(), bare))
    shared = evaluate(Decoder(align="shared"), bare, protocol="calibrated")
    show("Tarhan-Konkle, `calibrated`, no common space", shared)


def peers(plan) -> None:
    head("Data and protocol", *PEERS, "fmralign")
    for name, responses, protocol in analyses(plan):
        design = Design.of(responses, protocol)
        given = design.labelling(responses), design.folds
        aligned = top1(ridge, *given, align=True) if design.meaning.calibrated else ""
        row(name, *(top1(peer, *given) for peer in PEERS.values()), aligned)


def backbones(plan) -> None:
    head("Backbone, under `new-action`", *SCORES)
    found = {
        name: load_features(Backbone(backbone=name), plan.stimuli, plan.runner) for name in TEXT_BACKBONES
    }
    text, other = (load_features(Backbone(backbone=name), plan.stimuli, plan.runner) for name in JOINED)
    found[" + ".join(JOINED)] = join_features({"text": text, "other": other})
    for name, features in found.items():
        show(name, evaluate(Decoder(), plan.read(), features, "new-action"))


def in_regime(seed: int) -> dict[str, float]:
    regime = Regime.draw(seed)
    return {"`default`": regime.default()[0]} | regime.peers()


def simulated(plan) -> None:
    tasks = [Task(None, partial(in_regime, seed)) for seed in UNSEEN_SEEDS]
    scores = pd.DataFrame(Runner().run("Regimes", tasks, "processes"))
    behind = scores.rsub(scores.max(axis=1), axis=0)
    head(f"{len(scores)} simulated studies", *scores)
    row("Mean top-1", *scores.mean())
    row("Mean points behind the best of the six", *behind.mean())
    for points in 1, 5:
        row(f"Studies in which it is over {points} behind, %", *(behind > points / 100).mean())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (default, peers, backbones, simulated)}
    with example() as (_, plan):
        for name in sys.argv[1:] or parts:
            parts[name](plan)
