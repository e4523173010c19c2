"""Reading `study.toml`: its shorthands, its overrides, and what decoders inherit."""

from collections.abc import Sequence
from pathlib import Path

from actdecode.data import InputError, suggest
from actdecode.fmri.sources import KEYS
from actdecode.store.progress import console
from actdecode.store.typed import Table, read_override, read_toml, validate
from actdecode.study.settings import Study

CHOICES = {"model": ("kind", "templates"), "features": ("backbone", "x3d-m")}
"""The tables that a name can stand for: the key that takes the name, and its default."""


def find_study(path: str | Path) -> Path:
    """Return the file that a path means: itself, or the `study.toml` in a folder."""
    file = Path(path, "study.toml") if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(
            f"{file}: there is no such file. To write a study for your data: actdecode init PATH"
        )
    return file


def load_study(path: str | Path, overrides: Sequence[str] = ()) -> Study:
    """Read and validate a study's settings. None of its data are read.

    Parameters
    ----------
    path
        The TOML file, or the folder that holds its ``study.toml``.
    overrides
        Changes as ``KEY=VALUE``, as for ``--set``, such as ``"evaluation.seed=1"``.
    """
    path = find_study(path)
    try:
        raw = _expand(read_toml(path))
    except InputError as error:
        if path.suffix.lower() == ".toml":
            raise
        raise InputError(f"{path} is not a study. To write one for it: actdecode init {path}") from error
    changes: Table = {}
    for override in overrides:
        changes = _merge(changes, _expand(read_override(override)))
    dropped: list[str] = []
    raw = _tidy(_inherit(path, _merge(raw, changes, dropped)))
    if dropped:
        console.print(f"--set makes another choice than {path}, so these are not used: {', '.join(dropped)}.")
    source = f"{path} with --set" if overrides else str(path)
    return validate(Study, raw, source, path.absolute().parent, path.absolute())


def _expand(raw: Table) -> Table:
    """Write out the names that stand for tables, so that merging tables keeps them."""
    for table in [raw, *_decoders(raw).values()]:
        for name, (key, _) in CHOICES.items():
            if isinstance(table.get(name), str):
                table[name] = {key: table[name]}
        if "features" in table:
            table["features"] = _listed_backbones(table["features"])
    return raw


def _listed_backbones(features: object) -> object:
    """Write out a list of backbones' names, given as `features` or as its `backbone`, as a list of tables."""
    if isinstance(features, dict) and isinstance(features.get("backbone"), list):
        return [features | {"backbone": name} for name in features["backbone"]]
    if isinstance(features, list):
        return [{"backbone": item} if isinstance(item, str) else item for item in features]
    return features


def _tidy(raw: Table) -> Table:
    """Remove what is set to nothing, and name each model's kind."""
    raw = _without_none(raw | {"features": None} if raw.get("features") is False else raw)
    key, default = CHOICES["model"]
    for decoder in _decoders(raw).values():
        if isinstance(model := decoder.get("model"), dict):
            model[key] = str(model.get(key, default)).lower()
    return raw


def _without_none(table: Table) -> Table:
    return {k: _without_none(v) if isinstance(v, dict) else v for k, v in table.items() if v is not None}


def _decoders(raw: Table) -> dict[str, Table]:
    decoders = raw.get("decoders")
    return (
        {name: t for name, t in decoders.items() if isinstance(t, dict)} if isinstance(decoders, dict) else {}
    )


def _merge(base: Table, changes: Table, dropped: list[str] | None = None, place: str = "") -> Table:
    """Lay one table over another.

    Parameters
    ----------
    dropped
        If this is given, a table that chooses another model, backbone or source of responses replaces the old
        table whole. The names of the settings that are lost in that way are added to the list.
    place
        The dotted name of `base` within the study.
    """
    if dropped is not None and _switches(place.rpartition(".")[2], base, changes):
        if "kind" in base:  # another scikit-learn class may be named without its kind
            changes = {"kind": base["kind"]} | changes
        dropped += [f"{place}.{key}" for key in base if key not in changes]
        return changes
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value, dropped, f"{place}.{key}".lstrip(".")) if both else value
        if key == "features" and _changes_each(base.get(key), value):
            merged[key] = [_without_none(table | value) for table in base[key]]
    return merged


def _changes_each(features: object, changes: object) -> bool:
    """Say whether a table that names no backbone is laid over a list of them."""
    tables = isinstance(features, list) and all(isinstance(table, dict) for table in features)
    return tables and isinstance(changes, dict) and "backbone" not in changes


def _switches(name: str, base: Table, changes: Table) -> bool:
    """Say whether the changes to the table `name` choose another model, backbone or source of responses."""
    if name == "model" and any(
        key in changes and changes[key] != base.get(key) for key in ("class", "steps")
    ):
        return True
    if name in CHOICES:
        key, default = CHOICES[name]
        return key in changes and str(changes[key]).lower() != str(base.get(key, default)).lower()
    return name == "responses" and any(key in changes and key not in base for key in KEYS)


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
        return _merge(whole(like, (*trail, name)), table, [])

    for name in decoders:
        raw["decoders"][name] = table = dict(whole(name, ()))
        if isinstance(table.get("features"), dict):
            table |= _merge({"features": raw.get("features")}, {"features": table["features"]}, [])
    return raw
