"""On simulated studies: how often the tests cry wolf, and how often the intervals cover the truth."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Row, measure

from actdecode import Decoder, Runner, Simulation, evaluate, interval
from actdecode.evaluation.loop import Experiment
from actdecode.evaluation.permutation import PermutationTest, null_scores
from actdecode.evaluation.statistics import p_bound
from actdecode.store.runner import Task

RIDGE = Decoder(model="ridge")
NOTHING = {"action_signal": 0, "video_signal": 0, "feature_signal": 0}


def p_values(protocol: str, signals: dict, seed: int) -> dict:
    responses, _ = Simulation(subjects=4, actions=12, shape=(4, 4, 4), seed=seed, **signals).simulate()
    experiment = Experiment.of(RIDGE, responses, None, protocol)
    found = experiment.predictions()
    test = PermutationTest(found.scores()["top1"].mean(), null_scores(experiment, 39))
    return {"values": np.array([test.p, p_bound(found)])}


def bounds(protocol: str, seed: int) -> dict:
    responses, _ = Simulation(subjects=6, actions=12, seed=seed).simulate()
    found = interval(evaluate(RIDGE, responses, protocol=protocol))
    return {"values": np.array([found.mean, found.low, found.high])}


def repeat(work, studies: int):
    results, tasks = [], [Task(None, partial(work, seed)) for seed in range(studies)]
    cost = measure(lambda: results.extend(Runner().run("Simulating", tasks, "processes")))
    return cost, np.array([result["values"] for result in results]).T


def rows(quick: bool) -> Iterator[Row]:
    studies = 10 if quick else 300
    for protocol, signals in {"new-subject": NOTHING, "new-video": NOTHING | {"video_signal": 1}}.items():
        cost, (p, bound) = repeat(partial(p_values, protocol, signals), studies)
        note = f"p <= 0.05 in {np.mean(p <= 0.05):.1%}; the bound in {np.mean(bound <= 0.05):.1%}"
        yield Row(f"{protocol}, {studies} null studies", cost, note=note)
        cost, (mean, low, high) = repeat(partial(bounds, protocol), studies)
        truth = mean.mean()
        note = (
            f"covers the mean of all studies ({truth:.1%}) in {np.mean((low <= truth) & (truth <= high)):.1%}"
        )
        yield Row(
            f"{protocol}, {studies} intervals",
            cost,
            note=f"{note}; {np.mean(high - low) / (3.92 * mean.std()):.1f} times the ideal width",
        )
