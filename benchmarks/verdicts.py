"""What the default p-values add to the real example, with its checks for confounds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from harness import Row, measure
from real import example

from actdecode import Decoder, load_data
from actdecode.evaluation.design import Design
from actdecode.evaluation.loop import Experiment
from actdecode.evaluation.significance import significance


def rows(quick: bool) -> Iterator[Row]:
    with example() as (folder, plan):
        responses, features = load_data(folder)
    decoding = testing = 0.0
    for protocol in plan.analyses[0].protocols[: 1 if quick else None]:
        experiment, outcomes = (
            Experiment.of(Decoder(), responses, features, Design.of(responses, protocol)),
            [],
        )
        decoding += measure(
            lambda experiment=experiment, outcomes=outcomes: outcomes.extend(experiment.outcomes())
        ).seconds
        evidence = experiment.design.spread([outcome.evidence for outcome in outcomes])
        cost = measure(partial(significance, experiment, evidence, None))
        testing += cost.seconds
    note = f"Decoding takes {decoding:.1f} s, and {1 + testing / decoding:.3f} times that with them."
    yield Row("The real example's p-values and verdicts", replace(cost, seconds=testing), note=note)
