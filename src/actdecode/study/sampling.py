"""What a study's other settings ask of its time series."""

from actdecode.evaluation.protocols import PRESETS
from actdecode.fmri import Source
from actdecode.fmri.timeseries.settings import Sampling
from actdecode.study.settings import Study
from actdecode.video.joined import each_backbone


def source_of(study: Study) -> Source:
    """Return a study's `[responses]`. Time series are told which columns it reads, and whether it aligns."""
    source = study.responses
    if not isinstance(source, Sampling):
        return source
    needs = {
        "keep_volumes": source.keep_volumes or any(_aligns(study, name) for name in study.decoders),
        "text_columns": tuple(dict.fromkeys([*source.text_columns, *_texts(study)])),
        "separated_columns": (*source.separated_columns, study.stimuli.action_column),
    }
    return source.model_copy(update=needs)


def _aligns(study: Study, decoder: str) -> bool:
    entry, known = study.decoders[decoder], PRESETS | study.protocols
    names = entry.protocols or study.evaluation.protocols or study.protocols
    # A protocol from outside may calibrate without saying so.
    calibrates = any(getattr(known[name], "calibrate", True) for name in names)
    return entry.align == "shared" or (entry.align == "auto" and calibrates)


def _texts(study: Study) -> list[str]:
    """Return the columns of the events that features are taken from."""
    used = [backbone for backbone in map(study.backbone, study.decoders) if backbone]
    each = [one for network in used for one in each_backbone(network)]
    return [one.text for one in each if one.text and not one.table]
