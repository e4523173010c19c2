"""Fitting a decoder to keep, and using it on new responses."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import InputError, Readout, Responses, suggest
from actdecode.decode import Fitted
from actdecode.decode.fitted import Videos
from actdecode.fmri import read_image, read_mask
from actdecode.fmri.betas.table import Table
from actdecode.store.compute import Compute
from actdecode.store.tables import plain_name
from actdecode.study.features import load_features
from actdecode.study.loading import load_study
from actdecode.study.plan import Plan
from actdecode.study.regions import region_responses
from actdecode.study.settings import WHOLE, Study
from actdecode.video import Backbone

TABLES = (".csv", ".tsv", ".txt")


def fit_study(study: Study | str | Path, decoder: str = "default", region: str = WHOLE) -> Fitted:
    """Fit one of a study's decoders on all of its responses."""
    plan = Plan.of(study if isinstance(study, Study) else load_study(study), [decoder])
    if region not in (regions := [WHOLE, *plan.study.regions]):
        raise InputError(f"The study has no region {region!r}. {suggest(region, regions)}")
    backbone, everything = plan.analyses[0].backbone, plan.read()
    features = load_features(backbone, plan.stimuli, plan.runner) if backbone else None
    responses, recipe = region_responses(plan.study, everything, region), plan.study.decoders[decoder].recipe
    fitted = recipe.fit(responses, features, seed=plan.study.evaluation.seed, device=plan.runner.device)
    return replace(
        fitted,
        space=fitted.space and everything.space,
        backbone=backbone.backbone if backbone and backbone.open_vocabulary else "",
    )


def describe(fitted: Fitted, actions: Sequence[str]) -> Readout:
    """Return what any action names mean to a decoder's video-text backbone, to pass to `Fitted.predict`."""
    if not fitted.backbone:
        raise InputError(
            "This decoder knows only its own actions. To rank any names, fit it with a video-text backbone, "
            "such as [features] backbone = 'microsoft/xclip-base-patch32'."
        )
    # The name comes from a file, and a backbone can also be a Python module: `describe` loads none of those.
    return Backbone(backbone=fitted.backbone).describe(actions, Compute().runner())


def read_responses(paths: Sequence[Path], mask: Path | None, fitted: Fitted) -> Responses:
    """Read a table of responses, or the rows of some images. Stimuli take the decoder's spelling."""
    if len(paths) == 1 and paths[0].suffix.lower() in TABLES:
        responses = Table(table=paths[0], mask=(mask,) if mask else ()).read(Compute().runner())
        spelt = {plain_name(name): name for name in fitted.videos.tolist()}
        stimuli = responses.samples["stimulus"].map(lambda name: spelt.get(plain_name(name), name))
        return replace(responses, samples=responses.samples.assign(stimulus=stimuli))
    hemispheres = all(path.suffix.lower() == ".gii" for path in paths)
    parts = []
    for group in [paths] if hemispheres else [[path] for path in paths]:
        values, space = read_image(group, read_mask(mask) if mask else None)
        rows = [f"{group[0].name}[{row}]" for row in range(len(values))]
        parts.append(Responses.of(values, space, subject="", stimulus="", run=rows, source=group[0]))
    return Responses.concat(parts)


def rank_actions(
    fitted: Fitted, responses: Responses, actions: Sequence[str], videos: Videos, batch: bool, top: int
) -> pd.DataFrame:
    """Return the `top` actions for each response, one to a row, from the likeliest down."""
    named = describe(fitted, actions) if fitted.backbone and fitted.unknown(actions) else actions or None
    tables = []
    for person in map(responses.subject, responses.subjects):
        try:
            probabilities = fitted.predict(person, named, videos=videos, batch=batch)
        except InputError as error:
            raise InputError(f"{person.samples['source'].iloc[0]}: {error}") from error
        order = np.argsort(-probabilities.to_numpy(), axis=1, kind="stable")[:, :top]
        labels = person.samples.assign(
            response=person.samples["stimulus"].mask(lambda s: s == "", person.samples["run"])
        )
        labels = labels[["subject", "response"]].loc[labels.index.repeat(order.shape[1])]
        tables.append(
            labels.assign(
                rank=np.tile(np.arange(order.shape[1]) + 1, len(order)),
                action=probabilities.columns.to_numpy()[order.ravel()],
                probability=np.take_along_axis(probabilities.to_numpy(), order, 1).ravel(),
            )
        )
    table = pd.concat(tables, ignore_index=True)
    return table if any(responses.subjects) else table.drop(columns="subject")
