"""What stands out in an experiment, in sentences: its actions, its confusions, its subjects and its regions."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from actdecode.data import Predictions
from actdecode.data.findings import WHOLE
from actdecode.report.choosing import caveat, is_control, summaries_of
from actdecode.report.measures import main_measure
from actdecode.report.tables import action_table, confusion_table
from actdecode.report.wording import count, in_words, noun_of, percent
from actdecode.study.results import Results

NAMED = 3
"""How many are named at each end."""


def extremes(scores: pd.Series, noun: str, most: int = NAMED) -> str:
    """Name the highest and the lowest of some accuracies. Ties are named together, or counted.

    >>> extremes(pd.Series({"a": 1.0, "b": 0.5, "c": 0.5}), "action")
    'The best decoded was “a” (100.0%), and the worst were “b” and “c” (50.0%).'
    """
    scores = scores.dropna().round(6).sort_values(ascending=False, kind="stable")
    if scores.nunique() == 1:
        return f"Every {noun} scored {percent(scores.iloc[0])}."
    most = max(1, min(most, len(scores) // 3))
    best, worst = _first(scores, most), _first(scores.sort_values(kind="stable"), most)
    return f"The best decoded {best}, and the worst {worst}."


def _first(ordered: pd.Series, most: int) -> str:
    """Name the first few with their scores. A tie that reaches past them is left out, unless it comes first."""
    ranks = ordered.rank(method="max", ascending=ordered.is_monotonic_increasing)
    named = ordered[ranks <= max(most, ranks.iloc[0])]
    if named.nunique() == 1:
        text = f"{in_words((f'“{name}”' for name in named.index), NAMED)} ({percent(named.iloc[0])})"
    else:
        text = in_words(f"“{name}” ({percent(score)})" for name, score in named.items())
    return f"{'was' if len(named) == 1 else 'were'} {text}"


def actions(found: Predictions) -> str:
    """Name the best and the worst decoded actions."""
    return extremes(action_table(found).set_index("action")["top1"], noun_of(found))


def confusions(found: Predictions) -> str:
    """Name the commonest wrong answers."""
    wrong = (found.outcomes["top1"] < 1).to_numpy()
    if not wrong.any():
        return "No answer was wrong."
    errors = replace(found, samples=found.samples[wrong], log_probabilities=found.log_probabilities[wrong])
    pairs = confusion_table(errors).query("action != predicted")
    totals = action_table(found).set_index("action")["samples"]
    commonest = []
    for pair in pairs.nlargest(NAMED, "samples").itertuples():
        times = f"{pair.samples:,.2f}".rstrip("0").rstrip(".")  # a tie counts as a fraction
        commonest.append(
            f"“{pair.action}” for “{pair.predicted}” ({times} of its {count(totals[pair.action], 'response')})"
        )
    return f"Most often, the decoder mistook {in_words(commonest)}."


def subjects(found: Predictions) -> str:
    """Name the best and the worst decoded subject."""
    return extremes(found.scores().set_index("subject")[main_measure(found)], "subject", 1)


def regions(results: Results, group: Sequence[Predictions]) -> str:
    """Say which regions are above chance, once the p-values are corrected."""
    tested = [found for found in group if found.roi != WHOLE and not is_control(found) and not caveat(found)]
    if not tested:
        return ""
    rows = summaries_of(results, tested)
    above = rows["roi"][rows["verdict"] == "above chance"]
    if above.empty:
        return "After correction across regions, none is above chance."
    return (
        f"After correction across regions, {len(above):,} of {len(rows):,} {'is' if len(above) == 1 else 'are'} "
        f"above chance: {in_words(above, 12)}. That one region scores higher than another was not tested."
    )
