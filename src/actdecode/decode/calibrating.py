"""How a person's own responses teach a fitted decoder their scaling and their alignment."""

import numpy as np

from actdecode.data import Array, InputError, Responses, Space, listing
from actdecode.decode.person import Person, too_few
from actdecode.decode.placing import locate
from actdecode.decode.preprocessing.alignment import FEWEST_VIDEOS, Alignment, by_video
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.decode.scores import fit_temperature
from actdecode.decode.trained import Trained
from actdecode.decode.training import each_action

OWN_EVIDENCE = 1.8
"""How much surer a person's own templates make the answers. One response to each video cannot measure it."""


def calibrated_person(fitted: Trained, responses: Responses) -> Person:
    """Return what one person's responses tell a decoder of them, as `Fitted.calibrate` describes."""
    if len(responses.subjects) != 1:
        raise InputError(f"Calibrate to one person at a time. These are {listing(responses.subjects)}.")
    decoder, scales, scaling = fitted.decoder, fitted.model.inverse_temperature[[0, 0]], fitted.person.scaling
    if fitted.film:
        projection, rows = fitted.film.align(responses)
        scaler = Scaler.identity(rows.shape[1]) if decoder.scaling == "none" else Scaler.fit(rows)
        return Person(responses.space, scaler, None, scales, True, projection)

    local = fitted.space is not None and responses.space.matches(fitted.space)
    space = fitted.used if local else responses.space
    rows = locate(responses, space, fitted.person.scaler.mean if fitted.person.space is space else 0)
    stimuli = responses.label("stimulus")
    known = np.isin(stimuli, fitted.videos) & (decoder.align != "none")
    aligns = len(set(stimuli[known])) >= FEWEST_VIDEOS
    if not aligns and not (local and (decoder.align == "none" or (stimuli == "").all())):
        raise InputError(
            f"Alignment needs responses to {FEWEST_VIDEOS} or more of the training videos "
            f"({listing(fitted.videos, 3)}), but {responses.subjects[0]!r} has {len(set(stimuli[known]))}."
        )
    scaler, alignment = Scaler.identity(len(space)), None
    if decoder.scaling != "none":
        if not aligns and len(rows) < scaling.fewest:
            raise too_few(len(rows), scaling.fewest)
        rows = scaling.centred(rows, responses.scans)
        scaler = Scaler.fit(rows)
    if aligns:
        seen, source = by_video(scaler(rows[known]), stimuli[known])
        alignment, factors = _align(
            fitted, source, np.searchsorted(fitted.videos, seen), space if local else None
        )
        scales = scales * factors
    return Person(space, scaler, alignment, scales, True, scaling=scaling)


def _align(fitted: Trained, source: Array, videos: Array, space: Space | None) -> tuple[Alignment, Array]:
    """Align a person as strongly as helps with videos that the alignment has not seen.

    If their videos cover every action, later responses resemble some of them, and the whole map is used.

    Parameters
    ----------
    source : (videos, voxels)
        Their scaled responses.
    videos : (videos,) int
        The positions of those among the training videos.
    space
        The one that they share with the group, if any.

    Returns
    -------
    The alignment, and the (2,) factors that it brings to the inverse temperatures, for the same videos and new ones.
    """
    model, target = fitted.model, fitted.templates[videos]
    video, shown = each_action(fitted.video_actions[videos])
    named, actions = np.isin(shown, model.actions), model.actions.tolist()
    if fitted.decoder.regresses or not named.any():
        return Alignment.fit(source, target, space)[0], np.ones(2)
    truth = np.searchsorted(actions, shown[named])

    def scale_and_loss(images: Array) -> tuple[float, float]:
        scores = model.decision_function(fitted.inputs(images[video[named]]), actions, fitted.readout)
        return fit_temperature([(scores, truth)])

    covered = space is not None and set(fitted.actions) <= set(shown.tolist())
    alignment, held_out = Alignment.fit(
        source, target, space, lambda images: scale_and_loss(images)[1] * len(truth), covered
    )
    if covered:
        return alignment, np.full(2, OWN_EVIDENCE)
    return alignment, np.array([scale_and_loss(held_out)[0] / model.inverse_temperature[0, 0], 1])
