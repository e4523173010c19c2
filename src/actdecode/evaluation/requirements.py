"""What a decoder needs of a design. All of it can be told from labels and spaces, before any value is read."""

from dataclasses import replace

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Responses, listing
from actdecode.decode import Decoder
from actdecode.decode.preprocessing.alignment import FEWEST_VIDEOS, require_videos
from actdecode.decode.preprocessing.shared_film import require_shared_volumes, shared_stimuli
from actdecode.evaluation.design import Design, under
from actdecode.evaluation.folds import Fold


def on_volumes(decoder: Decoder, responses: Responses, design: Design) -> tuple[Decoder, Responses]:
    """Align time series on their volumes if the protocol calibrates, and otherwise let the volumes go."""
    expected = "volumes" in responses.samples and not responses.values.size
    if not (design.meaning.calibrated and decoder.align != "none" and (responses.series or expected)):
        return decoder, replace(responses, series=())
    with under(design.name):
        for fold in design.folds:
            shared = shared_stimuli(responses.samples.iloc[fold.train])
            require_shared_volumes(responses.samples.iloc[fold.calibration], shared)
    return decoder.model_copy(update={"align": "shared"}), responses


def require_fit(decoder: Decoder, responses: Responses, design: Design, has_features: bool) -> None:
    """Refuse a decoder that cannot run on a design's folds."""
    calibrated = design.meaning.calibrated
    if design.meaning.zero_shot and not has_features:
        raise InputError(
            "none of the actions that it tests is trained on. If that is not intended, each action needs responses "
            "in two or more runs or separate stretches of time, since one block of it cannot be told from drift. "
            "If it is, it needs video features to reach them: name a backbone under [features], with the model "
            "'templates' or with target = 'features'."
        )
    if decoder.align == "shared" and not calibrated:
        raise InputError("align = 'shared' needs calibration videos, and this protocol has none.")
    by_anatomy = not calibrated or decoder.align == "none" or decoder.select
    subject, stimulus = responses.label("subject"), responses.label("stimulus")
    one_space = responses.shares_space
    for folds in design.siblings:
        train = responses.samples.iloc[folds[0].train]
        if by_anatomy and not one_space:
            _require_one_space(responses, subject[np.r_[folds[0].train, folds[0].test]])
        elif not one_space:
            require_videos(train)
        decoder.check(train, has_features)
        for fold in folds if calibrated else ():
            _require_calibration(fold, subject, stimulus)


def _require_one_space(responses: Responses, subjects: Array) -> None:
    spaces = {name: responses.spaces[name] for name in pd.unique(subjects).tolist()}
    _ = replace(responses, spaces=spaces).space  # its error says who differs


def _require_calibration(fold: Fold, subject: Array, stimulus: Array) -> None:
    shared = fold.calibration[np.isin(stimulus[fold.calibration], stimulus[fold.train])]
    counts = pd.Series(stimulus[shared]).groupby(subject[shared]).nunique()
    if few := [name for name in np.unique(subject[fold.test]) if counts.get(name, 0) < FEWEST_VIDEOS]:
        raise InputError(
            f"each subject needs {FEWEST_VIDEOS} or more calibration videos that other subjects also saw, "
            f"but {listing(few)} has fewer. Give more stimuli the role 'calibration'."
        )
