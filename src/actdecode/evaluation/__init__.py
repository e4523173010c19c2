"""Protocols, the fold loop and statistics."""

from actdecode.evaluation.loop import evaluate
from actdecode.evaluation.mapping import searchlight_map
from actdecode.evaluation.permutation import permutation_test
from actdecode.evaluation.protocols import Folds
from actdecode.evaluation.statistics import compare, interval

__all__ = ["Folds", "compare", "evaluate", "interval", "permutation_test", "searchlight_map"]
