"""Carrying out a study."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd

from actdecode.data import Array, Features, InputError, Predictions, Responses
from actdecode.data.predictions import CEILING, MATCHED, RANDOM, WHOLE
from actdecode.evaluation.controls import ceiling, random_features
from actdecode.evaluation.loop import Experiment
from actdecode.evaluation.permutation import null_scores, usual_permutations
from actdecode.study.describing import check_data, draw_maps, keep_record, make_thumbnails, survey
from actdecode.study.features import load_features
from actdecode.study.plan import Analysis, Plan
from actdecode.study.regions import region_responses
from actdecode.study.results import Name, Results
from actdecode.study.settings import Study
from actdecode.video import Backbone


def run_study(study: Study | str | Path, decoders: Sequence[str] = ()) -> Results:
    """Check a study, then run some of its decoders, or all. Finished work is cached, and is not done again."""
    plan = Plan.of(study, decoders)
    plan.folds()
    features = {backbone: load_features(backbone, plan.stimuli, plan.runner) for backbone in plan.backbones}
    responses = plan.read()

    predictions: dict[Name, Predictions] = {}
    nulls: dict[Name, Array] = {}
    failures = []
    for analysis in plan.analyses:
        for name, experiment in _experiments(plan, analysis, responses, features):
            title = ", ".join(part for part in name if part != WHOLE)
            try:
                predictions[name] = replace(experiment.predictions(title), decoder=name[0], roi=name[2])
                permutations = analysis.permutations
                permutations = usual_permutations(experiment) if permutations is None else permutations
                if permutations and predictions[name].outcomes["top1"].notna().all():
                    nulls[name] = null_scores(experiment, permutations, f"{title}: permutations")
            except InputError as error:  # the other experiments still run, and their work is kept
                failures.append(InputError(f"{title}: {error}"))
            if "ceiling" in analysis.controls and name[0] == analysis.name and _has_ceiling(experiment):
                predictions.setdefault((CEILING, experiment.protocol, WHOLE), ceiling(experiment))
    if failures:
        raise failures[0]

    found = survey(plan, responses)
    subjects, notes = check_data(plan, responses, found)
    return Results(
        predictions=list(predictions.values()),
        nulls=nulls,
        record=keep_record(plan, responses, features, notes),
        subjects=subjects,
        curve=found.get("curve", pd.DataFrame()),
        maps=draw_maps(plan, responses, found),
        space=responses.space if responses.shares_space else None,
        thumbnails=make_thumbnails(plan),
    )


def _experiments(
    plan: Plan, analysis: Analysis, responses: Responses, features: dict[Backbone, Features]
) -> Iterator[tuple[Name, Experiment]]:
    """Yield a decoder's experiments and those of its controls, by decoder, protocol and region."""
    true = features[analysis.backbone] if analysis.backbone else None
    variants = {analysis.name: true}
    if true and "random-features" in analysis.controls:
        variants[analysis.name + RANDOM] = random_features(true, responses, plan.study.evaluation.seed)
    matching = "size-matched" in analysis.controls and analysis.regions != (WHOLE,)
    for matched, region in product((False, True) if matching else (False,), analysis.regions):
        inside = region_responses(plan.study, responses, region, matched)
        roi = region + MATCHED if matched else region
        for (decoder, given), protocol in product(variants.items(), analysis.protocols):
            if decoder == analysis.name or roi == WHOLE:
                yield (decoder, protocol, roi), plan.experiment(analysis.name, protocol, inside, given)


def _has_ceiling(experiment: Experiment) -> bool:
    features = experiment.job.features
    if not (features and features.readout and features.readout.layer in features.layers):
        return False
    return all((features.readout.rows(fold.actions) >= 0).all() for fold in experiment.folds)
