"""A study's features, with a readout that speaks of the study's own actions."""

from dataclasses import replace

import numpy as np

from actdecode.data import Features, InputError, listing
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
    backbone.check(stimuli.clips())


def load_features(
    backbone: Backbone, stimuli: StimulusTable, runner: Runner, preview: bool = False
) -> Features:
    """Return the stimuli's features. A `preview` has the right layers and readout, from the first clip alone."""
    clips = stimuli.clips()
    features = backbone.extract(clips[:1] if preview else clips, runner)
    if preview:
        layers = {
            name: np.broadcast_to(layer, (len(clips), layer.shape[1]))
            for name, layer in features.layers.items()
        }
        features = replace(features, stimuli=tuple(clip.name for clip in clips), layers=layers)
    if backbone.open_vocabulary:
        readout = backbone.describe(sorted(stimuli.rows["action"].unique()), runner)
        return replace(features, readout=readout if readout.layer in features.layers else None)
    if features.readout is None:
        return features
    readout, classes = features.readout, stimuli.classes()
    known = {action: name for action, name in classes.items() if readout.rows([name])[0] >= 0}
    if 2 * len(known) > len(
        classes
    ):  # the column is in this readout's vocabulary, so any other name is a slip
        readout.select(classes)
    return replace(features, readout=readout.extended(readout.select(known)))
