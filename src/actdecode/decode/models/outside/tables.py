"""scikit-learn estimators as tables of settings, and back."""

import importlib
import inspect
import os
import re
from typing import Any

import numpy as np

from actdecode.data import InputError, suggest
from actdecode.store.settings import CONSENT

PUBLIC = re.compile(r"sklearn(\.(?!conftest|externals|tests)[a-z]\w*)+\.[A-Za-z]\w*")
"""The names that scikit-learn documents."""
SCORE_FUNCTIONS = {
    f"sklearn.feature_selection.{name}" for name in ("chi2", "f_classif", "mutual_info_classif")
}
NONE = "None"
"""Stands for Python's None, which TOML lacks."""


def name_of(thing: Any) -> str:
    """Return the name that a class or function is imported by."""
    module = thing.__module__
    if module.startswith("sklearn."):
        module = module.partition("._")[0]
    return f"{module}.{thing.__qualname__}"


def resolve(name: str) -> Any:
    """Return the class or function of a name. Any but scikit-learn's estimators needs the user's consent."""
    from sklearn.base import BaseEstimator

    inside = name.startswith("sklearn.")
    if not inside:
        _require_consent(f"{name!r} is not part of scikit-learn, so using it would run its code.")
    elif not PUBLIC.fullmatch(name):
        raise InputError(f"{name!r} is not a scikit-learn estimator, as 'sklearn.svm.LinearSVC' is.")
    module, _, attribute = name.rpartition(".")
    try:
        home = importlib.import_module(module)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"{name!r} cannot be imported ({error}). Give a whole name, such as 'sklearn.svm.LinearSVC'."
        ) from error
    if (found := getattr(home, attribute, None)) is None:
        raise InputError(f"There is no {name!r}. {suggest(attribute, getattr(home, '__all__', dir(home)))}")
    estimator = inspect.isclass(found) and issubclass(found, BaseEstimator)
    if inside and not (estimator or name in SCORE_FUNCTIONS):
        raise InputError(f"{name!r} is not a scikit-learn estimator, as 'sklearn.svm.LinearSVC' is.")
    return found


def from_table(table: dict[str, Any]) -> Any:
    """Build the estimator that ``class`` names from the other keys, or a pipeline of a list of ``steps``."""
    from sklearn.pipeline import make_pipeline

    if table.keys() == {"steps"} and isinstance(table["steps"], list):
        return make_pipeline(*map(_from_value, table["steps"]))
    if "class" not in table:
        raise InputError(
            "Name the classifier, as class = 'sklearn.svm.LinearSVC', or give a list of 'steps'."
        )
    name = str(table["class"])
    if not inspect.isclass(estimator := resolve(name)):
        raise InputError(f"{name!r} is not a class.")
    known = {key.lower(): key for key in inspect.signature(estimator).parameters}
    given = {
        known.get(key.lower(), key): _from_value(value) for key, value in table.items() if key != "class"
    }
    if given.get("memory"):
        _require_consent("A pipeline's 'memory' is a folder of pickles, which can run code.")
    try:
        return estimator(**given)
    except TypeError as error:
        hints = [suggest(key, known.values()) for key in given if key not in known.values()]
        raise InputError(" ".join([f"{name}: {error}.", *hints[:1]])) from error


def to_table(estimator: Any) -> dict[str, Any]:
    """Return an estimator's ``class`` and the parameters that differ from their defaults.

    `from_table` undoes this, except for parameters that are no plain values. Those are recorded as text.
    """
    table, defaults = {"class": name_of(type(estimator))}, inspect.signature(type(estimator)).parameters
    for key, value in parameters(estimator).items():
        if key not in defaults or repr(value) != repr(defaults[key].default):
            table[key] = _to_value(value)
    return table


def parameters(estimator: Any) -> dict[str, Any]:
    """Return what an estimator was built with."""
    return estimator.get_params(deep=False) if hasattr(estimator, "get_params") else vars(estimator)


def _from_value(value: Any) -> Any:
    match value:
        case {"class": _} | {"steps": list()}:
            return from_table(value)
        case {"function": name}:
            return resolve(str(name))
        case {"object": text}:
            raise InputError(f"{text} cannot be written as a setting. Pass this classifier in Python.")
        case dict():
            return {key: _from_value(item) for key, item in value.items()}
        case list():
            items = list(map(_from_value, value))
            return items if any(isinstance(item, list | dict) for item in value) else tuple(items)
        case str():
            return None if value == NONE else str(value)
    return value


def _to_value(value: Any) -> Any:
    match value:
        case None:
            return NONE
        case np.ndarray() | np.generic():
            return _to_value(value.tolist())
        case str() | int() | float():
            return value
        case dict():
            return {str(key): _to_value(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_to_value, value))
    if inspect.isroutine(value) or inspect.isclass(value):
        return {"function": name_of(value)}
    return to_table(value) if hasattr(value, "fit") else {"object": re.sub(r" at 0x\w+", "", repr(value))}


def _require_consent(risk: str) -> None:
    if os.environ.get(CONSENT) != "1":
        raise InputError(f"{risk} If you trust it, set the environment variable {CONSENT}=1.")
