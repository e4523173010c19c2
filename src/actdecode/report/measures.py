"""The measures that say something about an experiment, each with its interval and its chance level."""

from dataclasses import dataclass

import pandas as pd

from actdecode.data import Predictions
from actdecode.data.metrics import TOP1, TOP5, find_metric
from actdecode.evaluation.statistics import interval
from actdecode.report.choosing import names_actions
from actdecode.report.wording import percent, span
from actdecode.study.tables import unbalanced

TITLES = {
    "top1": "Top-1 accuracy",
    "top5": "Top-5 accuracy",
    "balanced": "Balanced accuracy",
    "identify": "Stimulus identified",
}


@dataclass(frozen=True)
class Score:
    """One measure of one experiment: the mean over subjects, its 95% interval, and its chance level."""

    mean: float
    low: float
    high: float
    chance: float

    def __str__(self) -> str:
        return (
            f"{percent(self.mean)} (95% interval {span(self.low, self.high)}, chance {percent(self.chance)})"
        )


def score_of(found: Predictions, row: pd.Series, measure: str) -> Score:
    """Return any of an experiment's metrics. `row` is its summary."""
    chance, estimate = row[find_metric(measure, found.metrics).chance_name], interval(found, measure)
    return Score(estimate.mean, estimate.low, estimate.high, chance)


def main_measure(found: Predictions) -> str:
    """Return the measure that stands for an experiment."""
    return TOP1.name if names_actions(found) else "identify"


def measures_of(found: Predictions, row: pd.Series) -> list[str]:
    """Return the measures worth showing, the main one first. Top-5, for one, needs more than five actions."""
    worth = {TOP1.name: True} | dict.fromkeys(found.own_metrics, True)
    worth |= {
        "balanced": unbalanced(row),
        TOP5.name: row[TOP5.chance_name] < 1 - 1e-6,
        "identify": found.meaning.zero_shot,
    }
    return [name for name, shown in worth.items() if shown and pd.notna(row[name])]


def measure_title(found: Predictions, measure: str) -> str:
    """Return the heading of one of an experiment's metrics."""
    return TITLES.get(measure) or find_metric(measure, found.metrics).title
