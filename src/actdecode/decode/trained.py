"""What training leaves in a decoder. `Fitted` puts it to use."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from actdecode.data import Array, Readout, Space
from actdecode.decode.models.base import Model, Predictor
from actdecode.decode.person import Person
from actdecode.decode.preprocessing.pca import Components
from actdecode.decode.preprocessing.scaling import Scaling
from actdecode.decode.preprocessing.shared_film import SharedFilm
from actdecode.decode.training import TrainingSet


class Recipe(Protocol):
    """What a fitted decoder reads of the `Decoder` that made it."""

    @property
    def model(self) -> Model: ...
    @property
    def scaling(self) -> str: ...
    @property
    def align(self) -> str: ...
    @property
    def regresses(self) -> bool: ...


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    """All that a decoder holds once it is fitted.

    Attributes
    ----------
    decoder
        The recipe.
    model
        What the model learnt.
    actions, space, used
        As `Fitted` describes them for users.
    videos, video_actions, templates : (videos,), (videos,), (videos, used voxels)
        The training stimuli and the group's scaled response to each, which calibration aligns a person to.
    pca
        The principal components that the model reads, if it does not read the voxels.
    backbone
        The name of the video-text model that can describe further actions, if there is one.
    film
        The training subjects' shared response, if they were aligned on the volumes of a film.
    sampling
        For time series from a table, the settings that cut them into samples, as JSON.
    """

    decoder: Recipe
    model: Predictor
    actions: tuple[str, ...]
    readout: Readout | None
    space: Space | None
    used: Space
    videos: Array
    video_actions: Array
    templates: Array
    person: Person
    pca: Components | None = None
    backbone: str = ""
    film: SharedFilm | None = None
    sampling: str = ""

    @classmethod
    def of(
        cls,
        decoder: Recipe,
        training: TrainingSet,
        space: Space | None,
        pca: Components | None,
        model: Predictor,
        scaling: Scaling,
    ) -> Self:
        """Gather what a fitted model needs around it."""
        videos, templates = np.unique(training.stimulus), training.video_means
        shown: dict[str, list[str]] = {video: [] for video in videos.tolist()}
        for video, action in dict.fromkeys(
            zip(training.stimulus.tolist(), training.action.tolist(), strict=True)
        ):
            shown[video].append(action)
        cells = np.array([";".join(actions) for actions in shown.values()])
        used, readout = training.responses.space, training.features.readout if training.features else None
        person = Person(
            None if space is None else used, training.group, None, model.inverse_temperature, scaling=scaling
        )
        actions = tuple(training.classes.tolist())
        return cls(decoder, model, actions, readout, space, used, videos, cells, templates, person, pca)

    def inputs(self, rows: Array) -> Array:
        """Return what the model is given of some rows from `prepare`."""
        return self.pca(rows) if self.pca else rows
