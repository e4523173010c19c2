"""A decoder that has been fitted: to use, to calibrate to a person, and to keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol, Self

import numpy as np
import pandas as pd

from actdecode.data import Array, Features, InputError, Readout, Responses, Space, listing, suggest
from actdecode.data.codec import encode, storable
from actdecode.data.loading import Niimg
from actdecode.decode.answers import Answers
from actdecode.decode.files import write_arrays
from actdecode.decode.models.base import Model, Predictor
from actdecode.decode.models.outside.state import to_plain
from actdecode.decode.person import Person, judged_alignment, too_few
from actdecode.decode.placing import locate, placed, values_at
from actdecode.decode.preprocessing.alignment import FEWEST_VIDEOS, Alignment, by_video
from actdecode.decode.preprocessing.pca import Components
from actdecode.decode.preprocessing.scaling import Scaler, Scaling
from actdecode.decode.preprocessing.shared_film import SharedFilm
from actdecode.decode.scores import Scores
from actdecode.decode.screening import Expected, screen
from actdecode.decode.training import TrainingSet, each_action
from actdecode.store.atomic import require_suffix

Videos = Literal["same", "new", "unknown"]
NOVELTY = {"same": [False], "new": [True], "unknown": [False, True]}
OWN_EVIDENCE = 1.8
"""How much surer a person's own templates make the answers. One response to each video cannot measure it."""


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


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """The result of `Decoder.fit`.

    Attributes
    ----------
    decoder
        The recipe.
    model
        What the model learnt.
    actions
        What `predict` ranks, unless it is given others.
    space
        The training data's voxels, or None if they had none in common.
    used
        Those of them that the model reads.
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

    def __repr__(self) -> str:
        return f"Fitted({self.decoder.model.kind}, {len(self.actions)} actions, {self.person.space})"

    def predict(
        self,
        responses: Responses | Array | Niimg,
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
            columns in the order of the training data. Images may be nibabel's, paths, or a list of them.
            Responses in other units, or with many voxels missing or filled in, are refused.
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
                f"The decoder does not know the action {action!r}. {suggest(action, self.actions)} To rank "
                "any names, fit it with a video-text backbone such as 'microsoft/xclip-base-patch32'."
            )
        logs = fitted.log_probabilities(self.prepare(responses, batch, screened=True), names, videos, batch)
        return pd.DataFrame(np.exp(logs), columns=names)

    def decode(
        self,
        test: Responses,
        actions: Sequence[str],
        videos: Videos,
        candidates: Features | None = None,
        varied: bool = True,
    ) -> Answers:
        """Answer for one test person, scaled as the decoder's settings and their responses allow.

        Parameters
        ----------
        test
            Their responses. Stimuli and actions are not read.
        actions, videos
            As for `predict`.
        candidates
            The videos to match each response with.
        varied
            Whether no one action dominates the responses. Only then may they set their own scaling.
        """
        rows, inductive = self.test_rows(test, actions, varied)
        transductive = rows is not inductive
        if self.unknown(actions):
            logs = strict = np.full((len(rows), len(actions)), np.nan)
        else:
            logs = strict = self.log_probabilities(rows, actions, videos, transductive)
            if transductive:
                strict = self.log_probabilities(inductive, actions, videos, False)
        match = None if candidates is None else self.model.match(self._inputs(rows), candidates)
        details = {"voxels": float(len(self.person.space or ())), "components": float(len(self.pca or ()))}
        if self.film:
            details |= {"shared_dimensions": self.film.response.shape[1], "time_bins": self.film.bins}
        return Answers(logs, strict, match, transductive, details)

    def test_rows(self, test: Responses, actions: Sequence[str], varied: bool) -> tuple[Array, Array]:
        """Return the (samples, used voxels) rows that `decode` scores, and those under inductive scaling.

        They are one array where transductive scaling does not apply. A training subject is scaled as themselves.
        """
        person = self.person
        known = None if person.calibrated else person.scaling.known.get(test.subjects[0])
        person = replace(person, scaler=known or person.scaler)
        inductive, runs, own = (
            replace(self, person=person).prepare(test),
            test.scans,
            bool(known or person.calibrated),
        )
        allowed = self.decoder.scaling == "subject" and (person.alignment or not person.calibrated)
        if not (allowed and person.space and person.scaling.applies(runs, varied, own)):
            return inductive, inductive
        rows = locate(placed(test, person.space), person.space, person.scaler.mean)
        rows = self._aligned(person.scaled(rows, runs, True, own))
        in_part = own and person.scaling.run_weight not in (None, 1)
        return rows if in_part else self._recentred(rows, actions), inductive

    @property
    def coef_(self) -> Array | None:
        """The (actions, used voxels) weights on scaled responses, or None unless the model is linear."""
        weights = self.model.coefficients(self.actions, self.readout)
        return self.pca.transposed(weights) if self.pca and weights is not None else weights

    def unknown(self, actions: Sequence[str]) -> list[str]:
        """Return the actions that the decoder was not trained on and cannot tell the meaning of."""
        untrained = np.setdiff1d(actions, self.model.actions)
        return (untrained[self.readout.rows(untrained) < 0] if self.readout else untrained).tolist()

    def prepare(
        self, responses: Responses | Array | Niimg, batch: bool = False, screened: bool = False
    ) -> Array:
        """Return the (samples, used voxels) rows that the model reads: located, scaled and aligned.

        If `screened`, responses unlike the training data are refused. An evaluation scores those too.
        """
        if self.person.space is None:
            raise InputError(
                "This decoder does not pool people by anatomy, so it must be calibrated to a person first. Give it "
                + (
                    "their run of the film."
                    if self.film
                    else "their labelled responses to some of the training videos."
                )
            )
        responses = placed(responses, self.space if self.person.space is self.used else self.person.space)
        if batch and len(responses.subjects) > 1:
            raise InputError(
                f"A batch is one person's responses, but these are of {listing(responses.subjects)}."
            )
        if self.person.projection:
            locate(responses, self.person.space, 0)  # refuses responses that lack too many of the voxels
            columns = responses.space.locate(self.person.space)
            return self.person.scaler(self.person.projection(responses, columns))
        if screened:
            own_units = batch and self.decoder.scaling != "none"
            rows = screen(values_at(responses, self.person.space), self._expected(), own_units)
        else:
            rows = locate(responses, self.person.space, self.person.scaler.mean)
        batch = batch and self.decoder.scaling != "none"
        return self._aligned(self.person.scaled(rows, responses.scans if batch else np.array([]), batch))

    def log_probabilities(self, rows: Array, actions: Sequence[str], videos: Videos, batch: bool) -> Array:
        """Return (samples, actions) for rows from `prepare`."""
        inputs = self._inputs(rows)
        answers = [
            self.model.decision_function(inputs, actions, self.readout, novel).log_probabilities(
                self.person.inverse_temperature[int(not batch), int(novel)]
            )
            for novel in NOVELTY[videos]
        ]
        return np.logaddexp.reduce(answers) - np.log(len(answers))

    def calibrate(self, responses: Responses | Array | Niimg) -> Self:
        """Return the decoder, fitted to one person.

        Their responses, which must be to varied actions, set the scaling. Those labelled with a training
        stimulus also align the person to the group. The alignment draws a response toward the group's template
        of whichever of the person's own it resembles, so their own templates add to the group's.
        """
        responses = placed(responses, self.space)
        if len(responses.subjects) != 1:
            raise InputError(f"Calibrate to one person at a time. These are {listing(responses.subjects)}.")
        if self.film:
            projection, rows = self.film.align(responses)
            scaler = Scaler.identity(rows.shape[1]) if self.decoder.scaling == "none" else Scaler.fit(rows)
            scales = self.model.inverse_temperature[[0, 0]]
            return replace(self, person=Person(responses.space, scaler, None, scales, True, projection))
        local = self.space is not None and responses.space.matches(self.space)
        space = self.used if local else responses.space
        rows = locate(responses, space, self.person.scaler.mean if self.person.space is space else 0)
        stimuli = responses.label("stimulus")
        known = np.isin(stimuli, self.videos) & (self.decoder.align != "none")
        scales, scaling = self.model.inverse_temperature[[0, 0]], self.person.scaling
        aligns = len(set(stimuli[known])) >= FEWEST_VIDEOS
        if not aligns and not (local and (self.decoder.align == "none" or (stimuli == "").all())):
            raise InputError(
                f"Alignment needs responses to {FEWEST_VIDEOS} or more of the training videos "
                f"({listing(self.videos, 3)}), but {responses.subjects[0]!r} has {len(set(stimuli[known]))}."
            )
        scaler, alignment = Scaler.identity(len(space)), None
        if self.decoder.scaling != "none":
            if not aligns and len(rows) < scaling.fewest:
                raise too_few(len(rows), scaling.fewest)
            rows = scaling.centred(rows, responses.scans)
            scaler = Scaler.fit(rows)
        if aligns:
            seen, source = by_video(scaler(rows[known]), stimuli[known])
            alignment, scale = self._align(
                source, np.searchsorted(self.videos, seen), space if local else None
            )
            scales = scales * scale
        return replace(self, person=Person(space, scaler, alignment, scales, True, scaling=scaling))

    def save(self, path: str | Path) -> None:
        """Write the decoder to one safetensors file, which `load_decoder` reads. It holds no code."""
        require_suffix(Path(path), [".safetensors"], "a decoder")
        person = replace(self.person, scaling=replace(self.person.scaling, known={}))
        write_arrays(Path(path), encode(replace(self, person=person), to_plain))

    def _expected(self) -> Expected:
        scaler = None if self.decoder.scaling == "none" else self.person.scaler
        if self.person.space == self.used:
            return Expected.of(scaler, self.templates)
        # Of a person's own voxels, the decoder knows only what their calibration showed.
        own = self.person.scaler
        return Expected(own, own.mean != 0) if scaler else Expected(own, np.zeros(len(own.mean), bool))

    def _inputs(self, rows: Array) -> Array:
        return self.pca(rows) if self.pca else rows

    def _aligned(self, rows: Array) -> Array:
        return self.person.alignment(rows) if self.person.alignment else rows

    def _recentred(self, rows: Array, actions: Sequence[str]) -> Array:
        """Give rows that were centred on themselves the mean that the group has for these candidates."""
        video, shown = each_action(self.video_actions)
        asked = np.unique(video[np.isin(shown, actions)])
        some = 0 < len(asked) < len(self.videos)
        return rows - rows.mean(axis=0) + (self.templates[asked].mean(axis=0) if some else 0)

    def _align(self, source: Array, videos: Array, space: Space | None) -> tuple[Alignment, Array]:
        """Align a person's responses to the training videos at some positions.

        Also return the (2,) factors that this brings to the inverse temperatures, for the same videos and new ones.
        If they cover every action, later responses resemble some of them, and the whole map is used.
        """
        video, shown = each_action(self.video_actions[videos])
        named, actions = np.isin(shown, self.model.actions), self.model.actions.tolist()
        covered = space is not None and set(self.actions) <= set(shown.tolist())
        if self.decoder.regresses or not named.any():
            return Alignment.fit(source, self.templates[videos], space)[0], np.ones(2)

        def score(images: Array) -> Scores:
            return self.model.decision_function(self._inputs(images[video[named]]), actions, self.readout)

        truth = np.searchsorted(actions, shown[named])
        alignment, scale = judged_alignment(source, self.templates[videos], space, score, truth, covered)
        if covered:
            return alignment, np.full(2, OWN_EVIDENCE)
        return alignment, np.array([scale / self.model.inverse_temperature[0, 0], 1])
