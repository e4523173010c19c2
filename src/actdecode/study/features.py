"""A study's features, with a readout that speaks of the study's own actions."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from actdecode.data import Features, InputError, Readout, listing, suggest
from actdecode.data.names import plain_words, split_actions
from actdecode.store.fetched import fetched
from actdecode.store.runner import Runner
from actdecode.store.tables import blanked
from actdecode.study.stimuli import StimulusTable
from actdecode.video import Backbone, Backbones, Clip, join_features
from actdecode.video.joined import each_backbone


def check_features(backbone: Backbone | Backbones, stimuli: StimulusTable) -> None:
    """Refuse stimuli that a backbone cannot read."""
    for one in each_backbone(backbone):
        one.check(_clips(one, stimuli))


def load_features(
    backbone: Backbone | Backbones, stimuli: StimulusTable, runner: Runner, preview: bool = False
) -> Features:
    """Return the stimuli's features. A `preview` has the right layers and readout, but no values."""
    actions = sorted({action for cell in stimuli.rows["action"].unique() for action in split_actions(cell)})
    if isinstance(backbone, Backbones):
        parts = {name: load_features(one, stimuli, runner, preview) for name, one in backbone.named.items()}
        return join_features(parts, actions)
    features = (backbone.outline if preview else backbone.extract)(_clips(backbone, stimuli), runner)
    if _unnamed(backbone, stimuli):
        name, layer = list(features.layers.items())[-1]
        return replace(
            features, readout=Readout(name, features.stimuli, layer, np.zeros(len(layer), np.float32))
        )
    if backbone.open_vocabulary:
        readout = backbone.describe(actions, runner)
        return replace(features, readout=readout if readout.layer in features.layers else None)
    if features.readout is None:
        return features
    readout, classes = features.readout, stimuli.classes()
    known = {action: name for action, name in classes.items() if readout.rows([name])[0] >= 0}
    # If most of the column is in this readout's vocabulary, any other name is a slip: `select` refuses it.
    if 2 * len(known) > len(classes):
        readout.select(classes)
    return replace(features, readout=readout.extended(readout.select(known)))


def _unnamed(backbone: Backbone, stimuli: StimulusTable) -> bool:
    """Say whether each action is just a described stimulus or a film's window, known only by its own features."""
    rows = stimuli.rows
    return bool(
        (backbone.text or "volumes" in rows or "film" in rows) and (rows["action"] == rows["stimulus"]).all()
    )


def _clips(backbone: Backbone, stimuli: StimulusTable) -> list[Clip]:
    """Return the stimuli with what the backbone reads of each: its file, or its text."""
    rows, source = stimuli.rows, stimuli.path or "The study"
    if backbone.needs_files and len(bare := rows["stimulus"][rows["file"] == ""]):
        raise InputError(
            f"{source} gives no file for the stimuli {listing(bare)}, and the backbone {backbone.backbone} needs "
            "one for each. Fill in the stimulus table's 'file' column."
        )
    for file in rows["file"].unique() if backbone.needs_files else ():
        fetched(Path(file), ", or remove [features] to decode without the videos")
    if not backbone.text or backbone.table:
        return stimuli.clips()
    if (column := plain_words(backbone.text)) not in rows:
        raise InputError(
            f"{source} has no column {backbone.text!r} with one text for each stimulus. "
            f"{suggest(column, rows.columns)} If the texts are in another file, name it in features.table."
        )
    # A cell may have several descriptions, one to a line.
    texts = [tuple(filter(str.strip, cell.splitlines())) for cell in blanked(rows[column].astype(str))]
    return [replace(clip, texts=own) for clip, own in zip(stimuli.clips(), texts, strict=True)]
