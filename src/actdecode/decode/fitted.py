"""A decoder that has been fitted: to use, to calibrate to a person, and to keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from actdecode.data import Array, Features, InputError, Readout, Responses, listing, suggest
from actdecode.data.codec import encode, storable
from actdecode.data.loading import Niimg
from actdecode.decode.answers import Answers
from actdecode.decode.calibrating import calibrated_person
from actdecode.decode.files import write_arrays
from actdecode.decode.models.base import Predictor
from actdecode.decode.models.outside.state import to_plain
from actdecode.decode.placing import locate, placed, values_at
from actdecode.decode.screening import Expected, screen
from actdecode.decode.trained import Trained
from actdecode.decode.training import each_action
from actdecode.store.atomic import require_suffix

Videos = Literal["same", "new", "unknown"]
NOVELTY = {"same": [False], "new": [True], "unknown": [False, True]}


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Trained):
    """The result of `Decoder.fit`.

    Attributes
    ----------
    actions
        What `predict` ranks, unless it is given others.
    space
        The training data's voxels, or None if they had none in common.
    used
        Those of them that the model reads.
    """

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
        model, inputs = self.model, self.inputs(rows)
        if transductive:
            model, inputs = model.for_batch(inputs)
        if self.unknown(actions):
            logs = strict = np.full((len(rows), len(actions)), np.nan)
        else:
            logs = strict = self._log_probabilities(model, inputs, actions, videos, transductive)
            if transductive:
                strict = self.log_probabilities(inductive, actions, videos, False)
        match = None if candidates is None else model.match(inputs, candidates)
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
        return self._log_probabilities(self.model, self.inputs(rows), actions, videos, batch)

    def calibrate(self, responses: Responses | Array | Niimg) -> Self:
        """Return the decoder, fitted to one person.

        Their responses, which must be to varied actions, set the scaling. Those labelled with a training
        stimulus also align the person to the group. The alignment draws a response toward the group's template
        of whichever of the person's own it resembles, so their own templates add to the group's.
        """
        return replace(self, person=calibrated_person(self, placed(responses, self.space)))

    def save(self, path: str | Path) -> None:
        """Write the decoder to one safetensors file, which `load_decoder` reads. It holds no code."""
        require_suffix(Path(path), [".safetensors"], "a decoder")
        person = replace(self.person, scaling=replace(self.person.scaling, known={}))
        write_arrays(Path(path), encode(replace(self, person=person), to_plain))

    def _log_probabilities(
        self, model: Predictor, inputs: Array, actions: Sequence[str], videos: Videos, batch: bool
    ) -> Array:
        answers = [
            model.decision_function(inputs, actions, self.readout, novel).log_probabilities(
                self.person.inverse_temperature[int(not batch), int(novel)]
            )
            for novel in NOVELTY[videos]
        ]
        return np.logaddexp.reduce(answers) - np.log(len(answers))

    def _expected(self) -> Expected:
        scaler = None if self.decoder.scaling == "none" else self.person.scaler
        if self.person.space == self.used:
            return Expected.of(scaler, self.templates)
        # Of a person's own voxels, the decoder knows only what their calibration showed.
        own = self.person.scaler
        return Expected(own, own.mean != 0) if scaler else Expected(own, np.zeros(len(own.mean), bool))

    def _aligned(self, rows: Array) -> Array:
        return self.person.alignment(rows) if self.person.alignment else rows

    def _recentred(self, rows: Array, actions: Sequence[str]) -> Array:
        """Give rows that were centred on themselves the mean that the group has for these candidates."""
        video, shown = each_action(self.video_actions)
        asked = np.unique(video[np.isin(shown, actions)])
        some = 0 < len(asked) < len(self.videos)
        return rows - rows.mean(axis=0) + (self.templates[asked].mean(axis=0) if some else 0)
