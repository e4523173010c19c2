"""Each decoder's recipe in sentences, from its settings and from what its folds used."""

from collections.abc import Iterator
from typing import Any

from actdecode.data import Predictions
from actdecode.decode.models import describe_model
from actdecode.decode.preprocessing.scaling import FEWEST_TO_SCALE, LARGEST_SHARE
from actdecode.report.choosing import main_experiments
from actdecode.report.wording import count, in_words
from actdecode.study.results import Results

Table = dict[str, Any]

SOURCES = {
    "x3d": "Feichtenhofer 2020",
    "i3d": "Carreira & Zisserman 2017",
    "c3d": "Tran et al. 2015",
    "xclip": "Ni et al. 2022",
    "motion energy": "Adelson & Bergen 1985",
    "non-local": "Wang et al. 2018",
}


def describe_decoders(results: Results) -> Iterator[tuple[str, str]]:
    """Yield each decoder's name and recipe. One that is much like an earlier one gives only its differences."""
    earlier: dict[str, dict[str, str]] = {}
    for name, settings in results.record.settings["decoders"].items():
        steps = _steps(results, name, settings)
        kin = [other for other in earlier if earlier[other].keys() <= steps.keys()]
        like = max(kin, key=lambda other: len(earlier[other].items() & steps.items()), default="")
        changes = [text for step, text in steps.items() if earlier.get(like, {}).get(step) != text]
        if like and 0 < len(changes) <= 2:
            yield name, " ".join([f"As “{like}”, with this difference.", *changes])
        else:
            yield name, " ".join(steps.values())
        earlier[name] = steps


def _steps(results: Results, name: str, settings: Table) -> dict[str, str]:
    ran, backbone = main_experiments(results, [name]), results.record.backbones.get(name, "")
    calibrated = [found.protocol for found in ran if found.meaning.calibrated]
    steps = {
        "selection": _selection(settings.get("select"), ran[0]),
        "scaling": _scaling(settings, ran),
        "components": _components(settings, ran[0]),
        "model": _model(settings),
        "mixup": _mixup(settings.get("mixup")),
        "features": backbone and _features(settings, backbone, ran),
        "readout": _readout(results.record.naming.get(name, ""), settings),
        "alignment": _on_film(ran) or (_alignment(results, settings, calibrated) if calibrated else ""),
    }
    return {step: text for step, text in steps.items() if text}


def _selection(select: Table | None, found: Predictions) -> str:
    if select is None:
        return ""
    kinds = {"auto": "within-set or cross-set (as the data allowed)", "both": "within-set or cross-set"}
    cutoff = "the point where the patterns' reliability levelled off"
    return (
        f"In each fold, voxels were kept if their {kinds.get(select['kind'], select['kind'])} reliability in "
        f"the training data exceeded {cutoff if select['cutoff'] == 'auto' else select['cutoff']} (Tarhan & "
        f"Konkle 2019), which left {count(found.details['voxels'], 'voxel')} on average under {found.protocol}."
    )


def _scaling(settings: Table, ran: list[Predictions]) -> str:
    if settings["scaling"] == "none":
        return "Responses were not scaled."
    text = (
        "Each training subject's voxels were centred and divided by their standard deviation, shrunk toward "
        "that of the median voxel."
    )
    if settings["scaling"] == "subject":
        text += (
            " If subjects had several runs, these were centred too: in full where the runs showed the actions "
            "alike, and otherwise as far as that helped on held-out parts of the training data."
        )
    if own := [found.protocol for found in ran if found.scaling == "subject"]:
        text += (
            f" Under {in_words(own)}, each subject's test responses in a fold were scaled likewise by their "
            f"own mean and spread. That was skipped if they numbered fewer than the least of {FEWEST_TO_SCALE}, the "
            "number of actions and a usual run's length, or if one action made up more than "
            f"{LARGEST_SHARE:.0%} of them but not of the training data. The strict figures use the training data's "
            "mean and spread instead."
        )
    if strict := [p.protocol for p in ran if p.scaling == "strict" and not p.meaning.calibrated]:
        text += (
            f" Under {in_words(strict)}, test responses were scaled by the training data's mean and spread."
        )
    return text


def _components(settings: Table, found: Predictions) -> str:
    if not (asked := settings.get("components")):
        return ""
    used = found.details.get("components") or asked
    capped = f" ({asked:,} were asked for, which is more than the rank)" if used < asked else ""
    return f"The voxels were reduced to {count(used, 'principal component')} of the training data{capped}."


def _model(settings: Table) -> str:
    target = "the video features" if settings["target"] == "features" else "an indicator of each action"
    return describe_model(settings["model"], target)


def _mixup(mixup: Table | None) -> str:
    if mixup is None:
        return ""
    share = mixup.get("weight", f"drawn from Beta({mixup['alpha']:g}, {mixup['alpha']:g})")
    return (
        "To each training sample was added its blend with another subject's response to the same action "
        f"(mixup, with a weight {'of ' * ('weight' in mixup)}{share}; Zhang et al. 2018)."
    )


def _cited(backbone: str) -> str:
    cited = "; ".join(source for word, source in SOURCES.items() if word in backbone.lower())
    return backbone + (f" ({cited})" if cited else "")


def _features(settings: Table, backbone: str, ran: list[Predictions]) -> str:
    network = "; and ".join(map(_cited, backbone.split("; and ")))
    layers = f", in {in_words(settings['layers'])}" if settings["layers"] else ""
    if settings["target"] == "features":
        return f"Features came from {network}{layers}."
    if all(found.meaning.repeated_videos == 1 for found in ran):
        return ""  # videos that have templates of their own need no features
    return (
        "Templates for unseen videos and actions were predicted from the known ones by kernel regression, "
        f"over the actions and over features from {network}{layers}."
    )


def _readout(naming: str, settings: Table) -> str:
    readout = "Predicted features were named by the network's readout, after Zhang et al. 2025."
    return {
        "nearest": "Predicted features were named by the action whose training videos had the most similar "
        "features.",
        "readout": readout,
        "head": f"{readout} The target was first projected on an orthonormal basis of {settings['head']} "
        "dimensions (more, if there were more actions) that holds the actions' classifier weights. This "
        "training-free head is a departure from Zhang et al. 2025, who fine-tuned a narrow layer.",
    }.get(naming, "")


def _on_film(ran: list[Predictions]) -> str:
    if not (aligned := [found for found in ran if "time_bins" in found.details]):
        return ""
    dimensions = in_words(f"{found.details['shared_dimensions']:g}" for found in aligned)
    text = (
        f"Under {in_words(found.protocol for found in aligned)}, the training subjects were first mapped into a "
        "shared space, by ridge-regularised multiset canonical correlation analysis of the volumes of the stimuli "
        f"that they had in common. Its penalty and its number of dimensions ({dimensions} on average) were chosen "
        "in the training data. A test subject was mapped into it by ridge regression on their calibration volumes."
    )
    if binned := [found for found in aligned if found.details["time_bins"] > 1]:
        text += (
            f" Under {in_words(found.protocol for found in binned)}, the model read each response's means over "
            f"{binned[0].details['time_bins']:g} equal stretches of time, not one mean."
        )
    return text


def _alignment(results: Results, settings: Table, protocols: list[str]) -> str:
    uses = [] if settings["scaling"] == "none" else ["set their scaling"]
    if settings["align"] == "shared" or (settings["align"] == "auto" and results.space is None):
        uses.append(
            "were used to map them, by kernel ridge regression, into a shared space of the main ways in "
            "which the videos' responses differed"
        )
    elif settings["align"] == "auto":
        uses.append(
            "were used to align them to the group, by ridge regression in overlapping patches of voxels"
        )
    used = in_words(uses) or "were not used"
    return f"Under {in_words(protocols)}, a test subject's calibration responses {used}."
