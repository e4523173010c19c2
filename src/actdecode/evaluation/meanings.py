"""A protocol in words. Every sentence follows from what its folds held out."""

from collections.abc import Sequence
from dataclasses import replace

from actdecode.data import Responses
from actdecode.data.findings import Meaning
from actdecode.evaluation.folds import Fold
from actdecode.evaluation.novelty import Novelty


def meaning_of(
    responses: Responses, folds: Sequence[Fold], train: str = "", test: str = "", within: str = ""
) -> Meaning:
    """Describe some folds. `train` and `test` are their filters in words, and `within` what has its own decoder."""
    new = Novelty.of(responses, folds)
    meaning = in_words(new, _split(new, folds, train, test, within))
    if train == test or new.calibrated:
        return meaning
    source, target = train or "the other samples", test or "the other samples"
    return replace(
        meaning,
        question=f"Does a decoder trained on {source} carry over to {target}{', in a new person' * new.subjects}?",
        shows=f"that what was learnt from {source} also holds for {target}.",
    )


def in_words(new: Novelty, split: str) -> Meaning:
    """Return what is asked and shown where some things are new."""
    return Meaning(
        _question(new), split, _shows(new), _limit(new), new.repeated_videos, new.actions, new.calibrated
    )


def _question(new: Novelty) -> str:
    if new.actions:
        return "Can an action be picked out that the decoder was never trained on?"
    if new.calibrated:
        return f"Can the action be named{' in new videos,' * new.videos} after a calibration scan of the new person?"
    if new.subjects and new.videos:
        return "Can the action be named when both the person and the video are new?"
    if new.subjects:
        return "Can the action be named for a person the decoder has never met?"
    return f"Can the action be named{' in new videos,' * new.videos} for a person the decoder was trained on?"


def _shows(new: Novelty) -> str:
    if new.actions:
        return "that the features predict responses to unseen actions."
    if new.calibrated:
        which = "these videos in other scans" if new.own_videos >= 0.5 else "other videos"
        return f"what can be decoded once a person has given labelled responses to {which}."
    if new.videos:
        return "that what is decoded carries over from one video of an action to another."
    if new.subjects:
        return "that different people respond alike to these videos."
    return "that a person's responses repeat from one part of their scans to another."


def _limit(new: Novelty) -> str:
    if new.actions:
        return (
            "that any action could be named. The choice is among those that were left out together, so chance "
            "differs from that of the other protocols."
        )
    if new.repeated_videos == 0 and new.videos:
        text = (
            "which part of the action carries it. No tested video was in the training, but an action's videos "
            "may also share objects, scenes or motion."
        )
    else:
        share = max(new.repeated_videos, new.own_videos)
        which = (
            "Every tested video"
            if share == 1
            else f"For {max(share, 0.01):.0%} of the test responses, the video"
        )
        text = (
            f"that the action itself is decoded. {which} was also learnt from, so recognising a video by its "
            "scene or its motion is enough to score."
        )
    if new.calibrated:
        return f"{text} Nor does it show that decoding works with no labels from that person."
    return text if new.subjects else f"{text} Nor does it show that the decoder works for anyone else."


def _split(new: Novelty, folds: Sequence[Fold], train: str, test: str, within: str) -> str:
    ways = [" and each ".join(nouns) for nouns in dict.fromkeys(fold.held_out for fold in folds) if nouns]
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
        which = "from other scans or moments" if new.own_videos else "to videos other than those tested"
        clauses.append(f"the decoder was also given each test subject's labelled responses {which}")
    if new.actions:
        clauses.append("responses were ranked among the actions that were left out together")
    return "; ".join(clauses)
