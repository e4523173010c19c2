"""What a report says besides the scores: data checks, maps, pictures, and a record of what ran."""

import platform
from contextlib import suppress
from functools import partial
from importlib import metadata

import numpy as np
import pandas as pd

from actdecode.data import Array, Arrays, Features, InputError, Responses, listing
from actdecode.decode.select import cutoff_curve, reliability_map
from actdecode.evaluation.mapping import action_patterns, searchlight_map, typicality
from actdecode.store.digest import digest
from actdecode.study.plan import Plan
from actdecode.study.results import Map, Record
from actdecode.video import Backbone, Clip, thumbnail
from actdecode.video.clips import contents
from actdecode.video.threads import ahead, attempt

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


def survey(plan: Plan, responses: Responses) -> Arrays:
    """Return what the checks and the maps need of the responses' values. Like all slow work, it is cached."""
    key = digest("survey", VERSION, responses)
    return plan.runner.cache.through(key, partial(_survey, responses))


def _survey(responses: Responses) -> Arrays:
    spans = (np.ptp(responses.subject(subject).values, axis=0) for subject in responses.subjects)
    found = {"constant": np.array([(span == 0).sum() for span in spans])}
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


def check_data(plan: Plan, responses: Responses, found: Arrays) -> tuple[pd.DataFrame, list[str]]:
    """Return a row of checks for each subject, and what they show, in sentences. `found` is the `survey`."""
    people, notes = responses.samples.groupby("subject"), list(responses.notes)
    table = pd.DataFrame({"samples": people.size(), "stimuli": people["stimulus"].nunique()}).loc[
        responses.subjects
    ]
    table["missing"] = responses.samples["stimulus"].nunique() - table["stimuli"]
    table["voxels"] = [len(responses.spaces[subject]) for subject in table.index]
    table["constant"], table["typicality"] = found["constant"], found.get("typicality", np.nan)
    table["outlying"] = False
    if "typicality" in found:
        usual = table["typicality"].median()
        gap = usual - table["typicality"]
        table["outlying"] = gap > max(OUTLYING * 1.4826 * gap.abs().median(), abs(usual) / 2, 0.02)
    if len(short := table.index[table["missing"] > 0]):
        notes.append(f"Some stimuli have no response from {listing(short)}.")
    if len(odd := table.index[table["outlying"]]):
        notes.append(
            f"The responses of {listing(odd)} are far less like the group's than the others' are. "
            "Check their registration and labels."
        )
    clips = [clip for clip in plan.stimuli.clips() if clip.path.is_file()]
    videos = pd.Series(
        [(content, clip.span) for content, clip in zip(contents(clips), clips, strict=True)], dtype=object
    )
    if twins := [clip.name for clip, twin in zip(clips, videos.duplicated(keep=False), strict=True) if twin]:
        notes.append(
            f"The stimuli {listing(twins)} have identical files. If they are the same video, give them one name: "
            "otherwise 'new-video' tests a video that it was trained on."
        )
    return table.reset_index(), notes


def draw_maps(plan: Plan, responses: Responses, found: Arrays) -> dict[str, Map]:
    """Return the maps that the data allow, for display only. `found` is the `survey`."""
    maps, evaluation = {}, plan.study.evaluation
    if "reliability" in found:
        maps["reliability"] = Map(("reliability",), found["reliability"][None])
    if "patterns" in found:
        maps["patterns"] = Map(tuple(found["actions"].tolist()), found["patterns"])
    if evaluation.searchlight and responses.shares_space:
        protocol = plan.analyses[0].protocols[0]
        settings = protocol, evaluation.searchlight, evaluation.folds
        key = digest("searchlight", VERSION, responses, *settings)
        stored = plan.runner.cache.through(key, lambda: {"map": searchlight_map(responses, *settings)})
        maps["searchlight"] = Map((protocol,), stored["map"][None])
    return maps


def make_thumbnails(plan: Plan) -> dict[str, Array]:
    """Return a small picture of the first stimuli that have readable files."""
    clips = [clip for clip in plan.stimuli.clips() if clip.path.is_file()][:MOST_THUMBNAILS]
    key = digest("thumbnails", THUMBNAIL_PIXELS, contents(clips), [clip.span for clip in clips])
    pictures = plan.runner.cache.through(key, partial(_thumbnails, clips, plan.runner.cpus))
    return {clips[int(number)].name: picture for number, picture in pictures.items()}


def _thumbnails(clips: list[Clip], cpus: int) -> Arrays:
    """Pass over a file that cannot be read. No decoder needed it, or it would have been refused before."""
    outcomes = ahead(attempt(partial(thumbnail, size=THUMBNAIL_PIXELS)), clips, cpus)
    return {
        str(number): picture for number, picture in enumerate(outcomes) if isinstance(picture, np.ndarray)
    }


def keep_record(
    plan: Plan, responses: Responses, features: dict[Backbone, Features], notes: list[str]
) -> Record:
    """Return the settings as they ran, with the versions and the inputs' digests."""
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    settings = plan.study.model_dump(mode="json", exclude_none=True, exclude={"compute"})
    decoders = {}
    for analysis in plan.analyses:
        decoders[analysis.name] = settings["decoders"][analysis.name] | {
            "protocols": list(analysis.protocols)
        }
        decoders[analysis.name].pop("like", None)
    settings["comparisons"] = {
        title: [name for name in names if name in decoders]
        for title, names in settings["comparisons"].items()
    }
    digests = {
        "responses": digest(responses.values),
        "labels": digest(
            [responses.label(n) for n in ("subject", "stimulus", "action", "run", "set", "role")]
        ),
    }
    digests |= {f"features: {found.backbone}": digest(found) for found in features.values()}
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
            "actions": responses.samples["action"].nunique(),
            "calibration_stimuli": int((plan.stimuli.rows["role"] == "calibration").sum()),
        },
        notes=notes,
        versions=versions,
        digests=digests,
    )
