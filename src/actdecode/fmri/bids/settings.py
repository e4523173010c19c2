"""What a study can say about a BIDS folder and its GLM."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, model_validator

from actdecode.fmri.glm import Hrf
from actdecode.fmri.timeseries.settings import BASELINE, Sampling
from actdecode.store.settings import Existing, Several, resolve

Name = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
"""Text, which may be typed as a whole number."""


def _mask(value: object, info: ValidationInfo) -> str | Path:
    if value in ("brain", "grey", "gray"):
        return "brain" if value == "brain" else "grey"
    if not (path := resolve((info.context or {}).get("folder", Path()), str(value))).is_file():
        raise ValueError(f'there is no file {path}. Write "brain", "grey" or the path of a mask')
    return path


class BidsSettings(Sampling):
    """The keys of `[responses]` for a BIDS folder."""

    bids: Existing
    """A BIDS data set or an fMRIPrep folder. fMRIPrep's output in `derivatives/` is used if it is there."""
    derivatives: Existing | None = None
    """The fMRIPrep folder, when it is not inside `bids` or there are several."""
    task: Several[Name] = ()
    """The task or tasks to read. By default, the one task that has events."""
    subjects: Several[Name] = ()
    """The subjects to read, with or without `sub-`. By default, all."""
    space: str | None = None
    """The `space-` of the runs to read. By default a template if there is one, volumes before surfaces."""
    entities: dict[str, Several[Name]] = Field(default_factory=dict)
    """Other parts that the names of the runs must have, as in `{ses = ["1", "2"], res = "2"}`."""
    template: str | None = None
    """The template that runs with no `space-` in their names were normalised to, so they can be pooled."""
    mask: Annotated[Literal["brain", "grey"] | Path, PlainValidator(_mask)] = "brain"
    """`brain` (fMRIPrep's mask, else a computed one), `grey` (fMRIPrep's grey matter), or a mask file."""
    resample: bool = False
    """Whether a mask file on another grid is resampled to the runs. Otherwise it is refused."""

    stimulus_column: str = "stim_file"
    """The column of the events that names the stimulus. Without it, each action is one stimulus."""
    action_column: str = "trial_type"
    """The column of the events that names the action."""
    baseline: Several[Name] = BASELINE
    """Values of the action column or `trial_type` that are left out of the model, as its baseline."""
    nuisance: Several[Name] = ("response", "button_press", "cue", "instruction", "instructions", "feedback")
    """Values of the action column or `trial_type` that are modelled, but are not decoded."""
    onset_offset: float = 0.0
    """Seconds added to every onset."""

    betas: Literal["run", "half", "video", "trial", "mean"] = "run"
    """One beta for each stimulus in each run, in its odd and its even runs, or in all; or for each trial.
    `mean` fits no GLM, and averages the volumes of each event, as `window` does for each window."""
    confounds: Several[str] | None = None
    """Columns of the confounds; `*` is a wildcard. By default, head motion and non-steady-state volumes."""
    smoothing: float = Field(4.0, ge=0, le=30)
    """The full width at half maximum of the smoothing of volumes, in mm. Surfaces are not smoothed."""
    high_pass: float = Field(0.008, ge=0, le=0.1)
    """Drifts slower than this, in Hz, are removed. A linear trend always is."""
    hrf: Hrf = "spm"
    """The two-gamma response function: `spm` or `glover`."""
    ar_order: int = Field(2, ge=0, le=3)
    """The order of each voxel's autoregressive noise model. 0 is ordinary least squares."""
    max_inflation: float = Field(10.0, ge=1)
    """Contrasts between stimuli whose variance is inflated more than this are damped. 1e9 damps none."""

    @property
    def averages(self) -> bool:
        """Whether the runs are read as time series, with no GLM."""
        return self.betas == "mean" or self.window is not None

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if self.window and self.betas not in ("run", "mean"):
            raise ValueError(f"'window' averages volumes, so it cannot go with betas = {self.betas!r}")
        if not self.averages and self.lag != Sampling.model_fields["lag"].default:
            raise ValueError(
                """'lag' is for 'window' or betas = "mean". A GLM's events are moved by 'onset_offset'"""
            )
        return self
