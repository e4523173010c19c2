"""The report's own tables: the numbers behind its figures, and the tables that the page shows."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from actdecode.data import Predictions
from actdecode.data.findings import RANDOM, WHOLE
from actdecode.evaluation.statistics import BINS
from actdecode.report.choosing import is_control, names_actions
from actdecode.report.wording import p_value, percent, span
from actdecode.study.results import Results
from actdecode.study.tables import NAME


def action_table(found: Predictions) -> pd.DataFrame:
    """Return each ``action``'s ``top1``, ``top5`` and ``chance``, as means over subjects, and its ``samples``."""
    cells = found.outcomes.groupby(["action", "subject"])[["top1", "top5", "chance"]].mean()
    return cells.groupby("action").mean().assign(samples=found.samples["action"].value_counts()).reset_index()


def confusion_table(found: Predictions) -> pd.DataFrame:
    """Return the ``share`` of each ``action``'s samples that got each ``predicted`` answer. Ties are split."""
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
    bins = outcomes.groupby(np.minimum(np.floor(outcomes["confidence"].to_numpy() * BINS), BINS - 1))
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


def score_rows(results: Results, experiments: Sequence[Predictions], corrected: bool = False) -> pd.DataFrame:
    """Return some experiments' scores as text, without the columns that have nothing to say."""
    rows = results.summary.iloc[[results.predictions.index(found) for found in experiments]]
    five, unseen = rows["chance5"] < 1 - 1e-6, [found.meaning.zero_shot for found in experiments]
    table = pd.DataFrame(
        {
            "Protocol": rows["protocol"],
            "Decoder": rows["decoder"],
            "Region": rows["roi"] if (rows["roi"] != WHOLE).any() else "",
            "Voxels": rows["voxels"].map(lambda voxels: f"{voxels:,.0f}" if voxels else ""),
            "Top-1": rows["top1"].map(percent),
            "95% interval": list(map(span, rows["low"], rows["high"])),
            "Chance": rows["chance"].map(percent),
            "p, corrected" if corrected else "p": rows["p_corrected" if corrected else "p"].map(p_value),
            "Verdict": "" if corrected else rows["verdict"],
            "Strict": rows["top1_strict"].where(rows["scaling"] == "subject").map(percent),
            "Top-5": rows["top5"].where(five).map(percent),
            "Pairwise": rows["pairwise"].map(percent),
            "Identify": rows["identify"].where(unseen).map(percent),
        }
    )
    for name, title in experiments[0].own_metrics.items():
        table[title] = rows[name].map(percent)
    return table.loc[:, (table != "").any()]


def difference_rows(
    results: Results, experiments: Sequence[Predictions], controls: bool = False
) -> pd.DataFrame:
    """Return the paired differences among some experiments as text, each later one minus each earlier.

    With `controls`, only those between a decoder and its own control.
    """
    pairs, rows = results.comparisons.set_index(["protocol", "roi", "first", "second"]).to_dict("index"), []
    for early, late in combinations(experiments, 2):
        if controls and late.decoder != early.decoder + RANDOM:
            continue
        for sign, names in ((1, (late.decoder, early.decoder)), (-1, (early.decoder, late.decoder))):
            if early.name[1:] == late.name[1:] and (pair := pairs.get((*late.name[1:], *names))):
                low, high = sorted((sign * pair["low"], sign * pair["high"]))
                gap = _points(sign * pair["difference"]), f"{_points(low)} to {_points(high)}"
                rows.append((late.protocol, late.decoder, early.decoder, *gap, p_value(pair["p_corrected"])))
    return pd.DataFrame(
        rows, columns=["Protocol", "Decoder", "Against", "Difference", "95% interval", "p, corrected"]
    )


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
        | {title: checks[column].map("{:,}".format) for column, title in counts.items()}
        | {
            "Typicality": checks["typicality"].map(lambda r: "" if np.isnan(r) else _signed(f"{r:.2f}")),
            "Outlying": np.where(checks["outlying"], "yes", ""),
        }
    )
    return table.loc[:, (table != "").any()]


def _points(difference: float) -> str:
    return _signed(f"{100 * difference:+z.1f}")


def _signed(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")
