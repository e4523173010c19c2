"""Protocols, the fold loop and statistics."""

from actdecode.evaluation.evaluating import evaluate, permutation_test
from actdecode.evaluation.folds import Split
from actdecode.evaluation.partitions import Folds
from actdecode.evaluation.protocols import HoldOut, Protocol
from actdecode.evaluation.statistics import compare, interval

__all__ = ["Folds", "HoldOut", "Protocol", "Split", "compare", "evaluate", "interval", "permutation_test"]
