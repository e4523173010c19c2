"""Numbers and protocols in plain words."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from actdecode.data import Predictions
from actdecode.data.findings import WHOLE, Meaning
from actdecode.report.choosing import main_experiments, names_actions, summary_of
from actdecode.study.results import Results
from actdecode.study.tables import p_value

DASH = "\N{EN DASH}"


@dataclass(frozen=True)
class Answer:
    """One protocol's result, ready for the page."""

    protocol: str
    decoder: str
    meaning: Meaning
    limit: str
    accuracy: str
    interval: str
    chance: str
    p: str
    strict: str
    sentences: list[str]
    others: list[str]


def percent(value: float) -> str:
    """Write a fraction as a percentage, with a second decimal where one would say too little.

    >>> percent(0.5191), percent(0.00123), percent(0)
    ('51.9%', '0.12%', '0.0%')
    """
    return "" if math.isnan(value) else f"{value:.{2 if 0 < value < 0.01 else 1}%}"


def span(low: float, high: float) -> str:
    """Write an interval of fractions."""
    return "" if math.isnan(low) else f"{percent(low)[:-1]}{DASH}{percent(high)}"


def p_statement(row: pd.Series) -> str:
    """Write an experiment's p-value as a statement."""
    text = p_value(row["p"])
    return text and f"p {'= ' * text[0].isdigit()}{text}"


def count(number: float, noun: str, plural: str = "") -> str:
    """Write a number of things.

    >>> count(1, "subject"), count(8125.0, "voxel")
    ('1 subject', '8,125 voxels')
    """
    return f"{round(number):,} {noun if round(number) == 1 else plural or noun + 's'}"


def in_words(items: list[str]) -> str:
    """Join items as a sentence does."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def title_of(found: Predictions) -> str:
    """Name a decoder, with its region unless that is all voxels."""
    return found.decoder if found.roi == WHOLE else f"{found.decoder} in {found.roi}"


def answer(results: Results, found: Predictions) -> Answer:
    """Return what the page opens with for one experiment."""
    row, named, meaning = summary_of(results, found), names_actions(found), found.meaning
    mean, low, high, chance = row[
        ["top1", "low", "high", "chance"]
        if named
        else ["identify", "identify_low", "identify_high", "chance_identify"]
    ]
    responses = f"{count(row['samples'], 'response')} from {count(row['subjects'], 'subject')}"
    videos = count(found.samples["videos"].mean(), "unseen video")
    candidates = np.isfinite(found.log_probabilities).sum(axis=1).mean()
    if named:
        sentences = [
            f"The decoder “{title_of(found)}” named the right action out of {candidates:,.0f} for "
            f"{percent(mean)} of {responses}.",
            _verdict(row),
        ]
        if row["chance5"] < 1:
            sentences.append(
                f"The right action was among its first five for {percent(row['top5'])} "
                f"(chance {percent(row['chance5'])})."
            )
        if meaning.zero_shot:
            sentences.append(
                f"It picked out the very video among {videos} for {percent(row['identify'])} (95% interval "
                f"{span(row['identify_low'], row['identify_high'])}, chance {percent(row['chance_identify'])})."
            )
    else:
        sentences = [
            f"The decoder “{title_of(found)}” picked out the right video among {videos} for {percent(mean)} "
            f"of {responses}.",
            _verdict(row),
            "The actions could not be named: the features have no readout for them.",
        ]
    if found.scaling == "subject":
        strict = f"With strict scaling, which uses nothing from them, top-1 is {percent(row['top1_strict'])}."
        sentences.append(
            "Each test subject was scaled by the mean and spread of their own unlabelled test responses. "
            + (strict if named else "Identification was not scored with strict scaling.")
        )
    others = [
        f"{title_of(other)} ({percent(summary_of(results, other)['top1' if named else 'identify'])})"
        for other in main_experiments(results)
        if other.protocol == found.protocol and other is not found and (names_actions(other) or not named)
    ]
    figures = percent(mean), span(low, high), percent(chance), p_statement(row)
    strict = percent(row["top1_strict"]) if found.scaling == "subject" else ""
    return Answer(
        found.protocol, title_of(found), meaning, meaning.limit, *figures, strict, sentences, others
    )


def _verdict(row: pd.Series) -> str:
    return {
        "above chance": f"This is above chance ({p_statement(row)}).",
        "not above chance": f"This is not above chance ({p_statement(row)}).",
        "confounded": f"This score is confounded, and is no evidence of decoding. {row['reason']}",
        "not tested": f"This was not tested against chance. {row['reason']}",
    }[row["verdict"]]
