"""What the page opens with: each protocol's result in sentences, and the limits of them all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from actdecode.data import Predictions
from actdecode.data.findings import Meaning
from actdecode.report import choosing
from actdecode.report.choosing import caveat, names_actions, summary_of
from actdecode.report.measures import main_measure, measure_title, measures_of, score_of
from actdecode.report.tables import has_several_actions
from actdecode.report.wording import between, count, in_words, noun_of, p_statement, percent, span, title_of
from actdecode.study.results import Results


@dataclass(frozen=True)
class Answer:
    """One protocol's result, ready for the page. `ruling` is the verdict as a sentence."""

    protocol: str
    decoder: str
    meaning: Meaning
    verdict: str
    ruling: str
    accuracy: str
    choice: str
    interval: str
    chance: str
    p: str
    strict: str
    balanced: str
    sentences: list[str]
    others: list[str]


def answers(results: Results) -> list[Answer]:
    """Return an `answer` for each protocol."""
    return [answer(results, found) for found in choosing.leading(results)]


def answer(results: Results, found: Predictions) -> Answer:
    """Return what the page opens with for one experiment."""
    row, named = summary_of(results, found), names_actions(found)
    main = score_of(found, row, main_measure(found))
    opening, *details = *_scores(found, row), *_scaling(found, row)
    return Answer(
        protocol=found.protocol,
        decoder=title_of(found),
        meaning=found.meaning,
        verdict=row["verdict"],
        ruling=_ruling(found, row),
        accuracy=percent(main.mean),
        choice=_choice(found),
        interval=span(main.low, main.high),
        chance=percent(main.chance),
        p=p_statement(row),
        strict=percent(row["top1_strict"]) if named and found.scaling == "subject" else "",
        balanced=percent(row["balanced"]) if "balanced" in measures_of(found, row) else "",
        sentences=[opening, row["reason"]] if caveat(found) else [opening, *details],
        others=list(_others(results, found)),
    )


def _choice(found: Predictions) -> str:
    """Say how many candidates each answer was chosen from."""
    if not names_actions(found):
        return f"{between(found.samples['videos'])} unseen stimuli"
    candidates = np.isfinite(found.log_probabilities).sum(axis=1)
    return f"{between(candidates[candidates > 0])} {noun_of(found)}s"


def _ruling(found: Predictions, row: pd.Series) -> str:
    grounds = p_statement(row)
    if row["p"] > found.significance.p:
        grounds += ", corrected across regions"
    if not names_actions(found):
        grounds += f", for matching a stimulus of the right {noun_of(found)}"
    return {
        "above chance": f"This is above chance ({grounds}).",
        "not above chance": f"This is not above chance ({grounds}).",
        "confounded": "This score is confounded, and is no evidence of decoding.",
        "not tested": "This score was not tested against chance, so it supports no claim.",
    }[row["verdict"]]


def _scores(found: Predictions, row: pd.Series) -> Iterator[str]:
    noun, which = noun_of(found), "a" if has_several_actions(found) else "the"
    responses = f"{count(row['samples'], 'response')} from {count(row['subjects'], 'subject')}"
    if names_actions(found):
        done = f"named {which} right one of {_choice(found)}"
    else:
        done = f"picked out the right one of {_choice(found)}"
    yield (
        f"The decoder “{title_of(found)}” was tested on {responses}. It {done} "
        f"{percent(row[main_measure(found)])} of the time."
    )
    if not names_actions(found):
        yield f"It could not name the {noun}s, for want of features with a readout for them."
    elif has_several_actions(found):
        yield f"Some responses have several {noun}s, and any of them counts as right."

    videos = between(found.samples["videos"])
    kinds = f"{'sets of ' * has_several_actions(found)}{noun}s"
    openings = {
        "balanced": f"Some {kinds} are commoner than others. With each weighted alike, the accuracy is",
        "top5": f"Its first five answers held {which} right {noun} for",
        "identify": f"It picked out the very stimulus among {videos} unseen ones for",
    }
    for measure in measures_of(found, row)[1:]:
        opening = openings.get(measure, f"{measure_title(found, measure)}:")
        yield f"{opening} {score_of(found, row, measure)}."


def _scaling(found: Predictions, row: pd.Series) -> Iterator[str]:
    if found.scaling != "subject":
        return
    yield "Where there were enough of them, a subject's test responses were scaled by their own mean and spread."
    if names_actions(found):
        yield f"With strict scaling, which takes nothing from them, top-1 is {percent(row['top1_strict'])}."
    else:
        yield "Identification was not scored with strict scaling."


def _others(results: Results, found: Predictions) -> Iterator[str]:
    """Yield the other decoders' scores under the same protocol, each with its verdict."""
    for other in choosing.main_experiments(results):
        if other.protocol == found.protocol and other is not found:
            row = summary_of(results, other)
            if score := percent(row[main_measure(found)]):
                yield f"{title_of(other)} ({score}, {row['verdict']})"


def candidates(results: Results) -> list[str]:
    """Explain, where it is so, why a decoder chose among fewer actions than the study has."""
    data, groups = results.record.data, dict[str, list[str]]()
    for found in filter(names_actions, choosing.leading(results)):
        if found.meaning.zero_shot:
            reason = "each choice was only among those that were left out of training together"
        elif len(found.actions) < data["actions"]:
            reason = f"only {len(found.actions):,} were candidates: the others had no stimuli in training"
            if data["calibration_stimuli"]:
                reason += ", apart from any marked for calibration"
        else:
            continue
        groups.setdefault(reason, []).append(found.protocol)
    if not groups:
        return []
    total = count(data["actions"], noun_of(results.predictions[0]))
    return [f"The study has {total}.", *(f"Under {in_words(names)}, {why}." for why, names in groups.items())]


def limits(results: Results) -> list[str]:
    """Return the limits that the study states, and then those that follow from its design."""
    stated, leaders = list(results.record.settings["about"]["limits"]), choosing.leading(results)
    if repeating := [found.protocol for found in leaders if found.meaning.repeated_videos]:
        stated.append(
            f"Under {in_words(repeating)}, tested stimuli were also trained on, so a score may come from "
            f"recognising the stimulus rather than its {noun_of(leaders[0])}."
        )
    if results.record.data["subjects"] == 1:
        stated.append("There is one subject, so nothing here is known to hold for anyone else.")
    return stated


def cautions(results: Results) -> list[str]:
    """Say under which protocols the scores are no result."""
    endings = {
        "confounded": "are confounded: they are no evidence of decoding",
        "not tested": "were not tested against chance: they support no claim",
    }
    sentences = []
    for verdict, ending in endings.items():
        if names := [found.protocol for found in choosing.leading(results) if caveat(found) == verdict]:
            sentences.append(f"The scores under {in_words(names)} {ending}.")
    return sentences
