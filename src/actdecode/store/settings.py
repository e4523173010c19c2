"""The base of every component that is also a table of `study.toml`."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys. Each field's docstring is its entry in the manual."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, defer_build=True
    )


def resolve(folder: Path, name: str | Path) -> Path:
    """Return the absolute path that a file in `folder` means by `name`, with either kind of slash."""
    return (folder / Path(str(name).replace("\\", "/")).expanduser()).absolute()


def _locate(path: Path, info: ValidationInfo) -> Path:
    return resolve((info.context or {}).get("folder", Path()), path)


def _require(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"there is no file or folder {path}")
    return path


Location = Annotated[Path, AfterValidator(_locate)]
"""A path, relative to the settings file that names it."""

Existing = Annotated[Location, AfterValidator(_require)]
"""A `Location` that must exist."""
