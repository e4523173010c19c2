"""A decoder that has been fitted: to use, to calibrate to a person, and to keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Readout, Responses, Space, listing, suggest
from actdecode.decode.align import FEWEST_VIDEOS, Alignment, by_video
from actdecode.decode.evidence import fit_sharpness
from actdecode.decode.model import Model
from actdecode.decode.placing import locate, placed
from actdecode.decode.scale import Scaler
from actdecode.decode.training import Training

if TYPE_CHECKING:
    from actdecode.decode.decoder import Decoder

Videos = Literal["same", "new", "unknown"]
NOVELTY = {"same": [False], "new": [True], "unknown": [False, True]}

FEWEST_TO_SCALE = 8
"""A person's mean and spread are measured on at least this many responses."""


@dataclass(frozen=True, eq=False)
class Person:
    """What a decoder knows of the person whose responses it reads; at first, the training subjects' average.

    Attributes
    ----------
    space
        The voxels that it reads. None until calibration, if the training subjects had no common space.
    scaler, alignment
        Applied in this order. They give rows for the model.
    sharpness : (2, 2)
        As `Model.sharpness`.
    """

    space: Space | None
    scaler: Scaler
    alignment: Alignment | None
    sharpness: Array


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """The result of `Decoder.fit`.

    Attributes
    ----------
    decoder
        The recipe.
    actions
        What `predict` ranks, unless it is given others.
    space
        The training data's voxels, or None if they had none in common.
    used
        Those of them that the model reads.
    videos, video_actions, templates : (videos,), (videos,), (videos, used voxels)
        The training stimuli and the group's scaled response to each, which calibration aligns a person to.
    backbone
        The name of the video-text model that can describe further actions, if there is one.
    """

    decoder: "Decoder"
    model: Model
    actions: tuple[str, ...]
    readout: Readout | None
    space: Space | None
    used: Space
    videos: Array
    video_actions: Array
    templates: Array
    person: Person
    backbone: str = ""

    @classmethod
    def of(cls, decoder: "Decoder", training: Training, model: Model, space: Space | None) -> Self:
        """Gather what a fitted model needs around it."""
        videos, first, codes = np.unique(training.stimulus, return_index=True, return_inverse=True)
        templates = training.means(np.arange(len(codes)), codes)
        used, readout = training.responses.space, training.features.readout if training.features else None
        person = Person(None if space is None else used, training.group, None, model.sharpness)
        actions = tuple(np.unique(training.action[training.scored]).tolist())
        return cls(
            decoder, model, actions, readout, space, used, videos, training.action[first], templates, person
        )

    def __repr__(self) -> str:
        return f"Fitted({self.decoder.model.kind}, {len(self.actions)} actions, {self.person.space})"

    def predict(
        self,
        responses: Responses | Array,
        actions: Sequence[str] | Readout | None = None,
        *,
        videos: Videos = "unknown",
        batch: bool = False,
    ) -> pd.DataFrame:
        """Return each action's probability, with a row for each response.

        Parameters
        ----------
        responses
            One person's. Their labels are not read. An array is (samples, voxels) or (voxels,), with the
            columns in the order of the training data.
        actions
            The actions to rank: names that the decoder knows, or any names from `Backbone.describe`.
        videos
            Whether the person saw the training videos or new ones. ``unknown`` averages the two answers.
        batch
            Scale by these responses' own mean and spread. That is more accurate for a whole, varied session,
            and ruinous for a few responses or one action. By default each response is treated on its own.
        """
        fitted = self
        if isinstance(actions, Readout):
            fitted = replace(self, readout=self.readout.extended(actions) if self.readout else None)
            actions = actions.classes
        names = list(map(str, self.actions if actions is None else actions))
        if videos not in NOVELTY:
            raise InputError(f"videos cannot be {videos!r}. {suggest(videos, NOVELTY)}")
        if len(set(names)) < max(len(names), 2):
            raise InputError(f"Give two or more actions to rank, each once. These are {listing(names)}.")
        for action in fitted.unknown(names):
            raise InputError(
                f"The decoder does not know the action {action!r}. {suggest(action, self._trained())} To rank "
                "any names, fit it with a video-text backbone such as 'microsoft/xclip-base-patch32'."
            )
        logs = fitted.log_probabilities(self.prepare(responses, batch), names, videos, batch)
        return pd.DataFrame(np.exp(logs), columns=names)

    def unknown(self, actions: Sequence[str]) -> list[str]:
        """Return the actions that the decoder was not trained on and cannot tell the meaning of."""
        untrained = np.setdiff1d(actions, self._trained())
        return (untrained[self.readout.rows(untrained) < 0] if self.readout else untrained).tolist()

    def prepare(self, responses: Responses | Array, batch: bool = False) -> Array:
        """Return the (samples, used voxels) rows that the model reads: located, scaled and aligned."""
        if self.person.space is None:
            raise InputError(
                "This decoder's training subjects had no common space, so it must be calibrated to a person "
                "first. Give it their labelled responses to some of the training videos."
            )
        responses = placed(responses, self.space if self.person.space is self.used else self.person.space)
        if batch and len(responses.subjects) > 1:
            raise InputError(
                f"A batch is one person's responses, but these are of {listing(responses.subjects)}."
            )
        rows = locate(responses, self.person.space, self.person.scaler.mean)
        rows = (self._scaler(rows) if batch else self.person.scaler)(rows)
        return self.person.alignment(rows) if self.person.alignment else rows

    def log_probabilities(self, rows: Array, actions: Sequence[str], videos: Videos, batch: bool) -> Array:
        """Return (samples, actions) for rows from `prepare`."""
        answers = [
            self.model.evidence(rows, actions, self.readout, novel).log_probabilities(
                self.person.sharpness[int(not batch), int(novel)]
            )
            for novel in NOVELTY[videos]
        ]
        return np.logaddexp.reduce(answers) - np.log(len(answers))

    def calibrate(self, responses: Responses | Array) -> Self:
        """Return the decoder, fitted to one person.

        Their responses, which must be to varied actions, set the scaling. Those labelled with a training
        stimulus also align the person to the group,
        and the probabilities are calibrated anew on each of them, left out in turn.
        """
        responses = placed(responses, self.space)
        if len(responses.subjects) != 1:
            raise InputError(f"Calibrate to one person at a time. These are {listing(responses.subjects)}.")
        local = self.space is not None and responses.space.matches(self.space)
        space = self.used if local else responses.space
        rows = locate(responses, space, self.person.scaler.mean if self.person.space is space else 0)
        stimuli = responses.label("stimulus")
        known = np.isin(stimuli, self.videos) & (self.decoder.align != "none")
        if len(set(stimuli[known])) < FEWEST_VIDEOS:
            if not local or (self.decoder.align != "none" and (stimuli != "").any()):
                raise InputError(
                    f"Alignment needs responses to {FEWEST_VIDEOS} or more of the training videos "
                    f"({listing(self.videos, 3)}), but {responses.subjects[0]!r} has {len(set(stimuli[known]))}."
                )
            sharpness = self.model.sharpness[[0, 0]]
            return replace(self, person=Person(space, self._scaler(rows), None, sharpness))

        scaler = Scaler.identity(len(space)) if self.decoder.scaling == "none" else Scaler.fit(rows)
        seen, source = by_video(scaler(rows[known]), stimuli[known])
        places = np.searchsorted(self.videos, seen)
        sharpness, actions = self.model.sharpness[[0, 0]], self._trained()
        named = np.isin(self.video_actions[places], actions)
        truth = np.searchsorted(actions, self.video_actions[places][named])

        def rate(images: Array) -> tuple[float, float]:
            return fit_sharpness([(self.model.evidence(images[named], actions, self.readout, False), truth)])

        judge = (
            (lambda images: rate(images)[1] * len(truth))
            if named.any() and not self.decoder.regresses
            else None
        )
        alignment, held_out = Alignment.fit(source, self.templates[places], space if local else None, judge)
        if judge:
            sharpness[:, 0] = rate(held_out)[0]
        return replace(self, person=Person(space, scaler, alignment, sharpness))

    def save(self, path: str | Path) -> None:
        """Write the decoder to one safetensors file, which `load_decoder` reads. It holds no code."""
        from actdecode.decode.files import save_decoder

        save_decoder(Path(path), self)

    def _trained(self) -> list[str]:
        return (
            np.unique(self.video_actions).tolist()
            if self.decoder.model.kind == "templates"
            else list(self.actions)
        )

    def _scaler(self, rows: Array) -> Scaler:
        if self.decoder.scaling == "none":
            return Scaler.identity(rows.shape[1])
        if len(rows) < FEWEST_TO_SCALE:
            raise InputError(
                f"Scaling a person by their own responses needs {FEWEST_TO_SCALE} or more, to varied actions, "
                f"but there are {len(rows)}."
            )
        return Scaler.fit(rows)
