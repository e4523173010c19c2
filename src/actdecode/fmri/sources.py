"""The kinds of `[responses]` table, told apart by their key."""

from typing import Annotated

from pydantic import BaseModel, Discriminator, Tag

from actdecode.fmri.betas.brainvoyager import BrainVoyager
from actdecode.fmri.betas.feat import Feat
from actdecode.fmri.betas.glmsingle import GlmSingle
from actdecode.fmri.betas.matlab import Matlab
from actdecode.fmri.betas.spm import Spm
from actdecode.fmri.betas.table import Table
from actdecode.fmri.bids import Bids
from actdecode.fmri.timeseries import TimeSeries

KEYS = ("table", "bids", "glmsingle", "spm", "feat", "brainvoyager", "matlab", "timeseries")


def _kind(settings: object) -> str | None:
    keys = type(settings).model_fields if isinstance(settings, BaseModel) else settings
    given = [key for key in KEYS if isinstance(keys, dict) and key in keys]
    return given[0] if len(given) == 1 else None


Source = Annotated[
    Annotated[Table, Tag("table")]
    | Annotated[Bids, Tag("bids")]
    | Annotated[GlmSingle, Tag("glmsingle")]
    | Annotated[TimeSeries, Tag("timeseries")]
    | Annotated[Spm, Tag("spm")]
    | Annotated[Feat, Tag("feat")]
    | Annotated[BrainVoyager, Tag("brainvoyager")]
    | Annotated[Matlab, Tag("matlab")],
    Discriminator(
        _kind,
        custom_error_type="source",
        custom_error_message=f"say where the responses are with exactly one of the keys {', '.join(KEYS)}",
    ),
]
"""Where responses come from. Each kind has `plan`, `read` and `stimulus_files`."""
