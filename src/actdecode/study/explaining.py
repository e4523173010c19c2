"""Where, why and how much data. It runs once the scores are in, and no failure here costs them."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import Features, Predictions
from actdecode.data.findings import ALPHA, WHOLE
from actdecode.evaluation.curves import CURVES, CurveName
from actdecode.evaluation.loop import content
from actdecode.inspection.encoding import Encoding
from actdecode.inspection.importance import importance_of
from actdecode.inspection.searchlight import USUAL, Searchlight
from actdecode.store.digest import digest
from actdecode.study.checking import Checked
from actdecode.study.describing import Described
from actdecode.study.regions import region_responses
from actdecode.study.results import Map
from actdecode.video.joined import Network

VERSION = 1
"""Raise this whenever a change alters what is computed here, so that cached results are not reused."""
OVERALL = "all actions"
MOST_VALUES = 50_000_000
"""Importance maps that would hold more than this together are kept only over all actions."""


def explain(
    checked: Checked,
    predictions: Sequence[Predictions],
    features: Mapping[Network, Features],
    described: Described,
) -> None:
    """Add to what is `described` the importance maps, and all else that the study asks for."""
    with described.attempt("The importance map"):
        described.maps |= _importance(checked, predictions)
    if searchlight := checked.questions.searchlight:
        with described.attempt("The searchlight"):
            _search(checked, searchlight, described)
    for encoding in checked.questions.encodings:
        with described.attempt(f"The encoding models under {encoding.design.name!r}"):
            _encode(checked, encoding, features, described)
    for name in checked.questions.curves:
        with described.attempt(f"The curve {name!r}"):
            described.curves = pd.concat(
                [described.curves, _curve(checked, name, features)], ignore_index=True
            )


def _importance(checked: Checked, predictions: Sequence[Predictions]) -> dict[str, Map]:
    """Map the first experiment that names actions: one map for all, or one for each subject's own voxels."""
    named = [p for p in predictions if not p.tags.control and np.isfinite(p.log_probabilities).any()]
    if not named:
        return {}
    found = min(named, key=lambda p: (p.meaning.zero_shot, p.tags.region != WHOLE))
    design = checked.designs[found.protocol]
    responses = design.labelling(region_responses(checked.plan.study, checked.responses, found.tags.region))
    subjects = [None] if responses.shares_space else found.samples["subject"].unique().tolist()
    each_action = len(subjects) * len(found.actions) * responses.values.shape[1] <= MOST_VALUES

    maps: dict[str, Map] = {}
    for subject in subjects:
        name = "importance" + ("" if subject is None else "_" + re.sub(r"[^\w-]", "-", subject)[:100])
        while name.lower() in map(str.lower, maps):
            name += "-"
        own = importance_of(found, design, responses, subject)
        labels = (OVERALL, *own.actions) if each_action else (OVERALL,)
        values = np.vstack([own.overall, own.patterns])[: len(labels)]
        maps[name] = Map(labels, values, own.space, found.name)
    return maps


def _search(checked: Checked, searchlight: Searchlight, described: Described) -> None:
    asked, runner, design = checked.plan.study.evaluation, checked.plan.runner, searchlight.design
    permutations, why_not = USUAL if asked.permutations is None else asked.permutations, ""
    if design.confound:
        why_not = f"the protocol {design.name!r} is confounded"
    elif design.obstacle or 1 / (1 + permutations) > ALPHA:
        why_not = f"no p-value could reach {ALPHA}"
    elif asked.permutations is None and not searchlight.is_quick:
        why_not = f"its permutations would take long. To run them, set evaluation.permutations = {USUAL}"
    if why_not and permutations:
        described.notes.append(f"The searchlight has no p-values, because {why_not}.")
        permutations = 0

    inputs = content(design.responses), design.folds, searchlight.null, checked.questions.meshes
    key = digest("searchlight", VERSION, inputs, asked.searchlight, permutations, asked.seed)
    found = runner.cache.through(key, partial(searchlight.run, permutations, asked.seed, runner))
    described.maps["searchlight"] = Map((design.name,), found.accuracy[None])
    if found.p is not None:
        test = f"{permutations:,} relabellings, in which {searchlight.null.relabelling}"
        described.maps["searchlight_p"] = Map((design.name,), found.p[None], source=(test,))


def _encode(
    checked: Checked, encoding: Encoding, features: Mapping[Network, Features], described: Described
) -> None:
    """Add each backbone's rows to the table. The maps are those of the first protocol."""
    plan, design, names = checked.plan, encoding.design, _backbone_names(features)
    found = {names[network]: encoding.run(own, plan.runner) for network, own in features.items()}
    tables = {(design.name, name): own.table(plan.study.regions) for name, own in found.items()}
    table = pd.concat(tables, names=["protocol", "backbone"]).reset_index(["protocol", "backbone"])
    table["repeated_videos"] = design.meaning.repeated_videos
    described.encoding = pd.concat([described.encoding, table], ignore_index=True)
    if checked.responses.shares_space and "encoding" not in described.maps:
        labels = tuple(f"{name}: {layer}" for name, own in found.items() for layer in own.layers)
        described.maps["encoding"] = Map(labels, np.vstack([own.correlations for own in found.values()]))
        if np.isfinite(ceiling := next(iter(found.values())).ceiling).any():
            described.maps["ceiling"] = Map((design.name,), ceiling[None])


def _backbone_names(features: Mapping[Network, Features]) -> dict[Network, str]:
    """Name each network as the study does, and number those that differ only in their other settings."""
    names = pd.Series(
        [" + ".join(Path(part).name for part in network.backbone.split(" + ")) for network in features]
    )
    numbered = names + " (" + (names.groupby(names).cumcount() + 1).astype(str) + ")"
    return dict(zip(features, numbered.where(names.duplicated(keep=False), names), strict=True))


def _curve(checked: Checked, name: CurveName, features: Mapping[Network, Features]) -> pd.DataFrame:
    plan, analysis, design = checked.plan, checked.plan.analyses[0], checked.questions.curves[name]
    region = analysis.main_region
    responses = region_responses(plan.study, checked.responses, region)
    given = features[analysis.backbone] if analysis.backbone else None
    table = CURVES[name].run(plan.experiment(analysis.name, design, responses, given))
    labels = {"curve": name, "decoder": analysis.name, "protocol": design.name, "roi": region}
    return pd.DataFrame(labels, table.index).join(table).assign(confounded=bool(design.confound))
