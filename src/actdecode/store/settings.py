"""The base of every component that is also a table of `study.toml`."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo

CONSENT = "ACTDECODE_RUN_CODE"
"""The environment variable that lets a settings file run code."""


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys. Each field's docstring is its entry in the manual."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
        coerce_numbers_to_str=True,
    )


def resolve(folder: Path, name: str | Path) -> Path:
    """Return the absolute path that a file in `folder` means by `name`, with either kind of slash."""
    return (folder / Path(str(name).replace("\\", "/")).expanduser()).absolute()


class Typed(str):
    """Text from the command line, where a path starts from the current folder."""


def locate(name: str | Path, info: ValidationInfo, typed: bool = False) -> Path:
    """Return the path that a setting means. A `typed` one starts from here, unless it is only beside the file."""
    beside, here = resolve((info.context or {}).get("folder", Path()), name), resolve(Path(), name)
    return here if typed and (here.exists() or not beside.exists()) else beside


def _locate(name: object, info: ValidationInfo) -> str:
    if not isinstance(name, str | Path):
        raise ValueError(f"give a path in quotes, not {name!r}")
    return str(locate(name, info, isinstance(name, Typed)))  # from JSON, pydantic takes a path only as text


def _require(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"there is no file or folder {path}")
    return path


Location = Annotated[Path, BeforeValidator(_locate)]
"""A path, relative to the settings file that names it."""

Existing = Annotated[Location, AfterValidator(_require)]
"""A `Location` that must exist."""

T = TypeVar("T")
Several = Annotated[
    tuple[T, ...], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]
"""A list, or one value that stands for a list of one."""
