"""Fill in the reference pages from the code as the site is built, and take the sidebar from the index.

The pages themselves are plain Markdown that says what goes where:

- in settings.md, a line ``Keys: [`Class`](../src/file.py)`` becomes a table of that class's fields;
- in api.md, a list of names such as ``- `actdecode.evaluate``` becomes their docstrings;
- in commands.md, the line that mentions ``--help`` is followed by every command's help;
- in index.md, each section's table of links becomes a part of the sidebar.
"""

import importlib
import inspect
import json
import pkgutil
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from actdecode.decode.models import Model

if TYPE_CHECKING:
    from sphinx.application import Sphinx

REQUIRED = "**Required.**"
KEYS = re.compile(r"^Keys: \[`(\w+)`\]\(\.\./src/(.+)\.py\)$", re.M)
NAMES = re.compile(r"(?:^- `actdecode\..+`\n)+", re.M)
INTERNAL = re.compile(
    r"\w+\.(set_\w+_request|model_.*|kind|supports)"
    r"|(KNN|MLP|Ridge|Templates)\.(train.*|memory|describe|check|refits|descend|table|[gs]et_params)"
    r"|(Mixup|Runner|Study|HoldOut)\.(check|mixing|here|require.*|run|execute|renamed|prepare|meaning|nulls|splits)"
    r"|Decoder\.(of|regresses|uses_features|trains_together|refits.*|target_layers|usable|naming|check|memory)"
    r"|Fitted\.(of|prepare|log_probabilities|decode|test_rows)"
)
"""Members of public classes that serve other layers rather than users."""


def settings_classes(page: str) -> list[type]:
    """Return the classes whose keys the page of settings asks for."""
    return [
        getattr(importlib.import_module(file.replace("/", ".")), name) for name, file in KEYS.findall(page)
    ]


def settings_page(page: str) -> str:
    classes = settings_classes(page)
    tables = (settings_table(table, classes) for table in classes)
    return KEYS.sub(lambda _: next(tables), page)


def settings_table(table: type, listed: list[type]) -> str:
    """Return a class's keys as Markdown, without those that the page lists for a class that it inherits from."""
    inherited = [row for base in table.__mro__[1:] if base in listed for row in _rows(base)]
    own = [row for row in _rows(table) if row not in inherited]
    own.sort(key=lambda row: REQUIRED not in row)
    return "\n".join(["| Key | Meaning |", "|---|---|", *own])


def _rows(table: type) -> Iterator[str]:
    for name, default, description in _fields(table):
        if not description:
            raise ValueError(f"The setting {table.__name__}.{name} has no docstring")
        meaning = " ".join(description.replace("``", "`").replace("|", "\\|").split())
        yield f"| `{name}` | {meaning} {default} |"


def _fields(table: type) -> Iterator[tuple[str, str, str | None]]:
    """Yield the name, default and docstring of each key that a TOML file can hold."""
    if issubclass(table, Model):
        for name, field in TypeAdapter(table).json_schema()["properties"].items():
            yield name, _shown(field["default"]), field.get("description")
        return
    for name, field in table.model_fields.items():
        if not field.exclude:
            default = (
                REQUIRED if field.is_required() else _shown(field.get_default(call_default_factory=True))
            )
            yield name, default, field.description


def _shown(default: Any) -> str:
    is_table = isinstance(default, BaseModel | Model)
    value = getattr(default, "kind", None) if is_table else to_jsonable_python(default)
    return "" if value in (None, [], {}, "") else f"Default: `{json.dumps(value)}`."


def api_names(page: str) -> list[str]:
    """Return the dotted names that a page, or a part of one, lists."""
    return re.findall(r"`(.+)`", "".join(NAMES.findall(page)))


def api_page(page: str) -> str:
    return NAMES.sub(lambda found: _api_section(api_names(found[0])), page)


def _api_section(names: list[str]) -> str:
    lines = [".. autosummary::", "   :signatures: none", "", *(f"   ~{name}" for name in names)]
    for name in names:
        lines += ["", *_api_entry(name)]
    return "\n".join(["```{eval-rst}", *lines, "```", ""])


def _api_entry(name: str) -> list[str]:
    item = pkgutil.resolve_name(name)
    if not inspect.isclass(item):
        return [f".. autofunction:: {name}"]
    lines = [f".. autoclass:: {name}", "   :members:"]
    if issubclass(item, BaseModel):
        item.model_rebuild()  # until then, its signature does not name its keywords
    if issubclass(item, BaseModel | Model):
        lines.append("   :inherited-members: BaseModel")
    if hidden := [member for member in dir(item) if INTERNAL.fullmatch(f"{item.__name__}.{member}")]:
        lines.append(f"   :exclude-members: {', '.join(hidden)}")
    return lines


def commands_page(page: str) -> str:
    return f"{page}\n```{{eval-rst}}\n.. cyclopts:: actdecode.cli:app\n   :skip-preamble:\n```\n"


def index_page(page: str) -> str:
    for title, section in re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", page, re.M):
        entries = [f"{text} <{file}>" for text, file in re.findall(r"^\| \[(.+?)\]\((.+?)\)", section, re.M)]
        page += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {title}", *entries, "```\n"])
    return page


PAGES = {
    "docs/settings": settings_page,
    "docs/api": api_page,
    "docs/commands": commands_page,
    "docs/index": index_page,
}


def fill_in(app: "Sphinx", name: str, source: list[str]) -> None:
    if name in PAGES:
        source[0] = PAGES[name](source[0])


def keep_first_line(app: "Sphinx", kind: str, name: str, item: Any, options: Any, lines: list[str]) -> None:
    """Napoleon takes an attribute's first line for ``type: meaning`` if it has a colon. Give it an empty comment."""
    if lines and kind in ("attribute", "property"):
        lines[:0] = ["..", ""]


def setup(app: "Sphinx") -> None:
    app.connect("autodoc-process-docstring", keep_first_line, priority=400)
    app.connect("source-read", fill_in)
