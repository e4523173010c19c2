"""What a report says besides the scores: data checks, maps, pictures, and a record of what ran."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd

from actdecode.data import Array, Features, InputError, Responses, listing
from actdecode.data.names import split_actions
from actdecode.decode.select import cutoff_curve, reliability_map
from actdecode.evaluation.loop import content
from actdecode.inspection.maps import action_patterns, typicality
from actdecode.store.digest import digest
from actdecode.study.checking import Checked
from actdecode.study.inputs import study_inputs
from actdecode.study.plan import Plan
from actdecode.study.results import Map, Record
from actdecode.video.clips import contents
from actdecode.video.frames import thumbnails
from actdecode.video.joined import Network

VERSION = 1
"""Raise this whenever a change alters a map or a data check, so that cached ones are not reused."""
LIBRARIES = (
    "actdecode",
    "numpy",
    "scipy",
    "pandas",
    "nibabel",
    "nilearn",
    "torch",
    "av",
    "openvino",
    "transformers",
)
THUMBNAIL_PIXELS = 112
MOST_THUMBNAILS = 400
MOST_PATTERNS = 200
OUTLYING = 3.5
"""Robust standard deviations below the median subject. An outlier also has less than half their typicality."""


@dataclass
class Described:
    """What the data checks and the maps found. Each is as in `Results`."""

    notes: list[str]
    subjects: pd.DataFrame
    curve: pd.DataFrame = field(default_factory=pd.DataFrame)
    encoding: pd.DataFrame = field(default_factory=pd.DataFrame)
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)
    maps: dict[str, Map] = field(default_factory=dict)
    thumbnails: dict[str, Array] = field(default_factory=dict)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Turn a failure into a note. The scores are in by now, and nothing here is worth losing them for."""
        try:
            yield
        except Exception as error:
            self.notes.append(
                f"{what} could not be made, and the scores are unaffected. The cause: {error!r}"
            )


def describe_data(checked: Checked) -> Described:
    """Check the quality of a study's responses, and make its maps and pictures. Like all slow work, it is cached."""
    plan, responses, found = checked.plan, checked.responses, {}
    described = Described(list(responses.notes), pd.DataFrame())
    with described.attempt("The quality checks"):
        key = digest("quality", VERSION, content(responses))
        found = plan.runner.cache.through(key, partial(_measure_quality, responses))
    described.subjects, notes = check_data(plan, responses, found)
    described.notes += notes
    if "reliability" in found:
        described.maps["reliability"] = Map(("reliability",), found["reliability"][None])
        described.curve = found["curve"]
    if "patterns" in found:
        described.maps["patterns"] = Map(tuple(found["actions"].tolist()), found["patterns"])
    with described.attempt("The thumbnails"):
        described.thumbnails = make_thumbnails(plan)
    return described


def _measure_quality(responses: Responses) -> dict[str, Any]:
    spans = (np.ptp(responses.subject(subject).values, axis=0) for subject in responses.subjects)
    found: dict[str, Any] = {"constant": np.array([(span == 0).sum() for span in spans])}
    if not responses.shares_space:
        return found
    if len(responses.subjects) > 2:
        found["typicality"] = pd.Series(typicality(responses)).reindex(responses.subjects).to_numpy(float)
    with suppress(InputError):  # without repeats or sets there is no reliability
        found |= {"reliability": reliability_map(responses), "curve": cutoff_curve(responses)}
    if responses.samples["action"].nunique() <= MOST_PATTERNS:
        actions, found["patterns"] = action_patterns(responses)
        found["actions"] = actions.astype(str)
    return found


def check_data(plan: Plan, responses: Responses, found: dict[str, Any]) -> tuple[pd.DataFrame, list[str]]:
    """Return a row of checks for each subject, and what they show, in sentences."""
    people, notes = responses.samples.groupby("subject"), []
    counts = {"samples": people.size(), "stimuli": people["stimulus"].nunique()}
    table = pd.DataFrame(counts).loc[responses.subjects]
    table["missing"] = responses.samples["stimulus"].nunique() - table["stimuli"]
    table["voxels"] = [len(responses.spaces[subject]) for subject in table.index]
    table["constant"], table["typicality"] = found.get("constant", np.nan), found.get("typicality", np.nan)
    table["outlying"] = False
    if "typicality" in found:
        usual = table["typicality"].median()
        gap = usual - table["typicality"]
        spread = 1.4826 * gap.abs().median()  # the median absolute deviation, as a standard deviation
        table["outlying"] = gap > max(OUTLYING * spread, abs(usual) / 2, 0.02)
    if len(short := table.index[table["missing"] > 0]):
        notes.append(f"Some stimuli have no response from {listing(short)}.")
    if len(odd := table.index[table["outlying"]]):
        notes.append(
            f"The responses of {listing(odd)} are far less like the group's than the others' are. "
            "Check their registration and labels."
        )
    if twins := dict.fromkeys(name for pair in plan.twins for name in pair):
        notes.append(f"The stimuli {listing(twins)} have identical files, or overlapping spans of one.")
    return table.reset_index(), notes


def make_thumbnails(plan: Plan) -> dict[str, Array]:
    """Return a small picture of the first stimuli that have readable files."""
    clips = [clip for clip in plan.stimuli.clips() if clip.path.is_file()][:MOST_THUMBNAILS]
    key = digest("thumbnails", THUMBNAIL_PIXELS, contents(clips), [clip.span for clip in clips])
    pictures = plan.runner.cache.through(key, partial(thumbnails, clips, THUMBNAIL_PIXELS, plan.runner.cpus))
    return {clips[int(number)].name: picture for number, picture in pictures.items()}


def keep_record(
    plan: Plan, responses: Responses, features: dict[Network, Features], notes: list[str]
) -> Record:
    """Return the settings as they ran, with the versions and the inputs' digests."""
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    settings = plan.study.model_dump(mode="json", exclude_none=True, exclude={"compute"})
    decoders = {}
    for analysis in plan.analyses:
        entry = settings["decoders"][analysis.name]
        entry.pop("like", None)  # what it inherited is written out
        decoders[analysis.name] = entry | {"protocols": list(analysis.protocols)}
    settings["comparisons"] = {
        title: [name for name in names if name in decoders]
        for title, names in settings["comparisons"].items()
    }
    digests = {
        "responses": digest(responses.values),
        "labels": digest(responses.samples.drop(columns="source")),
    }
    digests |= {f"features: {found.backbone}": digest(found) for found in features.values()}
    actions = {name for cell in responses.samples["action"].unique() for name in split_actions(cell)}
    return Record(
        settings=settings | {"decoders": decoders},
        backbones={a.name: features[a.backbone].backbone for a in plan.analyses if a.backbone},
        naming={
            a.name: plan.study.decoders[a.name].naming(features[a.backbone])
            for a in plan.analyses
            if a.backbone and plan.study.decoders[a.name].regresses
        },
        regions={name: str(region) for name, region in plan.study.regions.items()},
        data={
            "subjects": len(responses.subjects),
            "samples": len(responses),
            "stimuli": responses.samples["stimulus"].nunique(),
            "actions": len(actions),
            "calibration_stimuli": int((plan.stimuli.rows["role"] == "calibration").sum()),
        },
        notes=notes,
        versions=versions,
        digests=digests,
        inputs=[str(path) for path in study_inputs(plan.study, plan.responses, plan.stimuli)],
    )
