"""About how much memory a fold needs, from sizes alone, so that what cannot fit is refused before it starts."""

from collections.abc import Sequence

import numpy as np

from actdecode.data import Responses
from actdecode.decode import KNN, Decoder, Ridge, Templates
from actdecode.decode.training import ENOUGH_VALIDATION, INNER_FOLDS
from actdecode.decode.whitening import MOST_RESIDUALS, MOST_VALUES
from actdecode.evaluation.protocols import Fold


def memory_needed(decoder: Decoder, responses: Responses, folds: Sequence[Fold]) -> float:
    """Return the largest fold's peak in bytes, beyond the responses themselves."""
    fold = max(folds, key=lambda fold: len(fold.train))
    train, voxels = responses.samples.iloc[fold.train], max(map(len, responses.spaces.values()))
    repeats = train["stimulus"].value_counts()
    if isinstance(decoder.model, Templates):
        units = (repeats > 1).sum() + min((repeats == 1).sum(), train["action"].nunique())
        fitting = _templates(len(train), int(units), voxels)
    else:
        fitting = _regression(decoder, int((train["role"] != "calibration").sum()), voxels)
    testing = 4 * voxels * (3 * len(repeats) + 5 * len(fold.test) + 14 * len(fold.calibration))
    if isinstance(decoder.model, KNN):
        fitting += 32 * len(train) * len(fold.test)
    return 4 * voxels * len(train) * (2 if decoder.select else 1) + max(fitting, testing)


def _templates(samples: int, units: int, voxels: int) -> float:
    """Each inner fold holds its templates and residuals raw and filtered, beside their inner products."""
    residuals = min(samples, MOST_RESIDUALS, MOST_VALUES // max(voxels, 1))
    splits = np.clip(np.ceil(INNER_FOLDS * ENOUGH_VALIDATION / samples), 1, INNER_FOLDS)
    rows = (2 * splits + 1.5) * (units + residuals) + 3 * min(samples, 2 * ENOUGH_VALIDATION)
    return 4 * voxels * rows + splits * (100 * units**2 + 12 * residuals**2)


def _regression(decoder: Decoder, samples: int, voxels: int) -> float:
    """The scaled rows, then the larger of finding components and fitting the model on them."""
    model, inputs = decoder.model, min(decoder.components, samples) if decoder.components else voxels
    if isinstance(model, Ridge):
        fitting = (52 if model.alpha else 110) * samples**2
    elif isinstance(model, KNN):
        fitting = 16 * samples * inputs
    else:
        assert not isinstance(model, Templates)
        mixed = samples * (2 if decoder.mixup else 1)
        fitting = 8 * samples * inputs + 24 * (inputs + mixed) * model.hidden[0]
        fitting += 12 * mixed * min(samples, 2 * inputs)
    return 4 * samples * voxels + max(fitting, 40 * samples**2 if decoder.components else 0)
