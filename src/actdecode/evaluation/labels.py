"""Choosing the column to decode. From there on it is the column ``action``, whatever it holds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from actdecode.data import Features, InputError, Responses
from actdecode.data.names import plain_words, split_actions
from actdecode.data.responses import GIVEN_ACTION, GIVEN_STIMULUS
from actdecode.evaluation.protocols import Protocol
from actdecode.evaluation.timeline import varies_within


def choose_label(responses: Responses, label: str) -> Responses:
    """Return the samples that have some label, with that label as their ``action``.

    A label that differs between the showings of one stimulus makes a stimulus of each of its values.
    """
    label = column_named(responses, label)
    code, cells = pd.factorize(responses.label(label))
    values = np.array([";".join(sorted(split_actions(cell))) for cell in cells], str)[code]
    blank = values == ""
    if blank.all():
        raise InputError(f"No response has a value in the column {label!r}, so there is nothing to decode.")
    if blank.any():
        note = f"{blank.sum():,} responses have no {label!r}, and were left out."
        responses = replace(responses[~blank], notes=(*responses.notes, note))
        values = values[~blank]
    stimulus = responses.label("stimulus")
    if label == "action":
        return responses.assign(action=values)
    columns = {"action": values, GIVEN_ACTION: responses.label("action")}
    if (stimulus == "").all():
        columns["stimulus"] = values
    elif varies_within(stimulus, values).any():
        columns |= {GIVEN_STIMULUS: stimulus, "stimulus": np.char.add(np.char.add(stimulus, ", "), values)}
    return responses.assign(**columns)


def for_label(protocol: str | Protocol, responses: Responses, label: str) -> str | Protocol:
    """Return a user's protocol with its columns named as they are in responses from `choose_label`.

    So holding out ``action`` while decoding ``category`` still holds out actions. A preset holds out what is decoded.
    """
    if isinstance(protocol, str):
        return protocol
    label = column_named(responses, label)
    moved = {} if label == "action" else {"action": GIVEN_ACTION, label: "action"}
    return protocol.renamed(lambda name: moved.get(column := column_named(responses, name), column))


def column_named(responses: Responses, name: str) -> str:
    """Return the column that a typed name means, whatever its letter case and spaces; or else the name itself."""
    if name in responses.samples:
        return name
    columns = {_plain(column): column for column in responses.samples}
    return columns.get(_plain(name)) or columns.get(f"stimulus_{_plain(name)}", name)


def _plain(name: str) -> str:
    return plain_words(name).replace("-", "_")


def features_of(responses: Responses, features: Features) -> Features:
    """Return one row of features for each stimulus of some responses from `choose_label`."""
    stimuli, first = np.unique(responses.label("stimulus"), return_index=True)
    renamed = GIVEN_STIMULUS in responses.samples and not np.isin(stimuli, features.stimuli).all()
    given = responses.label(GIVEN_STIMULUS)[first] if renamed else stimuli
    return replace(features.take(given), stimuli=tuple(stimuli.tolist()))
