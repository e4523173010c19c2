"""Settings as people type them, in TOML or on the command line, and messages about their slips."""

import dataclasses
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import ErrorDetails

from actdecode.data import InputError, suggest
from actdecode.store.settings import Typed
from actdecode.store.tables import read_text

Table = dict[str, Any]
Model = TypeVar("Model", bound=BaseModel)

NAMED_BY_USER = ("decoders", "protocols", "regions", "comparisons", "not_run")
MOST_ERRORS = 5


def read_toml(path: Path) -> Table:
    """Return a TOML file's tables."""
    try:
        return _plain_keys(_parse(re.sub(r"\r\n?", "\n", read_text(path)).replace("\N{NO-BREAK SPACE}", " ")))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, and numbers a decimal point."
        ) from error


def read_override(text: str) -> Table:
    """Return ``KEY=VALUE`` as nested tables. An empty value is None, which stands for the default."""
    key, equals, raw = (part.strip() for part in text.partition("="))
    if not (equals and all(names := key.split("."))):
        raise InputError(f"--set {text}: write it as KEY=VALUE, such as --set evaluation.permutations=0.")
    value: Any = _read_value(raw) if raw else None
    for name in reversed(names):
        value = {name: value}
    return _plain_keys(value)


def validate(model: type[Model], raw: Table, source: str, folder: Path, file: Path | None = None) -> Model:
    """Return settings whose paths start from `folder`, or raise one message about all that is wrong.

    `source` names the settings in that message. `file` is the one that they were read from, if any.
    """
    try:
        return model.model_validate(raw, context={"folder": folder, "file": file})
    except ValidationError as error:
        problems = [problem for problem in error.errors() if problem["loc"][-1:] != ("literal[False]",)]
        problems.sort(key=lambda problem: problem["type"] != "extra_forbidden")
        lines = dict.fromkeys(f"{source}: {_describe(model, raw, problem)}" for problem in problems)
        raise InputError("\n".join(list(lines)[:MOST_ERRORS])) from error


def from_options(model: type[Model], overrides: Sequence[str], **options: object) -> Model:
    """Return the settings that a command's options give, where None is the default, and then its ``--set``."""
    for override in overrides:
        options |= read_override(override)
    raw = {name: value for name, value in options.items() if value is not None}
    return validate(model, raw, "the options", Path())


def _read_value(text: str) -> object:
    """Read TOML, or else what a shell leaves of it: a list or a string with no quotes."""
    try:
        return _typed(_parse(f"value = {text.lower() if text in ('True', 'False') else text}")["value"])
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):
            return [_read_value(item.strip()) for item in text[1:-1].split(",") if item.strip()]
        return Typed(text)


def _typed(value: object) -> object:
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    return Typed(value) if isinstance(value, str) else value


def _parse(text: str) -> Table:
    # No setting has a use for escapes such as \r, so a backslash before a letter is a Windows path's.
    return tomllib.loads(re.sub(r'(\\[\\"\r\n]|\\u[0-9a-fA-F]{4})|\\', lambda m: m[1] or "\\\\", text))


def _plain_keys(table: Table, named: bool = False) -> Table:
    """Take settings in any letter case, and with hyphens for underscores. Users' own names stay as they are."""
    plain = {}
    for key, value in table.items():
        name = key if named else key.strip().lower().replace("-", "_")
        if name in plain:
            raise InputError(f"The setting {name!r} is given twice, in two spellings. Remove one.")
        # Within a table that has a class, the keys of any inner table are an estimator's parameters.
        verbatim = "class" in table or (not named and name in NAMED_BY_USER)
        plain[name] = _plain_keys(value, verbatim) if isinstance(value, dict) else value
        if isinstance(value, list) and not verbatim:
            plain[name] = [_plain_keys(item) if isinstance(item, dict) else item for item in value]
    return plain


def _locate(model: type[BaseModel], raw: Table, problem: ErrorDetails) -> tuple[list[str], list[type]]:
    """Return the keys that lead to a problem as the user wrote them, and the classes that its table may be of.

    pydantic's own location also names the branches of unions, which mean nothing to the user.
    """
    place: list[str] = []
    models: list[type] = [model]
    value = raw
    for part in map(str, problem["loc"][:-1]):
        inner = [m for outer in models for m in _models(_fields(outer).get(part))]
        tagged = [m for m in models if part == m.__name__.lower()]
        if isinstance(tables := value.get(part), list) and all(isinstance(t, dict) for t in tables):
            place.append(part)  # a list of tables, each of which is then known by its number from 0
            models, value = inner or models, {str(number): table for number, table in enumerate(tables)}
        elif isinstance(value.get(part), dict):
            place.append(part)
            models, value = inner or models, value[part]
        elif part in value and len(models) == 1:
            place.append(part)
        else:  # pydantic's name for one branch of a union
            models = tagged or models
    last = str(problem["loc"][-1]) if problem["loc"] else ""
    if last in value or problem["type"] == "missing":
        place.append(last)
    return place, models


def _describe(model: type[BaseModel], raw: Table, problem: ErrorDetails) -> str:
    """Put one of pydantic's problems with the settings `raw` in a sentence."""
    place, models = _locate(model, raw, problem)
    name, given = ".".join(place), problem["input"]
    match problem["type"]:
        case "extra_forbidden" | "unexpected_keyword_argument":
            last = str(problem["loc"][-1])
            homes = [  # other tables that have a setting of this name
                f"{table}.{last}"
                for table, field in model.model_fields.items()
                if table not in (*place, *NAMED_BY_USER)
                and any(last in _fields(m) for m in _models(field.annotation))
            ]
            hint = (
                suggest(homes[0], homes)
                if homes
                else suggest(last, [key for m in models for key in _fields(m)])
            )
            return f"there is no setting {name!r}. {hint}"
        case "model_type" | "model_attributes_type" | "dict_type":
            return f"{name} must be a table of settings, not {given!r}."
        case "tuple_type":
            return f"{name} must be a list in square brackets, not {given!r}."
        case "too_short" if len(given) == 0:
            return f"{name} is empty. Fill it in, or remove it."
        case "missing":
            return f"{name!r} is missing. Add it."
        case "literal_error" | "union_tag_invalid":
            context = problem["ctx"]
            given, options = context.get("tag", given), context.get("expected") or context["expected_tags"]
            known = re.findall("'(.+?)'", options)
            return f"{name} cannot be {given!r}. {suggest(str(given), known)}"
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    shown = "" if problem["type"] == "value_error" or isinstance(given, dict) else f", not {given!r}"
    sentence = message[0].lower() + message[1:] + shown + ("" if message.endswith("?") else ".")
    return f"{name}: {sentence}" if name else sentence


def _fields(model: Any) -> dict[str, object]:
    """Return the type of each setting of a pydantic model or a dataclass."""
    if hasattr(model, "model_fields"):
        return {name: field.annotation for name, field in model.model_fields.items()}
    return {field.name: field.type for field in dataclasses.fields(model)}


def _models(annotation: object) -> Iterator[type]:
    if isinstance(annotation, type) and issubclass(annotation, RootModel):
        yield from _models(_fields(annotation)["root"])
    elif isinstance(annotation, type) and (
        issubclass(annotation, BaseModel) or dataclasses.is_dataclass(annotation)
    ):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)
