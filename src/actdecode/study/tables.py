"""The tables of a study's results."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from actdecode.data import Array, Predictions
from actdecode.data.predictions import CEILING, MATCHED, MEASURES
from actdecode.evaluation.permutation import PermutationTest
from actdecode.evaluation.statistics import calibration_error, compare, holm, interval, max_statistic, p_bound

Name = tuple[str, str, str]
NAME = ["decoder", "protocol", "roi"]


def summary_table(predictions: Sequence[Predictions], nulls: Mapping[Name, Array]) -> pd.DataFrame:
    """Return each experiment's means over subjects.

    ``low`` and ``high`` bound ``top1``. ``p`` comes from refitting on ``permutations`` relabellings, and
    ``p_bound`` is the conservative value that needs none. ``p_corrected`` is the former, or else the latter,
    corrected across a decoder's regions.
    """
    rows = []
    for found in predictions:
        scores, top1, identify = found.scores(), interval(found), interval(found, "identify")
        null = nulls.get(found.name, np.zeros(0))
        row = dict(zip(NAME, found.name, strict=True)) | {
            "top1": top1.mean,
            "low": top1.low,
            "high": top1.high,
        }
        row |= dict(scores[[*MEASURES[1:], "balanced"]].mean())
        row |= {"identify_low": identify.low, "identify_high": identify.high, "permutations": len(null)}
        row |= {"p": PermutationTest(top1.mean, null).p if len(null) else np.nan, "p_bound": p_bound(found)}
        row |= {
            "calibration_error": calibration_error(found),
            "subjects": len(scores),
            "samples": len(found.samples),
        }
        rows.append(row | {"scaling": found.scaling, "components": np.nan} | found.details)
    table = pd.DataFrame(rows).assign(p_corrected=np.nan)
    for (decoder, protocol, _), family in table.groupby(
        ["decoder", "protocol", table["roi"].str.endswith(MATCHED)]
    ):
        if family["permutations"].min() == family["permutations"].max() > 0:
            relabelled = {roi: nulls[decoder, protocol, roi] for roi in family["roi"]}
            corrected = max_statistic(dict(zip(family["roi"], family["top1"], strict=True)), relabelled)
            table.loc[family.index, "p_corrected"] = family["roi"].map(corrected)
        else:
            table.loc[family.index, "p_corrected"] = holm(family["p"].fillna(family["p_bound"]).to_numpy())
    return table


def comparison_table(predictions: Sequence[Predictions]) -> pd.DataFrame:
    """Return ``first`` minus ``second`` in top-1, with Holm's correction within each protocol and region."""
    named = [p for p in predictions if p.decoder != CEILING and p.outcomes["top1"].notna().all()]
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
        table = pd.DataFrame(dict(zip(NAME, found.name, strict=True)), found.outcomes.index).join(
            found.outcomes[columns]
        )
        order = np.argsort(-found.log_probabilities, axis=1, kind="stable")[:, 1:5]
        names = np.where(
            np.isnan(np.take_along_axis(found.log_probabilities, order, 1)),
            "",
            np.array(found.actions)[order],
        )
        tables.append(
            table.assign(**dict(zip(("second", "third", "fourth", "fifth"), names.T, strict=False)))
        )
    return pd.concat(tables, ignore_index=True)


def headline(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the main columns of a summary as text for people."""

    def percent(column: str) -> pd.Series:
        return summary[column].map(lambda value: "" if np.isnan(value) else f"{value:.1%}")

    bound = summary["p_bound"].map(lambda p: "" if np.isnan(p) else f"<= {p:.3f}")
    table = summary[NAME if summary["roi"].nunique() > 1 else NAME[:2]].assign(
        **{
            "top-1": percent("top1"),
            "95% interval": (percent("low").str[:-1] + "-" + percent("high")).str.strip("-"),
            "chance": percent("chance"),
            "p": summary["p"].map("{:.3f}".format).where(summary["p"].notna(), bound),
            "strict": percent("top1_strict").where(summary["scaling"] == "subject", ""),
            "top-5": percent("top5"),
            "identify": percent("identify").where(summary["protocol"] == "new-action", ""),
        }
    )
    return table.loc[:, (table != "").any()]
