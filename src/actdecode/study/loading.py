"""Reading `study.toml`: its shorthands, its overrides, and what decoders inherit."""

from collections.abc import Sequence
from pathlib import Path

from actdecode.data import InputError, suggest
from actdecode.store.typed import Table, read_override, read_toml, validate
from actdecode.study.settings import Study


def load_study(path: str | Path, overrides: Sequence[str] = ()) -> Study:
    """Read and validate a study. Each override is ``KEY=VALUE``, as for ``--set``."""
    path = Path(path, "study.toml") if Path(path).is_dir() else Path(path)
    raw = _expand(read_toml(path))
    for override in overrides:
        raw = _merge(raw, _expand(read_override(override)), extend=False)
    return validate(Study, _inherit(path, raw), str(path), path.absolute().parent)


def _expand(raw: Table) -> Table:
    """Write out the names that stand for tables, so that merging tables keeps them."""
    for table in [raw, *_decoders(raw).values()]:
        for key, first in (("model", "kind"), ("features", "backbone")):
            if isinstance(table.get(key), str):
                table[key] = {first: table[key].lower() if key == "model" else table[key]}
    return raw


def _decoders(raw: Table) -> dict[str, Table]:
    decoders = raw.get("decoders")
    return (
        {name: t for name, t in decoders.items() if isinstance(t, dict)} if isinstance(decoders, dict) else {}
    )


def _merge(base: Table, changes: Table, extend: bool) -> Table:
    """Lay one table over another. When it `extend`s another decoder, a new model or backbone starts afresh."""
    if extend and any(key in changes and changes[key] != base.get(key) for key in ("kind", "backbone")):
        return changes
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value, extend) if both else value
    return merged


def _inherit(path: Path, raw: Table) -> Table:
    """Give each decoder the settings of the one that it is `like`, and of the study's `[features]`."""
    decoders = _decoders(raw)

    def whole(name: str, trail: tuple[str, ...]) -> Table:
        table = decoders.get(name, {})
        if not isinstance(like := table.get("like"), str):
            return table
        if like in (*trail, name):
            raise InputError(f"{path}: decoders.{name}.like goes round in a circle. Remove it.")
        if like not in ("default", *decoders):
            raise InputError(
                f"{path}: decoders.{name}.like names no decoder: {like!r}. {suggest(like, decoders)}"
            )
        return _merge(whole(like, (*trail, name)), table, extend=True)

    for name in decoders:
        raw["decoders"][name] = table = dict(whole(name, ()))
        if isinstance(table.get("features"), dict) and isinstance(raw.get("features"), dict):
            table["features"] = _merge(raw["features"], table["features"], extend=True)
    return raw
