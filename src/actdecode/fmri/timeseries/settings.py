"""How time series are cut into samples, whatever their source."""

from typing import Literal, Self

from pydantic import Field, model_validator

from actdecode.fmri.glm import Scaling
from actdecode.store.settings import Settings, Several

BASELINE = ("rest", "fixation", "fix", "null", "blank", "baseline", "iti", "isi")


class Sampling(Settings):
    """The keys of `[responses]` that time series from a table and from BIDS share."""

    lag: float = Field(4.5, ge=-60, le=60)
    """For time series, the seconds from an event to its response. Give 0 if the series were shifted already."""
    window: float | None = Field(None, gt=0)
    """Cuts each run into equal windows of this many seconds, in place of events."""
    separator: str = Field(";", min_length=1)
    """For time series, what stands between several actions in one cell of the events."""
    separated_columns: Several[str] = ()
    """Further columns whose cells list several labels with the `separator` between them."""
    text_columns: Several[str] = ()
    """Columns of descriptions. A window gets all that it overlaps, and a sample with none is left out. A study
    adds the columns that `[features]` reads."""
    keep_volumes: bool = False
    """Keeps each sample's volumes beside their mean, for alignment. A study that aligns subjects sets it."""
    ends_early: bool = False
    """Whether the design really ends long before the scan does, or the scan before the design. Otherwise,
    events that would fit the run better as scans or milliseconds are refused."""
    scaling: Scaling = "zscore"
    """The unit of responses: a voxel's SD in the run (`zscore`), `percent` of its mean, or raw (`none`)."""


class Columns(Settings):
    """Which columns of the annotations hold what."""

    onset_column: str = "onset"
    """The column that says when an event starts."""
    duration_column: str = "duration"
    """The column that says how long it lasts."""
    end_column: str | None = None
    """The column that says when it ends, in place of its duration."""
    time_unit: Literal["seconds", "milliseconds", "volumes"] = "seconds"
    """The unit of those columns. Seconds may be written `mm:ss`. An end in volumes is the event's last volume."""
    count_from: Literal[0, 1] | None = None
    """The number of a file's first volume, for times in volumes."""
    action_column: str | None = None
    """The column that names the action. By default `trial_type`; with `window`, each window is its own action."""
    stimulus_column: str = "stimulus"
    """The column that names the stimulus. Without it, each event is a stimulus of its own."""

    @model_validator(mode="after")
    def _volumes_are_counted(self) -> Self:
        if self.time_unit == "volumes" and self.count_from is None:
            raise ValueError("times in volumes need 'count_from': 1 if the first volume is number 1, else 0")
        return self
