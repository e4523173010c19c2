"""On simulated studies: false discoveries, power, and how well the intervals fit.

``python benchmarks/error_rates.py MODEL STUDIES`` prints the tables of docs/protocols.md for `default` or `ridge`.
Half as many studies have a weak effect. Names of designs may follow.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from designs import CLEAN, RISKY, Design

from actdecode import Decoder, InputError, Runner, interval
from actdecode.evaluation.evaluating import design_for, predict
from actdecode.evaluation.loop import Experiment
from actdecode.evaluation.permutation import PermutationTest, null_scores
from actdecode.store.runner import Task

REFITS = 99


def decoder_for(model: str, design: Design) -> Decoder:
    if model == "default":
        return Decoder()
    return Decoder(model="ridge", target="features" if design.protocol == "new-action" else "actions")


def one_study(model: str, design: Design, effect: float, seed: int) -> dict:
    responses, features = design.study(seed, effect)
    given = decoder_for(model, design), responses, features if design.protocol == "new-action" else None
    try:
        experiment = Experiment.of(*given, checked := design_for(responses, design.protocol, "action", None))
    except InputError:
        return {"verdict": "refused"}
    if checked.confound:  # whatever the decoder, so none is fitted
        return {"verdict": "confounded"}
    found = predict(experiment, "Decoding")
    top1 = interval(found)
    row = {"verdict": found.significance.verdict, "top1": top1.mean, "low": top1.low, "high": top1.high}
    if effect and given[0].refits_quickly and not found.meaning.calibrated:
        null = null_scores(experiment, range(REFITS), found.scores()["chance"].mean())
        row["refit"] = PermutationTest(top1.mean, null).p
    return row


def simulate(model: str, design: Design, effect: float, studies: int) -> pd.DataFrame:
    seeds = range(20_000, 20_000 + studies // 2) if effect else range(10_000, 10_000 + studies)
    tasks = [Task(None, partial(one_study, model, design, effect, seed)) for seed in seeds]
    return pd.DataFrame(Runner().run("Simulating", tasks, "processes"))


def share(table: pd.DataFrame, *verdicts: str) -> str:
    return f"{table['verdict'].isin(verdicts).mean():.1%}"


def fit_of_intervals(table: pd.DataFrame) -> str:
    """Return how often the intervals cover the mean of all studies, and their width over the ideal one."""
    table = table.dropna(subset="top1")
    truth, ideal = table["top1"].mean(), 2 * 1.96 * table["top1"].std()
    covered = (table["low"] <= truth) & (truth <= table["high"])
    return f"{covered.mean():.1%}, {(table['high'] - table['low']).mean() / ideal:.2f}"


def reference_power(null: pd.DataFrame, weak: pd.DataFrame) -> str:
    """Return the power of a refitting permutation test.

    Where refits are slow, the studies with no effect stand in for them: both draw the accuracy under the null.
    """
    if "refit" in weak:
        return f"{(weak['refit'] <= 0.05).mean():.1%}"
    as_good = null["top1"].dropna().to_numpy() >= weak[["top1"]].dropna().to_numpy() - 1e-9
    return f"{np.mean(as_good.mean(axis=1) <= 0.05):.1%}*"


def main(model: str, studies: int, names: list[str]) -> None:
    print("| Design | False | Flagged | Power | Refits' power | Intervals, no effect | Weak effect |")
    for name, design in CLEAN.items():
        if name in names or not names:
            null, weak = (simulate(model, design, effect, studies) for effect in (0, design.weak))
            cells = [share(null, "above chance"), share(pd.concat([null, weak]), "confounded", "refused")]
            cells += [
                share(weak, "above chance"),
                reference_power(null, weak),
                *map(fit_of_intervals, (null, weak)),
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print("| Design | False | Refused | Confounded |")
    for name, design in RISKY.items():
        if name in names or not names:
            null = simulate(model, design, 0, studies)
            cells = [share(null, verdict) for verdict in ("above chance", "refused", "confounded")]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
