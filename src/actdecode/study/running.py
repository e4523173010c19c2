"""Carrying out a study."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from actdecode.data import Features, InputError, Predictions, Responses
from actdecode.data.findings import WHOLE, Tags
from actdecode.evaluation.controls import ceiling, has_ceiling, random_features
from actdecode.evaluation.curves import CURVES
from actdecode.evaluation.evaluating import predict
from actdecode.evaluation.labels import features_of
from actdecode.evaluation.loop import Experiment
from actdecode.study.checking import Checked
from actdecode.study.describing import describe_data, keep_record
from actdecode.study.explaining import explain
from actdecode.study.features import load_features
from actdecode.study.plan import Analysis, Plan
from actdecode.study.regions import region_responses
from actdecode.study.results import Results
from actdecode.study.settings import Study
from actdecode.video.joined import Network


def run_study(study: Study | str | Path, decoders: Sequence[str] = ()) -> Results:
    """Check a study, then run some of its decoders, or all. Finished work is cached, and is not done again.

    Parameters
    ----------
    study
        Its settings, its TOML file, or the folder that holds its ``study.toml``.
    decoders
        The names of those to run.
    """
    return run_checked(Checked.of(study, decoders))


def run_checked(checked: Checked) -> Results:
    """Run a study that has passed its checks."""
    plan, responses = checked.plan, checked.responses
    features = {backbone: load_features(backbone, plan.stimuli, plan.runner) for backbone in plan.backbones}

    predictions: dict[tuple[str, str, str], Predictions] = {}
    failures = []
    for analysis in plan.analyses:
        for tags, experiment in _experiments(checked, analysis, features):
            title = _title(tags)
            try:
                found = predict(experiment, title, analysis.permutations, plan.study.evaluation.metrics)
            except InputError as error:  # the other experiments still run, and their work is kept
                failures.append(InputError(f"{title}: {error}"))
                continue
            found = replace(found, tags=replace(tags, training=found.tags.training))
            predictions[found.name] = found
            wanted = "ceiling" in analysis.controls and not tags.control and has_ceiling(experiment)
            if wanted and (top := ceiling(experiment).tagged(label=tags.label)).name not in predictions:
                predictions[top.name] = top
    if failures:
        raise failures[0]

    described = describe_data(checked)
    explain(checked, list(predictions.values()), features, described)
    return Results(
        predictions=list(predictions.values()),
        record=keep_record(plan, responses, features, described.notes),
        subjects=described.subjects,
        curve=described.curve,
        maps=described.maps,
        space=responses.space if responses.shares_space else None,
        thumbnails=described.thumbnails,
        meshes=checked.questions.meshes,
        encoding=described.encoding,
        curves=described.curves,
    )


def load_data(
    study: Study | str | Path, decoder: str = "default", region: str = WHOLE
) -> tuple[Responses, Features | None]:
    """Return a study's responses and features, as `evaluate` and `Decoder.fit` take them.

    Parameters
    ----------
    study
        Its settings, its TOML file, or the folder that holds its ``study.toml``.
    decoder
        The decoder whose features to load. They are None if it uses none.
    region
        The region whose voxels to keep.
    """
    plan = Plan.of(study, [decoder])
    plan.study.require_region(region)
    responses = region_responses(plan.study, plan.read(), region)
    return responses, planned_features(plan, responses)


def planned_features(plan: Plan, responses: Responses) -> Features | None:
    """Return the features of a plan's first decoder, with a row for each stimulus of the responses."""
    backbone = plan.analyses[0].backbone
    return features_of(responses, load_features(backbone, plan.stimuli, plan.runner)) if backbone else None


def _experiments(
    checked: Checked, analysis: Analysis, features: dict[Network, Features]
) -> Iterator[tuple[Tags, Experiment]]:
    """Yield a decoder's experiments and those of its controls."""
    plan, study = checked.plan, checked.plan.study
    true = features[analysis.backbone] if analysis.backbone else None
    matching = "size-matched" in analysis.controls and analysis.regions != (WHOLE,)
    for matched, region in product((False, True) if matching else (False,), analysis.regions):
        inside = region_responses(study, checked.responses, region, matched)
        tags = Tags("", analysis.name, region, "size-matched" if matched else "", study.stimuli.action_column)
        variants = {tags: true}
        if true and "random-features" in analysis.controls and region == WHOLE and not matched:
            variants[replace(tags, control="random-features")] = random_features(
                true, inside, study.evaluation.seed
            )
        for tags, given in variants.items():
            under = partial(plan.experiment, analysis.name, responses=inside, features=given)
            queue: list[Experiment] = []
            if analysis is plan.analyses[0] and region == analysis.main_region and not tags.control:
                for curve, design in checked.questions.curves.items():
                    queue += CURVES[curve].sharing(under(design))
            for name in reversed(analysis.protocols):
                queue = [replace(under(checked.designs[name]), later=queue), *queue]
            for name, experiment in zip(analysis.protocols, queue, strict=False):
                yield replace(tags, protocol=name), experiment


def _title(tags: Tags) -> str:
    parts = [tags.decoder, tags.protocol, "" if tags.region == WHOLE else tags.region, tags.control]
    return ", ".join(filter(None, parts))
