"""The kinds of `[responses]` table, told apart by their key."""

from typing import Annotated

from pydantic import BaseModel, Discriminator, Tag

from actdecode.fmri.betas.matlab import Matlab
from actdecode.fmri.betas.table import Table

KEYS = ("table", "matlab")


def _kind(settings: object) -> str | None:
    keys = type(settings).model_fields if isinstance(settings, BaseModel) else settings
    given = [key for key in KEYS if isinstance(keys, dict) and key in keys]
    return given[0] if len(given) == 1 else None


Source = Annotated[
    Annotated[Table, Tag("table")] | Annotated[Matlab, Tag("matlab")],
    Discriminator(
        _kind,
        custom_error_type="source",
        custom_error_message=f"give exactly one of the keys {', '.join(KEYS)}, to say where the responses are",
    ),
]
"""Where responses come from. Each kind has `plan`, `read` and `stimulus_files`."""
