"""Decode from fMRI which action a person saw in a video."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from actdecode.data import Features, InputError, Metric, Predictions, Readout, Responses, Space
    from actdecode.datasets.simulation import Simulation
    from actdecode.decode import KNN, MLP, Decoder, Fitted, Mixup, Reliable, Ridge, Templates, load_decoder
    from actdecode.decode.estimator import ActionClassifier
    from actdecode.evaluation import (
        Folds,
        HoldOut,
        Protocol,
        Split,
        compare,
        evaluate,
        interval,
        permutation_test,
    )
    from actdecode.inspection import encode, importance_map, searchlight_map, searchlight_test
    from actdecode.store.runner import Runner
    from actdecode.study import Results, Study, describe, fit_study, load_data, load_study, run_study
    from actdecode.video import Backbone, Clip, read_features

_HOMES = {
    "data": ["Features", "InputError", "Metric", "Predictions", "Readout", "Responses", "Space"],
    "datasets.simulation": ["Simulation"],
    "decode": ["KNN", "MLP", "Decoder", "Fitted", "Mixup", "Reliable", "Ridge", "Templates", "load_decoder"],
    "decode.estimator": ["ActionClassifier"],
    "evaluation": [
        "Folds",
        "HoldOut",
        "Protocol",
        "Split",
        "compare",
        "evaluate",
        "interval",
        "permutation_test",
    ],
    "inspection": ["encode", "importance_map", "searchlight_map", "searchlight_test"],
    "store.runner": ["Runner"],
    "study": ["Results", "Study", "describe", "fit_study", "load_data", "load_study", "run_study"],
    "video": ["Backbone", "Clip", "read_features"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> object:
    """Import a public name when it is first used, so that the command line starts quickly."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
