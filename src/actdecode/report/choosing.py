"""Which experiments the report shows where. The choice goes by name and order, never by score."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from actdecode.data import InputError, Predictions, suggest
from actdecode.data.findings import CEILING, MATCHED, RANDOM, WHOLE
from actdecode.evaluation.protocols import PRESETS
from actdecode.study.results import Results


def is_control(found: Predictions) -> bool:
    """Say whether an experiment is there only to be compared with another."""
    return bool(found.tags.control)


def names_actions(found: Predictions) -> bool:
    """Say whether the decoder could rank the actions. Without a readout, it cannot rank unseen ones."""
    return bool(found.outcomes["top1"].notna().any())


def decoders_of(results: Results) -> list[str]:
    """Return the decoders that ran, controls aside, with `default` first."""
    names = dict.fromkeys(found.decoder for found in results.predictions if not is_control(found))
    return sorted(names, key=lambda name: name != "default")


def main_experiments(results: Results, decoders: Sequence[str] | None = None) -> list[Predictions]:
    """Return each protocol's experiments for some decoders: on all voxels, or else on their first region."""
    first: dict[tuple[str, str], Predictions] = {}
    for found in sorted(results.predictions, key=lambda found: found.roi != WHOLE):
        first.setdefault((found.protocol, found.decoder), found)
    known = dict.fromkeys(decoder for _, decoder in first)
    for name in decoders or ():
        if name not in known:
            raise InputError(f"There are no results for the decoder {name!r}. {suggest(name, known)}")
    names = dict.fromkeys(decoders or decoders_of(results))
    protocols = dict.fromkeys([*PRESETS, *(protocol for protocol, _ in first)])
    return [first[protocol, name] for protocol in protocols for name in names if (protocol, name) in first]


def side_by_side(results: Results, decoders: Sequence[str] | None = None) -> list[Predictions]:
    """Return `main_experiments` without the protocols that only one decoder ran, unless that is all of them."""
    experiments = main_experiments(results, decoders)
    counts = Counter(found.protocol for found in experiments)
    return [found for found in experiments if counts[found.protocol] > 1] or experiments


def leading(results: Results, decoder: str | None = None) -> list[Predictions]:
    """Return one experiment for each protocol: this decoder's, or else that of the first to run it."""
    leaders: dict[str, Predictions] = {}
    for found in main_experiments(results, [decoder] if decoder else None):
        leaders.setdefault(found.protocol, found)
    return list(leaders.values())


def naming(results: Results, decoder: str | None = None, protocol: str | None = None) -> list[Predictions]:
    """Return those of `leading` that rank actions, under one protocol or all. There is at least one."""
    named = {found.protocol: found for found in leading(results, decoder) if names_actions(found)}
    if not named:
        raise InputError("This figure needs a decoder that ranks actions, but these only identify videos.")
    if protocol and protocol not in named:
        raise InputError(f"No actions were ranked under {protocol!r}. {suggest(protocol, named)}")
    return [named[protocol]] if protocol else list(named.values())


def comparisons_of(results: Results) -> dict[str, list[str]]:
    """Return the study's lists of two or more decoders that ran; if it has none, one list of all."""
    ran = decoders_of(results)
    asked = {
        title: [name for name in dict.fromkeys(names) if name in ran]
        for title, names in results.record.settings["comparisons"].items()
    }
    kept = {title: names for title, names in asked.items() if len(names) > 1}
    return kept or ({"All decoders": ran} if len(ran) > 1 else {})


def controls_of(results: Results) -> list[str]:
    """Return the controls that are decoders, each after the decoders that it speaks of."""
    ran, names = {found.decoder for found in results.predictions}, []
    for name in decoders_of(results):
        if name + RANDOM in ran:
            names += [name, name + RANDOM]
        elif CEILING in ran and name in results.record.backbones:
            names.append(name)
    return names + [CEILING] * (CEILING in ran)


def by_region(results: Results) -> dict[tuple[str, str], list[Predictions]]:
    """Return the experiments of each decoder and protocol that ran on several regions, controls in place."""
    groups: dict[tuple[str, str], list[Predictions]] = {}
    for found in results.predictions:
        groups.setdefault((found.decoder, found.protocol), []).append(found)
    places = {name: place for place, name in enumerate([WHOLE, *results.record.regions])}
    return {
        name: sorted(group, key=lambda p: (places.get(p.roi.removesuffix(MATCHED), len(places)), p.roi))
        for name, group in groups.items()
        if len(group) > 1
    }


def summary_of(results: Results, found: Predictions) -> pd.Series:
    """Return an experiment's row of the summary."""
    return results.summary.iloc[results.predictions.index(found)]
