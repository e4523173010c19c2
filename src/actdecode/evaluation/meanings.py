"""A protocol in words. Every sentence follows from what its folds held out."""

from collections.abc import Sequence
from dataclasses import replace

from actdecode.data import Responses
from actdecode.data.findings import Meaning
from actdecode.data.responses import GIVEN_ACTION
from actdecode.evaluation.folds import Fold
from actdecode.evaluation.novelty import Novelty


def meaning_of(
    responses: Responses, folds: Sequence[Fold], train: str = "", test: str = "", within: str = ""
) -> Meaning:
    """Describe some folds. `train` and `test` are their filters in words, and `within` what has its own decoder."""
    new, noun = Novelty.of(responses, folds), "label" if GIVEN_ACTION in responses.samples else "action"
    meaning = in_words(new, _split(new, folds, train, test, within), noun)
    if train == test or new.calibrated:
        return meaning
    rest = "samples of every kind" if folds[0].held_out else "the other samples"
    source, target = train or rest, test or rest
    return replace(
        meaning,
        question=f"Does a decoder trained on {source} carry over to {target}{', in a new person' * new.subjects}?",
        shows=f"that what was learnt from {source} also holds for {target}.",
    )


def in_words(new: Novelty, split: str, noun: str = "action") -> Meaning:
    """Return what is asked and shown where some things are new. `noun` is the word for what is decoded."""
    question, shows, limit = _question(new, noun), _shows(new, noun), _limit(new, noun)
    return Meaning(question, split, shows, limit, new.repeated_videos, new.actions, new.calibrated)


def _repeats(new: Novelty) -> float:
    """Return the share of the test samples whose stimulus was learnt from."""
    return max(new.repeated_videos, new.own_videos)


def _question(new: Novelty, noun: str) -> str:
    if new.actions:
        return f"Can {noun}s be picked out that the decoder was never trained on?"
    if new.subjects and not (new.calibrated or _repeats(new)):
        return f"Can the {noun} be named when both the person and the stimulus are new?"
    named = f"Can the {noun} be named{'' if _repeats(new) else ' in new stimuli,'}"
    if new.calibrated:
        return f"{named} after a calibration scan of the new person?"
    return f"{named} for a person the decoder {'has never met' if new.subjects else 'was trained on'}?"


def _shows(new: Novelty, noun: str) -> str:
    if new.actions:
        return f"that the features predict responses to unseen {noun}s."
    if new.calibrated:
        which = "these stimuli at other times" if new.own_videos else "other stimuli"
        return f"what can be decoded once a person has given labelled responses to {which}."
    if not _repeats(new):
        return f"that what is decoded carries over to other stimuli with the same {noun}."
    if new.subjects:
        return "that different people respond alike to these stimuli."
    return "that a person's responses repeat from one part of their scans to another."


def _limit(new: Novelty, noun: str) -> str:
    if new.actions:
        text = f"that any {noun} could be named. The choice is only among those that were left out together."
    elif share := _repeats(new):
        some = f"For {min(max(share, 0.01), 0.99):.0%} of the test responses, the stimulus"
        text = (
            f"that the {noun} itself is decoded. {'Every tested stimulus' if share == 1 else some} was also learnt "
            "from, so it is enough to recognise the stimulus, as a video may be by its scene or its motion."
        )
    else:
        text = (
            f"what carries the {noun}. No tested stimulus was learnt from, but those with one {noun} may also share "
            "other things, such as objects, scenes or motion."
        )
    if new.calibrated:
        return f"{text} Nor does it show that decoding works with no labels from that person."
    return text if new.subjects else f"{text} Nor does it show that the decoder works for anyone else."


def _split(new: Novelty, folds: Sequence[Fold], train: str, test: str, within: str) -> str:
    ways = [" and each ".join(nouns) for nouns in dict.fromkeys(fold.held_out for fold in folds) if nouns]
    ways = [way.replace(GIVEN_ACTION, "value of the column “action”") for way in ways]
    if ways:
        clauses = [f"each {', or else each '.join(ways)} was left out of training in turn, and tested"]
    else:
        clauses = [
            f"the decoder was tested on {'samples' if len(folds) == 1 else 'folds'} left out of its training"
        ]
    if within:
        clauses.append(f"each {within} had a decoder of its own")
    if train:
        clauses.append(f"training used only the samples with {train}")
    if test:
        clauses.append(f"only the samples with {test} were tested")
    if new.calibrated:
        which = "from other scans or moments" if new.own_videos else "to stimuli other than those tested"
        clauses.append(f"the decoder was also given each test subject's labelled responses {which}")
    if new.actions:
        clauses.append("responses were ranked among the actions that were left out together")
    return "; ".join(clauses)
