"""Fitting a decoder to keep."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from actdecode.data import InputError, Readout
from actdecode.data.findings import WHOLE
from actdecode.decode import Fitted
from actdecode.fmri.timeseries import TimeSeries
from actdecode.store.compute import Compute
from actdecode.store.typed import validate
from actdecode.study.plan import Plan
from actdecode.study.regions import region_responses
from actdecode.study.running import planned_features
from actdecode.study.sampling import source_of
from actdecode.study.settings import Study
from actdecode.video import Backbone


def fit_study(study: Study | str | Path, decoder: str = "default", region: str = WHOLE) -> Fitted:
    """Fit one of a study's decoders on all of its responses.

    Parameters
    ----------
    study
        Its settings, its TOML file, or the folder that holds its ``study.toml``.
    decoder
        The decoder's name in the study.
    region
        The region whose voxels to use, or ``all``.

    Returns
    -------
    Fitted
        Ready to `Fitted.predict` and to `Fitted.save`.
    """
    plan = Plan.of(study, [decoder])
    plan.study.require_region(region)
    backbone, everything = plan.analyses[0].backbone, plan.read()
    responses = region_responses(plan.study, everything, region)
    recipe, source = plan.study.decoders[decoder].recipe, source_of(plan.study)
    features = planned_features(plan, responses)
    fitted = recipe.fit(responses, features, seed=plan.study.evaluation.seed, device=plan.runner.device)
    return replace(
        fitted,
        space=fitted.space and everything.space,
        backbone=backbone.backbone if backbone and backbone.open_vocabulary else "",
        sampling=source.portable() if isinstance(source, TimeSeries) else "",
    )


def describe(fitted: Fitted, actions: Sequence[str]) -> Readout:
    """Return what any action names mean to a decoder's video-text backbone, to pass to `Fitted.predict`.

    Parameters
    ----------
    fitted
        A decoder from `fit_study`, whose backbone reads text.
    actions
        The names to rank, in plain words.

    Returns
    -------
    Readout
        With an (actions, units) weight.
    """
    if not fitted.backbone:
        raise InputError(
            "This decoder knows only its own actions. To rank any names, fit it with a video-text backbone, "
            "such as [features] backbone = 'microsoft/xclip-base-patch32'."
        )
    # The name comes from a file, and a backbone can also be a Python module: `describe` loads none of those.
    backbone = validate(Backbone, {"backbone": fitted.backbone}, "What the decoder was fitted with", Path())
    return backbone.describe(actions, Compute().runner())
