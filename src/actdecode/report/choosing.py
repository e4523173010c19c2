"""Which experiments the report shows where. The choice goes by tags and order, never by score."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from actdecode.data import InputError, Predictions, suggest
from actdecode.data.findings import WHOLE
from actdecode.study.results import Results
from actdecode.study.tables import summary_table


@dataclass(frozen=True, eq=False)
class Experiments:
    """Predictions that come from no study, with the `summary` that `Results` would have."""

    predictions: list[Predictions]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per experiment."""
        return summary_table(self.predictions)


Scored = Results | Experiments
Drawable = Scored | Predictions | Sequence[Predictions] | Mapping[str, Predictions]


def gathered(given: Drawable) -> Scored:
    """Return what a figure was given as one object. A mapping names the decoders; namesakes are numbered."""
    if isinstance(given, Results | Experiments):
        return given
    listed: list[tuple[str, Any]]
    if isinstance(given, Mapping):
        listed = [(str(name), found) for name, found in given.items()]
    else:
        listed = [("", found) for found in (given if isinstance(given, list | tuple) else [given])]
    if not listed or not all(isinstance(found, Predictions) for _, found in listed):
        raise InputError("A figure takes Results, Predictions, or a list or dictionary of Predictions.")
    predictions, seen = [], Counter[tuple[str, str, str]]()
    for name, found in listed:
        seen[found.name] += 1
        if not name and seen[found.name] > 1:
            name = f"{found.tags.decoder} {seen[found.name]}"
        predictions.append(found.tagged(decoder=name) if name else found)
    return Experiments(predictions)


def is_control(found: Predictions) -> bool:
    """Say whether an experiment is there only to be compared with another."""
    return bool(found.tags.control)


def names_actions(found: Predictions) -> bool:
    """Say whether the decoder could rank the actions. Without a readout, it cannot rank unseen ones."""
    return bool(found.outcomes["top1"].notna().any())


def caveat(found: Predictions) -> str:
    """Return ``confounded`` or ``not tested`` if an experiment's score is no result, and else nothing."""
    verdict = found.significance.verdict
    return verdict if verdict in ("confounded", "not tested") else ""


def decoders_of(results: Scored) -> list[str]:
    """Return the decoders that ran, controls aside, with `default` first."""
    names = dict.fromkeys(found.decoder for found in results.predictions if not is_control(found))
    names = names or dict.fromkeys(found.decoder for found in results.predictions)
    return sorted(names, key=lambda name: name != "default")


def protocols_of(results: Scored) -> list[str]:
    """Return the protocols in the order in which they ran."""
    return list(dict.fromkeys(found.protocol for found in results.predictions))


def main_experiments(results: Scored, decoders: Sequence[str] | None = None) -> list[Predictions]:
    """Return each protocol's experiments for some decoders: on all voxels, or else on their first region."""
    first: dict[tuple[str, str], Predictions] = {}
    for found in sorted(results.predictions, key=lambda found: (is_control(found), found.roi != WHOLE)):
        first.setdefault((found.protocol, found.decoder), found)
    known = dict.fromkeys(decoder for _, decoder in first)
    for name in decoders or ():
        if name not in known:
            raise InputError(f"There are no results for the decoder {name!r}. {suggest(name, known)}")
    names = dict.fromkeys(decoders or decoders_of(results))
    wanted = [(protocol, name) for protocol in protocols_of(results) for name in names]
    return [first[pair] for pair in wanted if pair in first]


def side_by_side(results: Scored, decoders: Sequence[str] | None = None) -> list[Predictions]:
    """Return `main_experiments` without the protocols that only one decoder ran, unless that is all of them."""
    experiments = main_experiments(results, decoders)
    counts = Counter(found.protocol for found in experiments)
    return [found for found in experiments if counts[found.protocol] > 1] or experiments


def leading(results: Scored, decoder: str | None = None) -> list[Predictions]:
    """Return one experiment for each protocol: this decoder's, or else that of the first to run it."""
    leaders: dict[str, Predictions] = {}
    for found in main_experiments(results, [decoder] if decoder else None):
        leaders.setdefault(found.protocol, found)
    return list(leaders.values())


def naming(results: Scored, decoder: str | None = None, protocol: str | None = None) -> list[Predictions]:
    """Return those of `leading` that rank actions, under one protocol or all. There is at least one.

    Those whose score is no result come last.
    """
    leaders = sorted(leading(results, decoder), key=lambda found: bool(caveat(found)))
    named = {found.protocol: found for found in leaders if names_actions(found)}
    if not named:
        raise InputError("This figure needs a decoder that ranks actions, but these only identify videos.")
    if protocol and protocol not in named:
        raise InputError(f"No actions were ranked under {protocol!r}. {suggest(protocol, named)}")
    return [named[protocol]] if protocol else list(named.values())


def detailed(named: Sequence[Predictions]) -> list[Predictions]:
    """Return the experiments whose confusions are shown: the first, and the first on new videos of known actions."""
    on_new_videos = [p for p in named if not (p.meaning.repeated_videos or p.meaning.zero_shot)]
    return list(dict.fromkeys([named[0], *on_new_videos[:1]]))


def comparisons_of(results: Results) -> dict[str, list[str]]:
    """Return the study's lists of two or more decoders that ran; if it has none, one list of all."""
    ran = decoders_of(results)
    asked = {
        title: [name for name in dict.fromkeys(names) if name in ran]
        for title, names in results.record.settings["comparisons"].items()
    }
    kept = {title: names for title, names in asked.items() if len(names) > 1}
    return kept or ({"All decoders": ran} if len(ran) > 1 else {})


def control_kinds(results: Scored) -> set[str]:
    """Return the kinds of control that ran."""
    return {found.tags.control for found in results.predictions if is_control(found)}


def controls_of(results: Results) -> list[str]:
    """Return the controls that are decoders, each after the decoders that it speaks of."""
    ceiling = [p.decoder for p in results.predictions if p.tags.control == "ceiling"][:1]
    random = {p.tags.decoder: p.decoder for p in results.predictions if p.tags.control == "random-features"}
    names = []
    for name in decoders_of(results):
        if name in random:
            names += [name, random[name]]
        elif ceiling and name in results.record.backbones:
            names.append(name)
    return names + ceiling


def by_region(results: Scored) -> dict[tuple[str, str], list[Predictions]]:
    """Return the experiments of each decoder and protocol that ran on several regions, controls in place."""
    groups: dict[tuple[str, str], list[Predictions]] = {}
    for found in results.predictions:
        groups.setdefault((found.decoder, found.protocol), []).append(found)
    regions = dict.fromkeys([WHOLE, *(found.tags.region for found in results.predictions)])
    places = {name: place for place, name in enumerate(regions)}
    return {
        name: sorted(group, key=lambda found: (places[found.tags.region], is_control(found)))
        for name, group in groups.items()
        if len(group) > 1
    }


def summaries_of(results: Scored, experiments: Sequence[Predictions]) -> pd.DataFrame:
    """Return some experiments' rows of the summary. A region's ``p`` and ``verdict`` are the corrected ones."""
    return results.summary.iloc[[results.predictions.index(found) for found in experiments]]


def summary_of(results: Scored, found: Predictions) -> pd.Series:
    """Return an experiment's row of `summaries_of`."""
    return summaries_of(results, [found]).iloc[0]
