"""The methods' paragraph on statistics: intervals, tests against chance, and corrections."""

import re
from collections.abc import Iterator, Sequence

from actdecode.data import Predictions
from actdecode.data.findings import ALPHA
from actdecode.report import choosing
from actdecode.report.wording import in_words, title_of
from actdecode.study.results import Results
from actdecode.study.tables import shares_relabellings

INTERVALS = (
    "The 95% intervals allow for errors that go together, such as those of one subject or of one stimulus "
    "(Cameron et al. 2011), and are Wilson intervals at the effective sample size (Wilson 1927)."
)


def describe_statistics(results: Results) -> Iterator[str]:
    """Yield the sentences on every interval, p-value and verdict that the results have."""
    yield (
        "Accuracies are means over subjects, and tied answers share the credit. Chance is what the same answers "
        "would score if a subject's labels were shuffled."
    )
    yield INTERVALS
    yield from _tests(results)
    if len(results.comparisons):
        yield (
            "Decoders were compared on the same test responses, by a t-test on the same kind of standard "
            "error, corrected over the pairs within each protocol and region (Holm 1979)."
        )
    yield from _corrections(results)


def _tests(results: Results) -> Iterator[str]:
    """Say each sentence of the experiments' own methods once, with the experiments that it holds for."""
    experiments = choosing.main_experiments(results)
    holders: dict[str, list[Predictions]] = {}
    places: dict[str, int] = {}
    for found in experiments:
        for place, sentence in enumerate(re.split(r"(?<=\.) (?=[A-Z])", _method(found))):
            holders.setdefault(sentence, []).append(found)
            places[sentence] = max(place, places.get(sentence, 0))
    last = experiments
    for sentence in sorted(filter(None, holders), key=places.__getitem__):
        if holders[sentence] != last:
            last = holders[sentence]
            sentence = f"{_scope(last, experiments)}, {sentence[0].lower()}{sentence[1:]}"
        yield sentence

    described = {_method(found) for found in experiments}
    if any(_method(found) not in described for found in results.predictions):
        yield "Some regions or controls had other numbers of refits than these, which summary.tsv gives."
    if not all(map(choosing.caveat, experiments)):
        several = len(experiments) > 1
        yield f"A score is called above chance if p ≤ {ALPHA}" + (
            ", with no correction across protocols or decoders." if several else "."
        )


def _method(found: Predictions) -> str:
    """Return how an experiment was tested or, in one sentence, why it was not."""
    test = found.significance
    reason = (test.confound or test.obstacle).split(". ")[0].rstrip(".")
    reason = f"{reason[:1].lower()}{reason[1:]}"
    if test.confound:
        return f"A check of the design alone (Görgen et al. 2018) found a confound, so no test was made: {reason}."
    if choosing.caveat(found):
        return f"The scores could not be tested against chance{': ' if reason else ''}{reason}."
    return test.method


def _scope(some: Sequence[Predictions], experiments: Sequence[Predictions]) -> str:
    """Name some experiments by their protocols, and by their decoders where a protocol has others."""
    if len(some) == len(experiments):
        return "In every case"
    names = []
    for protocol in dict.fromkeys(found.protocol for found in some):
        decoders = [f"“{title_of(found)}”" for found in some if found.protocol == protocol]
        partly = len(decoders) < sum(found.protocol == protocol for found in experiments)
        names.append(f"{protocol} (for {in_words(decoders)})" if partly else protocol)
    return f"Under {in_words(names)}"


def _corrections(results: Results) -> Iterator[str]:
    families = [
        [found for found in group if not choosing.is_control(found)]
        for group in choosing.by_region(results).values()
        if not all(map(choosing.caveat, group))
    ]
    refitted = {shares_relabellings(choosing.summaries_of(results, family)) for family in families}
    ways = {
        True: "by the maximum statistic over shared relabellings (Westfall & Young 1993)",
        False: "by Holm's method (Holm 1979)",
    }
    if refitted:
        how = ", or where there were none ".join(way for key, way in ways.items() if key in refitted)
        yield f"A region's verdict rests on its p-value as corrected across its decoder's regions, {how}."
