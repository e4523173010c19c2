"""A study's features, with a readout that speaks of the study's own actions."""

from dataclasses import replace
from pathlib import Path

from actdecode.data import Features, InputError, listing
from actdecode.store.fetched import fetched
from actdecode.store.runner import Runner
from actdecode.study.stimuli import StimulusTable
from actdecode.video import Backbone


def check_features(backbone: Backbone, stimuli: StimulusTable) -> None:
    """Refuse stimuli that the backbone cannot read."""
    if backbone.needs_files and len(bare := stimuli.rows["stimulus"][stimuli.rows["file"] == ""]):
        raise InputError(
            f"{stimuli.path or 'The study'} gives no file for the stimuli {listing(bare)}, and the backbone "
            f"{backbone.backbone} needs one for each. Fill in the stimulus table's 'file' column."
        )
    for file in stimuli.rows["file"].unique() if backbone.needs_files else ():
        fetched(Path(file), ", or remove [features] to decode without the videos")
    backbone.check(stimuli.clips())


def load_features(
    backbone: Backbone, stimuli: StimulusTable, runner: Runner, preview: bool = False
) -> Features:
    """Return the stimuli's features. A `preview` has the right layers and readout, but no values."""
    features = (backbone.outline if preview else backbone.extract)(stimuli.clips(), runner)
    if backbone.open_vocabulary:
        readout = backbone.describe(sorted(stimuli.rows["action"].unique()), runner)
        return replace(features, readout=readout if readout.layer in features.layers else None)
    if features.readout is None:
        return features
    readout, classes = features.readout, stimuli.classes()
    known = {action: name for action, name in classes.items() if readout.rows([name])[0] >= 0}
    # If most of the column is in this readout's vocabulary, any other name is a slip: `select` refuses it.
    if 2 * len(known) > len(classes):
        readout.select(classes)
    return replace(features, readout=readout.extended(readout.select(known)))
