"""The report's own tables: the numbers behind its figures, and the tables that the page shows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from actdecode.data import Predictions
from actdecode.data.findings import WHOLE
from actdecode.data.metrics import membership
from actdecode.evaluation.statistics import confidence_bins
from actdecode.report.choosing import caveat, is_control, leading, names_actions, summaries_of, summary_of
from actdecode.report.measures import main_measure, measures_of, score_of
from actdecode.report.wording import percent, span, title_of
from actdecode.study.results import Results
from actdecode.study.tables import NAME, p_value


def has_several_actions(found: Predictions) -> bool:
    """Say whether any tested sample has more than one of the candidate actions."""
    return bool(membership(found.samples["action"].unique(), found.actions).sum(axis=1).max() > 1)


def one_action_each(found: Predictions) -> Predictions:
    """Return predictions in which a sample is repeated for each of its actions."""
    label, labels = pd.factorize(found.samples["action"])
    if set(labels) <= set(found.actions):
        return found
    rows, columns = np.nonzero(membership(labels, found.actions)[label])
    samples = found.samples.iloc[rows].assign(action=np.array(found.actions)[columns])
    return replace(
        found, samples=samples.reset_index(drop=True), log_probabilities=found.log_probabilities[rows]
    )


def action_table(found: Predictions) -> pd.DataFrame:
    """Return each ``action``'s ``top1``, ``top5`` and ``chance``, as means over subjects, and its ``samples``."""
    found = one_action_each(found)
    cells = found.outcomes.groupby(["action", "subject"])[["top1", "top5", "chance"]].mean()
    return cells.groupby("action").mean().assign(samples=found.samples["action"].value_counts()).reset_index()


def confusion_table(found: Predictions) -> pd.DataFrame:
    """Return the ``share`` of each ``action``'s samples that got each ``predicted`` answer. Ties are split."""
    found = one_action_each(found)
    logs = found.log_probabilities
    rows, columns = np.nonzero(logs == np.fmax.reduce(logs, axis=1, keepdims=True))
    answers = pd.DataFrame(
        {
            "action": found.samples["action"].to_numpy()[rows],
            "predicted": np.array(found.actions)[columns],
            "samples": 1 / np.bincount(rows)[rows],
        }
    )
    table = answers.groupby(["action", "predicted"], as_index=False).sum()
    return table.assign(share=table["samples"] / table.groupby("action")["samples"].transform("sum"))


def calibration_table(found: Predictions) -> pd.DataFrame:
    """Return the mean ``confidence`` and ``top1`` of the ``samples`` in each tenth of confidence."""
    outcomes = found.outcomes.dropna(subset="confidence")
    bins = outcomes.groupby(confidence_bins(outcomes))
    return bins[["confidence", "top1"]].mean().assign(samples=bins.size()).reset_index(drop=True)


def file_tables(results: Results) -> dict[str, pd.DataFrame]:
    """Return the tables to save beside the page, for every experiment that ranks actions and is no control."""
    named = [found for found in results.predictions if names_actions(found) and not is_control(found)]
    makers: dict[str, Callable[[Predictions], pd.DataFrame]] = {
        "actions": action_table,
        "confusion": confusion_table,
        "calibration": calibration_table,
    }
    return {
        name: pd.concat({found.name: make(found) for found in named}, names=NAME).reset_index(NAME)
        for name, make in makers.items()
        if named
    }


def score_rows(results: Results, experiments: Sequence[Predictions]) -> pd.DataFrame:
    """Return some experiments' scores as text, without the columns that have nothing to say."""
    summary, rows = summaries_of(results, experiments), []
    in_regions = (summary["roi"] != WHOLE).any()
    for found, (_, row) in zip(experiments, summary.iterrows(), strict=True):
        cells = {
            "Protocol": found.protocol,
            "Decoder": found.decoder,
            "Region": found.roi if in_regions else "",
            "Verdict": row["verdict"],
            "Top-1": percent(row["top1"]),
            "95% interval": span(row["low"], row["high"]),
            "Chance": percent(row["chance"]),
            "p": p_value(row["p"]),
            "Strict": percent(row["top1_strict"]) if found.scaling == "subject" else "",
        }
        shown = [*measures_of(found, row), "pairwise"]
        for metric in found.metrics[1:]:
            if metric.name not in found.own_metrics:
                cells[metric.title] = percent(row[metric.name]) if metric.name in shown else ""
        cells["Voxels"] = f"{row['voxels']:,.0f}" if row["voxels"] else ""
        rows.append(cells)
    return _without_blanks(pd.DataFrame(rows))


def metric_rows(results: Results, experiments: Sequence[Predictions]) -> pd.DataFrame:
    """Return the user's own metrics as text, with a row for each experiment and metric."""
    rows = []
    for found in experiments:
        for name, title in found.own_metrics.items():
            if not np.isnan((row := summary_of(results, found))[name]):
                score = score_of(found, row, name)
                numbers = percent(score.mean), span(score.low, score.high), percent(score.chance)
                rows.append((title, found.protocol, title_of(found), caveat(found), *numbers))
    columns = ["Measure", "Protocol", "Decoder", "Verdict", "Score", "95% interval", "Chance"]
    return _without_blanks(pd.DataFrame(rows, columns=columns))


def difference_rows(
    results: Results, experiments: Sequence[Predictions], controls: bool = False
) -> pd.DataFrame:
    """Return the paired differences among some experiments as text, each later one minus each earlier.

    With `controls`, only those between a decoder and its own control.
    """
    pairs, rows = results.comparisons.set_index(["protocol", "roi", "first", "second"]).to_dict("index"), []
    for early, late in combinations(experiments, 2):
        if controls and (late.tags.control, late.tags.decoder) != ("random-features", early.decoder):
            continue
        for sign, names in ((1, (late.decoder, early.decoder)), (-1, (early.decoder, late.decoder))):
            if early.name[1:] == late.name[1:] and (pair := pairs.get((*late.name[1:], *names))):
                low, high = sorted((sign * pair["low"], sign * pair["high"]))
                gap = _points(sign * pair["difference"]), f"{_points(low)} to {_points(high)}"
                verdict = "confounded" if late.significance.confound else ""
                p = "" if verdict else p_value(pair["p_corrected"])
                rows.append((late.protocol, late.decoder, early.decoder, verdict, *gap, p))
    columns = ["Protocol", "Decoder", "Against", "Verdict", "Difference", "95% interval", "p, corrected"]
    return _without_blanks(pd.DataFrame(rows, columns=columns))


def subject_scores(results: Results) -> pd.DataFrame:
    """Return each subject's score under each protocol as text."""
    columns = {}
    for found in leading(results):
        notes = filter(None, ["" if names_actions(found) else "identify", caveat(found)])
        title = "".join([found.protocol, *(f" ({note})" for note in notes)])
        columns[title] = found.scores().set_index("subject")[main_measure(found)].map(percent)
    return pd.DataFrame(columns).fillna("").rename_axis("Subject").reset_index()


def subject_rows(results: Results) -> pd.DataFrame:
    """Return the data checks as text."""
    checks = results.subjects
    counts = {
        "samples": "Responses",
        "stimuli": "Stimuli",
        "missing": "Missing stimuli",
        "voxels": "Voxels",
        "constant": "Constant voxels",
    }
    table = pd.DataFrame(
        {"Subject": checks["subject"]}
        | {title: checks[column].map("{:,.0f}".format).replace("nan", "") for column, title in counts.items()}
        | {
            "Typicality": checks["typicality"].map(lambda r: "" if np.isnan(r) else _signed(f"{r:.2f}")),
            "Outlying": np.where(checks["outlying"], "yes", ""),
        }
    )
    return _without_blanks(table)


def letters_across(table: pd.DataFrame) -> int:
    """Return the least width of a table of text: the sum of each column's longest word, with a space after it."""
    words = ([word for cell in cells for word in str(cell).split()] for _, cells in table.items())
    headings = (re.split("[ -]", str(name)) for name in table)
    return sum(1 + max(map(len, [*own, *heading])) for own, heading in zip(words, headings, strict=True))


def _without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, (table != "").any()]


def _points(difference: float) -> str:
    return _signed(f"{100 * difference:+z.1f}")


def _signed(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")
