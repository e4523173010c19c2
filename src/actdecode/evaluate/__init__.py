"""Protocols, the fold loop and statistics."""

from actdecode.evaluate.loop import evaluate
from actdecode.evaluate.mapping import searchlight_map
from actdecode.evaluate.permutation import permutation_test
from actdecode.evaluate.protocols import Folds
from actdecode.evaluate.statistics import compare, interval

__all__ = ["Folds", "compare", "evaluate", "interval", "permutation_test", "searchlight_map"]
