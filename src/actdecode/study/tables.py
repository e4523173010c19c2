"""The tables of a study's results."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from actdecode.data import Predictions
from actdecode.data.findings import ALPHA, WHOLE
from actdecode.evaluation.statistics import calibration_error, compare, holm, interval, max_statistic

Name = tuple[str, str, str]
NAME = ["decoder", "protocol", "roi"]


def summary_table(predictions: Sequence[Predictions]) -> pd.DataFrame:
    """Return each experiment's means over subjects.

    ``low`` and ``high`` bound ``top1``, and the ``verdict`` rests on ``p``. That is ``p_uncorrected`` for all voxels.
    A region is one of several tries, so there it is ``p_corrected``, which allows for the decoder's other regions.
    """
    table = pd.DataFrame(map(_summary_row, predictions)).assign(p_corrected=np.nan)
    families: dict[tuple[str, str, bool], list[int]] = {}
    for number, found in enumerate(predictions):
        matched = found.tags.control == "size-matched"
        families.setdefault((found.decoder, found.protocol, matched), []).append(number)
    for numbers in families.values():
        family = table.loc[numbers]
        corrected = holm(family["p"].to_numpy())
        if shares_relabellings(family):
            nulls = {str(number): predictions[number].significance.null for number in numbers}
            by_best = max_statistic(dict(zip(nulls, family["top1"], strict=True)), nulls)
            corrected = np.maximum(list(by_best.values()), family["p"].to_numpy())
        table.loc[numbers, "p_corrected"] = corrected
    p = table["p"].where(table["roi"] == WHOLE, table["p_corrected"])
    p = p.where(table["verdict"].isin(["above chance", "not above chance"]))
    return table.assign(
        p_uncorrected=table["p"], p=p, verdict=table["verdict"].mask(p > ALPHA, "not above chance")
    )


def shares_relabellings(family: pd.DataFrame) -> bool:
    """Say whether some rows of a summary were all refitted on the same relabellings."""
    return family["permutations"].min() == family["permutations"].max() > 0 and family["top1"].notna().all()


def unbalanced(summary: Any) -> Any:
    """Say whether weighting the actions alike changes the score or its chance level, in one row or in each."""
    score, chance = summary["balanced"] - summary["top1"], summary["chance_balanced"] - summary["chance"]
    return (abs(score) > 5e-4) | (abs(chance) > 5e-4)


def _summary_row(found: Predictions) -> dict[str, object]:
    scores, test = found.scores(), found.significance
    top1, identify = interval(found), interval(found, "identify")
    row = dict(zip(NAME, found.name, strict=True)) | {"top1": top1.mean, "low": top1.low, "high": top1.high}
    row |= {"chance": scores["chance"].mean(), "p": test.p, "verdict": test.verdict}
    row |= dict(scores.drop(columns=["top1", "samples", "voxels"]).mean(numeric_only=True))
    row |= {"identify_low": identify.low, "identify_high": identify.high}
    for name in found.own_metrics:
        own = interval(found, name)
        row |= {f"{name}_low": own.low, f"{name}_high": own.high}
    row |= {
        "permutations": len(test.null),
        "p_bound": test.p_bound,
        "calibration_error": calibration_error(found),
    }
    row |= {
        "subjects": len(scores),
        "samples": len(found.samples),
        "scaling": found.scaling,
        "components": np.nan,
    }
    return row | found.details | {"label": found.tags.label, "reason": test.confound or test.obstacle}


def comparison_table(predictions: Sequence[Predictions]) -> pd.DataFrame:
    """Return ``first`` minus ``second`` in top-1, with Holm's correction within each protocol and region."""
    named = [p for p in predictions if p.tags.control != "ceiling" and p.outcomes["top1"].notna().all()]
    rows = []
    for first, second in combinations(named, 2):
        if first.name[1:] == second.name[1:]:
            gap = compare(first, second)
            rows.append((*first.name[1:], first.decoder, second.decoder, gap.mean, gap.low, gap.high, gap.p))
    table = pd.DataFrame(
        rows, columns=["protocol", "roi", "first", "second", "difference", "low", "high", "p"]
    )
    return table.assign(
        p_corrected=table.groupby(["protocol", "roi"])["p"].transform(lambda p: holm(p.to_numpy()))
    )


def prediction_table(predictions: Sequence[Predictions]) -> pd.DataFrame:
    """Return one row per test sample and experiment, with the five likeliest actions."""
    columns = [
        "subject",
        "stimulus",
        "run",
        "fold",
        "action",
        "predicted",
        "confidence",
        "probability",
        "rank",
        "top1",
        "top5",
        "pairwise",
        "identify",
    ]
    tables = []
    for found in predictions:
        experiment = pd.DataFrame(dict(zip(NAME, found.name, strict=True)), found.outcomes.index)
        order = np.argsort(-found.log_probabilities, axis=1, kind="stable")[:, 1:5]
        unranked = np.isnan(np.take_along_axis(found.log_probabilities, order, 1))
        names = np.where(unranked, "", np.array(found.actions)[order])
        runners_up = dict(zip(("second", "third", "fourth", "fifth"), names.T, strict=False))
        tables.append(experiment.join(found.outcomes[columns]).assign(**runners_up))
    return pd.concat(tables, ignore_index=True)


def p_value(p: float) -> str:
    """Write a p-value. It is rounded up, so that it never looks significant when it is not.

    >>> p_value(0.005), p_value(0.0002), p_value(0.0501)
    ('0.005', '< 0.001', '0.051')
    """
    if np.isnan(p):
        return ""
    return "< 0.001" if p < 0.001 else f"{np.ceil(p * 1000 - 1e-6) / 1000:.3f}"


def headline(summary: pd.DataFrame, predictions: Sequence[Predictions]) -> pd.DataFrame:
    """Return the main columns of a summary as text for people. It has a row for each of the predictions."""
    in_regions = (summary["roi"] != WHOLE).any()
    zero_shot = [found.meaning.zero_shot for found in predictions]
    own = dict.fromkeys(name for found in predictions for name in found.own_metrics)

    def percent(column: str) -> pd.Series:
        return summary[column].map(lambda value: "" if np.isnan(value) else f"{value:.1%}")

    table = summary[NAME if in_regions else NAME[:2]].assign(
        **{
            "top-1": percent("top1"),
            "95% interval": (percent("low").str[:-1] + "-" + percent("high")).str.strip("-"),
            "chance": percent("chance"),
            "p (regions corrected)" if in_regions else "p": summary["p"].map(p_value),
            "verdict": summary["verdict"],
            "strict": percent("top1_strict").where(summary["scaling"] == "subject", ""),
            "balanced": percent("balanced").where(unbalanced(summary), ""),
            "top-5": percent("top5").where(summary["chance5"] < 1 - 1e-6, ""),
            "identify": percent("identify").where(zero_shot, ""),
            "identify chance": percent("chance_identify").where(summary["top1"].isna(), ""),
        }
        | {name: percent(name) for name in own}
    )
    return table.loc[:, (table != "").any()]
