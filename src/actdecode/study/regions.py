"""A study's regions as responses, and their size-matched controls."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from actdecode.data import Array, Responses, Space
from actdecode.data.findings import WHOLE
from actdecode.store.digest import seeded
from actdecode.study.settings import Study


def region_responses(study: Study, responses: Responses, region: str, matched: bool = False) -> Responses:
    """Keep a region's voxels; if `matched`, only as many as the study's smallest region has, drawn at random."""

    def columns(space: Space) -> Array:
        inside = (
            np.arange(len(space)) if region == WHOLE else np.flatnonzero(study.regions[region].columns(space))
        )
        if not matched:
            return inside
        fewest = min(other.columns(space).sum() for other in study.regions.values())
        rng = seeded("size-matched", study.evaluation.seed, region)
        return np.sort(rng.choice(inside, fewest, replace=False))

    return responses if region == WHOLE and not matched else _keep(responses, columns)


def _keep(responses: Responses, columns: Callable[[Space], Array]) -> Responses:
    if responses.shares_space:
        return responses.voxels(columns(responses.space))
    kept = {subject: columns(space) for subject, space in responses.spaces.items()}
    subjects = responses.label("subject")
    values = np.zeros((len(responses), max(map(len, kept.values()))), np.float32)
    for subject, own in kept.items():
        values[subjects == subject, : len(own)] = responses.values[np.ix_(subjects == subject, own)]
    spaces = {subject: responses.spaces[subject][own] for subject, own in kept.items()}
    return replace(responses, values=values, spaces=spaces)
