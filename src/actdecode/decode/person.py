"""What a decoder knows of one person."""

from dataclasses import dataclass, field

from actdecode.data import Array, InputError, Space
from actdecode.data.codec import storable
from actdecode.decode.preprocessing.alignment import Alignment
from actdecode.decode.preprocessing.scaling import Scaler, Scaling
from actdecode.decode.preprocessing.shared_film import Projection


@storable
@dataclass(frozen=True, eq=False)
class Person:
    """What a decoder knows of the person whose responses it reads; at first, the training subjects' average.

    Attributes
    ----------
    space
        The voxels that it reads. None until calibration, if the training subjects had no common space.
    scaler, alignment
        Applied in this order. They give rows for the model.
    inverse_temperature : (2, 2)
        As that of a `Predictor`.
    calibrated
        Whether the person's own calibration responses set all this.
    projection
        If they are aligned on a film, their map into its shared space, which comes before the `scaler`.
    scaling
        How their test responses may set their own scaling instead.
    """

    space: Space | None
    scaler: Scaler
    alignment: Alignment | None
    inverse_temperature: Array
    calibrated: bool = False
    projection: Projection | None = None
    scaling: Scaling = field(default_factory=Scaling)

    def scaled(self, rows: Array, runs: Array, transductive: bool, own: bool = False) -> Array:
        """Scale (samples, voxels) responses from some (samples,) runs. `own`: the `scaler` is this very person's."""
        if not transductive:
            return self.scaler(rows)
        if len(rows) < self.scaling.fewest:
            raise too_few(len(rows), self.scaling.fewest)
        return self.scaling(rows, runs, self.scaler if own else None)


def too_few(responses: int, fewest: int) -> InputError:
    """Return the error for a person who has too few responses to be scaled by."""
    return InputError(
        f"Scaling a person by their own responses needs {fewest} or more, to varied actions, but there are "
        f"{responses}."
    )
