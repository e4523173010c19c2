"""Using a kept decoder on files of new responses."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import InputError, Responses, listing
from actdecode.data.names import plain_name
from actdecode.decode import Fitted
from actdecode.decode.fitted import Videos
from actdecode.fmri import Source, read_image, read_mask
from actdecode.fmri.betas.table import Unlabelled
from actdecode.fmri.formats import pair_hemispheres
from actdecode.fmri.timeseries import TimeSeries
from actdecode.fmri.timeseries.settings import Sampling
from actdecode.store.compute import Compute
from actdecode.store.tables import TABLES, read_table
from actdecode.store.typed import validate
from actdecode.study.keeping import describe
from actdecode.study.loading import load_study
from actdecode.video import Directory


def read_responses(paths: Sequence[Path], mask: Path | None, fitted: Fitted) -> Responses:
    """Read the responses that a decoder is to rank. Stimuli take the decoder's spelling.

    Parameters
    ----------
    paths
        Images with one response to a volume, tables of responses or of runs, or TOML files.
    mask
        The voxels to read from images and tables. A TOML file names its own.
    fitted
        The decoder. Runs are cut into samples as its own were.
    """
    parts = []
    for files in pair_hemispheres(paths):
        if not files[0].is_file():
            raise InputError(f"There is no file {files[0]}. Name images of responses, or a table of them.")
        if source := _source(files[0], mask, fitted):
            parts.append(source.read(Compute().runner()))
            continue
        if files[0].suffix.lower() in TABLES:
            parts.append(Unlabelled(table=files[0], mask=(mask,) if mask else ()).read(Compute().runner()))
            continue
        values, space = read_image(files, read_mask(mask) if mask else None)
        rows = [f"{files[0]}[{row}]" for row in range(len(values))]
        parts.append(Responses.of(values, space, subject="", stimulus="", run=rows, source=files[0]))
    responses = parts[0] if len(parts) == 1 else Responses.concat(parts)
    stimuli, directory = responses.samples["stimulus"], Directory(fitted.videos)
    matches = {name: directory.find(name) for name in stimuli.unique()}
    spelt = {name: str(fitted.videos[match[0]]) for name, match in matches.items() if len(match) == 1}
    return replace(responses, samples=responses.samples.assign(stimulus=stimuli.replace(spelt)))


def _source(path: Path, mask: Path | None, fitted: Fitted) -> Source | None:
    """Return the `[responses]` of a TOML file, or a table of runs that is cut as the decoder's own were."""
    if path.suffix.lower() == ".toml":
        source = load_study(path).responses
    elif fitted.sampling and path.suffix.lower() in TABLES and "index" not in read_table(path, ["file"]):
        settings = json.loads(fitted.sampling) | {"timeseries": path, "mask": [mask] if mask else []}
        source = validate(TimeSeries, settings, "What the decoder was fitted with", Path())
    else:
        return None
    return (
        source.model_copy(update={"keep_volumes": bool(fitted.film)})
        if isinstance(source, Sampling)
        else source
    )


def calibrate(fitted: Fitted, calibration: Responses, responses: Responses) -> Fitted:
    """Fit a decoder to the one person whose `responses` it will read."""
    people = {plain_name(name): name for name in (*calibration.subjects, *responses.subjects) if name}
    try:
        if len(people) > 1:
            raise InputError(
                f"A calibration is for one person, but the tables name {listing(people.values())}. "
                "Decode each person on their own."
            )
        return fitted.calibrate(calibration)
    except InputError as error:
        raise InputError(f"--calibration: {error}") from error


def rank_actions(
    fitted: Fitted, responses: Responses, actions: Sequence[str], videos: Videos, batch: bool, top: int
) -> pd.DataFrame:
    """Return the `top` actions for each response, one to a row, from the likeliest down.

    Parameters
    ----------
    actions
        The names to rank, in any letter case. With none, the decoder's own.
    videos, batch
        As for `Fitted.predict`.

    Returns
    -------
    The columns ``subject``, ``response``, ``run``, ``rank``, ``action`` and ``probability``, less any that are empty.
    """
    spelt = {plain_name(name): name for name in fitted.model.actions.tolist()}
    actions = [spelt.get(plain_name(name), name) for name in actions]
    needs_words = fitted.backbone and fitted.unknown(actions)
    named = describe(fitted, actions) if needs_words else actions or None
    tables = []
    for person in map(responses.subject, responses.subjects):
        try:
            probabilities = fitted.predict(person, named, videos=videos, batch=batch)
        except InputError as error:
            raise InputError(f"{person.samples['source'].iloc[0]}: {error}") from error
        order = np.argsort(-probabilities.to_numpy(), axis=1, kind="stable")[:, :top]
        stimulus, run = person.label("stimulus"), person.label("run")
        columns = {
            "subject": person.subjects[0],
            "response": np.where(stimulus == "", run, stimulus).repeat(order.shape[1]),
            "run": np.where(stimulus == "", "", run).repeat(order.shape[1]),
            "rank": np.tile(np.arange(order.shape[1]) + 1, len(order)),
            "action": probabilities.columns.to_numpy()[order.ravel()],
            "probability": np.take_along_axis(probabilities.to_numpy(), order, 1).ravel(),
        }
        tables.append(pd.DataFrame(columns))
    table = pd.concat(tables, ignore_index=True)
    return table.loc[:, (table != "").any()]
