"""The methods, written from the record of what ran."""

from collections.abc import Iterator

from actdecode.data.findings import Meaning
from actdecode.data.grids import template
from actdecode.report import choosing, explanations
from actdecode.report.answer import candidates, limits
from actdecode.report.inference import describe_statistics
from actdecode.report.inputs import describe_responses
from actdecode.report.recipes import describe_decoders
from actdecode.report.wording import count, in_words
from actdecode.study.results import Results

CONTROLS = {
    "size-matched": "Size-matched controls used one random draw of as many voxels as the smallest region has.",
    "ceiling": "The ceiling is the accuracy of the network's readout on the stimuli's true features.",
    "random-features": "Random-feature controls used a random code for each action, plus noise for each stimulus.",
}


def describe_methods(results: Results) -> list[tuple[str, str]]:
    """Return the methods as paragraphs, each with its heading."""
    paragraphs = [
        ("Responses", " ".join(describe_responses(results))),
        *((f"Decoder “{name}”", recipe) for name, recipe in describe_decoders(results)),
        ("Evaluation", " ".join(_evaluation(results))),
        ("Statistics", " ".join(describe_statistics(results))),
        (
            "Limits",
            " ".join(limit if limit.endswith(tuple(".!?")) else f"{limit}." for limit in limits(results)),
        ),
    ]
    return [(heading, text) for heading, text in paragraphs if text]


def _repeats(meaning: Meaning) -> str:
    if meaning.repeated_videos == 0:
        return "No tested stimulus was in its fold's training data."
    if meaning.repeated_videos == 1:
        return "Every tested stimulus was also in its fold's training data."
    share = min(max(meaning.repeated_videos, 0.01), 0.99)
    return f"For {share:.0%} of the test responses, the stimulus was also in the fold's training data."


def _evaluation(results: Results) -> Iterator[str]:
    for found in choosing.leading(results):
        folds = count(found.samples["fold"].nunique(), "fold")
        yield f"Under {found.protocol} ({folds}), {found.meaning.split}. {_repeats(found.meaning)}"
    yield from candidates(results)
    yield (
        "No decoder saw its fold's test labels when it was fitted and tuned. That does not cover what was done "
        "to the data beforehand, such as any choice of voxels."
    )
    rois = {found.tags.region for found in results.predictions}
    if regions := {name: what for name, what in results.record.regions.items() if name in rois}:
        talairach = results.space and template(results.space.name) == "Talairach"
        brodmann = talairach and any(what.startswith("Brodmann") for what in regions.values())
        atlas = ", with Brodmann areas from the Talairach Daemon (Lancaster et al. 2000)" if brodmann else ""
        yield f"The regions were {in_words([f'{name} ({what})' for name, what in regions.items()])}{atlas}."
    yield from (text for kind, text in CONTROLS.items() if kind in choosing.control_kinds(results))
    yield from explanations.describe(results)
