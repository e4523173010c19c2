"""Numbers and protocols in plain words."""

import math
from dataclasses import dataclass

import pandas as pd

from actdecode.data import Predictions
from actdecode.data.predictions import WHOLE
from actdecode.report.choosing import main_experiments, names_actions, summary_of
from actdecode.study.results import Results

ALPHA = 0.05
DASH = "\N{EN DASH}"


@dataclass(frozen=True)
class Meaning:
    """What a protocol asks, how it splits the data, and what a score above chance does and does not show."""

    question: str
    split: str
    shows: str
    limit: str


MEANINGS = {
    "new-subject": Meaning(
        "Can the action be named for a person the decoder has never met?",
        "the decoder was trained on the other subjects, with all their videos, and tested on those left out",
        "that different people respond alike to these videos.",
        "that the action itself is decoded. The training subjects saw the same videos, so recognising a "
        "video by its scene or its motion is enough to score.",
    ),
    "new-video": Meaning(
        "Can the action be named when both the person and the video are new?",
        "the test subjects and one set of videos were both left out of training",
        "that what is decoded carries over from one video of an action to another.",
        "which part of the action carries it: its videos may also share objects, scenes or motion.",
    ),
    "new-action": Meaning(
        "Can an action be picked out that the decoder was never trained on?",
        "the test subjects and a group of actions were both left out of training, and responses were ranked "
        "within that group",
        "that the video network's features predict responses to unseen actions.",
        "that any action could be named. The choice is among the few that were left out together, so chance "
        "differs from that of the other protocols.",
    ),
    "calibrated": Meaning(
        "Can the action be named after a calibration scan of the new person?",
        "the decoder was trained on the other subjects, and was given each test subject's labelled responses "
        "to videos that were not scored",
        "what can be decoded once a person has given labelled responses to other videos.",
        "that decoding works with no labels from that person, or for videos that no training subject saw.",
    ),
    "within-subject": Meaning(
        "Can the action be named from the same person's other scans?",
        "each run of a subject (or, with one run, each set of videos) was tested after training on that "
        "subject's others",
        "that a person's responses repeat from one part of their scans to another.",
        "that the decoder works for anyone else or, if the runs repeat the same videos, for new videos.",
    ),
}
UNSHARED = (
    "which part of the action carries it. Most videos were seen by one subject only, so they are new too."
)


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


def p_value(p: float, bound: bool = False) -> str:
    """Write a p-value. A bound is rounded up, so that it stays one.

    >>> p_value(0.005), p_value(0.0002), p_value(0.0121, bound=True)
    ('0.005', '< 0.001', '≤ 0.013')
    """
    if math.isnan(p):
        return ""
    if bound:
        return f"≤ {math.ceil(p * 1000 - 1e-6) / 1000:.3f}"
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_statement(row: pd.Series) -> str:
    """Write an experiment's p-value as a statement: from permutations if they ran, and else the bound."""
    text = p_value(row["p"]) or p_value(row["p_bound"], bound=True)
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
    row, named, meaning = summary_of(results, found), names_actions(found), MEANINGS[found.protocol]
    mean, low, high, chance = row[
        ["top1", "low", "high", "chance"]
        if named
        else ["identify", "identify_low", "identify_high", "chance_identify"]
    ]
    responses = f"{count(row['samples'], 'response')} from {count(row['subjects'], 'subject')}"
    videos = count(found.samples["videos"].mean(), "unseen video")
    if named:
        sentences = [
            f"The decoder “{title_of(found)}” named the right action out of {1 / chance:,.0f} for "
            f"{percent(mean)} of {responses}.",
            _verdict(row),
        ]
        if row["chance5"] < 1:
            sentences.append(
                f"The right action was among its first five for {percent(row['top5'])} "
                f"(chance {percent(row['chance5'])})."
            )
        if found.protocol == "new-action":
            sentences.append(
                f"It picked out the very video among {videos} for {percent(row['identify'])} (95% interval "
                f"{span(row['identify_low'], row['identify_high'])}, chance {percent(row['chance_identify'])})."
            )
    else:
        sentences = [
            f"The decoder “{title_of(found)}” picked out the right video among {videos} for {percent(mean)} "
            f"of {responses}.",
            f"The interval {'lies above' if low > chance else 'does not lie above'} chance. No p-value is "
            "computed for this measure, and the actions could not be named: the features have no readout "
            "for them.",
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
    shared = (found.samples.groupby("stimulus")["subject"].nunique() > 1).mean() >= 0.5
    limit = UNSHARED if found.protocol == "new-subject" and not shared else meaning.limit
    figures = percent(mean), span(low, high), percent(chance), p_statement(row)
    strict = percent(row["top1_strict"]) if found.scaling == "subject" else ""
    return Answer(found.protocol, title_of(found), meaning, limit, *figures, strict, sentences, others)


def _verdict(row: pd.Series) -> str:
    refitted = row["permutations"] > 0
    test = (
        f"{p_statement(row)}, from {count(row['permutations'], 'refit')} on permuted labels"
        if refitted
        else f"{p_statement(row)}, a conservative bound, as no permutation test ran"
    )
    if refitted and row["p"] * (row["permutations"] + 1) < 1.5:
        test += ", none of which did as well"
    if not row["p" if refitted else "p_bound"] <= ALPHA:
        hint = "" if refitted else " Set evaluation.permutations for a more sensitive test."
        return f"This cannot be told from chance ({test}).{hint}"
    if row["low"] <= row["chance"]:
        return (
            f"This is above chance in these data ({test}), but the interval, which is for a "
            "repeat of the whole study, includes chance."
        )
    return f"This is above chance ({test})."
