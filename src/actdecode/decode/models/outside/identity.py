"""All that an estimator's results can depend on, so that two estimators never share a cached result."""

import inspect
import sys
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from actdecode.decode.models.outside.tables import name_of


def identity(value: Any, inside: tuple[int, ...] = ()) -> object:
    """Return plain values for `digest`: every parameter, each library's version, and the user's own code.

    `inside` holds the ids of the objects that lead to this one, since code can refer to itself.
    """
    if id(value) in inside:
        return inside.index(id(value))

    def of(*parts: Any) -> list[object]:
        return [identity(part, (*inside, id(value))) for part in parts]

    match value:
        case str() | bytes() | int() | float() | None:
            return value
        case np.ndarray() if not value.dtype.hasobject:
            return value
        case list() | tuple() | np.ndarray():
            return of(*value)
        case set() | frozenset():
            return sorted(map(repr, value))
        case dict():
            return of(*value.items())
        case CodeType():
            return of(value.co_code, value.co_consts, value.co_names)
        case ModuleType():
            return _release(value.__name__) or _source(value.__name__)
        case property():
            return of(value.fget)
        case staticmethod() | classmethod():
            return of(value.__func__)
        case type() | FunctionType() if release := _release(value.__module__):
            return name_of(value), release
        case type():
            members = {name: member for name, member in vars(value).items() if _is_written(name, member)}
            return name_of(value), _source(value.__module__), of(value.__bases__, members)
        case FunctionType():
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            used = {name: value.__globals__.get(name) for name in value.__code__.co_names}
            return _source(value.__module__), of(value.__code__, value.__defaults__, closure, used)
    try:
        reduced = value.__reduce_ex__(4)  # how pickle would build it again
    except TypeError:
        return repr(value)
    return (
        reduced
        if isinstance(reduced, str)
        else of(*reduced[:3], *(list(rest or ()) for rest in reduced[3:5]))
    )


def _release(module: str | None) -> str | None:
    """Return the version of the installed library that a module is part of, or None for the user's own code."""
    package = (module or "builtins").partition(".")[0]
    if package in sys.stdlib_module_names:
        return package
    top = sys.modules.get(package)
    installed = {"site-packages", "dist-packages"} & set(Path(getattr(top, "__file__", None) or "").parts)
    version = getattr(top, "__version__", "" if package == "actdecode" else None)
    return f"{package} {version}" if package == "actdecode" or (installed and version) else None


def _source(module: str) -> bytes:
    """Return a module's file. That of a script is left out, since the rest of a script changes all the time."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).read_bytes() if file and module != "__main__" and Path(file).is_file() else b""


def _is_written(name: str, member: object) -> bool:
    """Tell what a class's author wrote from what Python, pickle and scikit-learn add to it."""
    if inspect.isfunction(member):
        return True
    return not (name.startswith(("__", "_abc_", "_sklearn_")) or name.endswith("_request"))
