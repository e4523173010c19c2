"""A fitted estimator as plain arrays and numbers, so that a decoder's file needs no pickle."""

import inspect
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from actdecode.data import InputError
from actdecode.data.codec import storable
from actdecode.decode.models.outside.tables import SCORE_FUNCTIONS, name_of, resolve


@storable
@dataclass(frozen=True, eq=False)
class Named:
    """An estimator's class and its attributes; or, with no attributes, a function."""

    name: str
    attributes: dict[str, Any] | None


def to_plain(value: Any) -> Named | np.ndarray:
    """Return what the codec can store in place of a value that it cannot, or say that there is nothing."""
    if isinstance(value, np.ndarray) and all(isinstance(item, str) for item in value.flat):
        return value.astype(str)
    if inspect.isfunction(value) and name_of(value) in SCORE_FUNCTIONS:
        return Named(name_of(value), None)
    kind = type(value)
    importable = getattr(sys.modules.get(kind.__module__), kind.__qualname__, None) is kind
    if (
        hasattr(value, "get_params")
        and hasattr(value, "fit")
        and importable
        and kind.__module__ != "__main__"
    ):
        return Named(name_of(kind), value.__getstate__() or {})
    raise InputError(
        f"This decoder cannot be saved, because its model holds a {name_of(kind)}. A decoder's file never holds "
        "code, so it takes only importable estimators whose state is plain arrays, as that of linear models is."
    )


def from_plain(value: Any) -> Any:
    """Undo `to_plain`, at any depth."""
    match value:
        case Named(name, None):
            return resolve(name)
        case Named(name, dict() as attributes):
            estimator = object.__new__(resolve(name))
            vars(estimator).update(from_plain(attributes))
            return estimator
        case dict():
            return {key: from_plain(item) for key, item in value.items()}
        case list() | tuple():
            return type(value)(map(from_plain, value))
    return value
