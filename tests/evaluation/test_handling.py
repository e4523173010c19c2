"""Responses and features, as a user picks them apart and builds them in Python."""

import numpy as np
import pandas as pd
import pytest

from actdecode import Decoder, Features, InputError, Responses, Simulation, encode, evaluate


@pytest.fixture(scope="module")
def simulated():
    return Simulation(subjects=3, shape=(3, 3, 3)).simulate()


def test_renamed_subjects_keep_their_scores(simulated):
    responses, decoder = simulated[0], Decoder(model="ridge")
    renamed = responses.assign(subject=np.char.replace(responses.label("subject"), "sim", "sub"))
    before, after = (evaluate(decoder, given).scores() for given in (responses, renamed))
    assert after["subject"].tolist() == renamed.subjects == ["sub-01", "sub-02", "sub-03"]
    assert after["top1"].tolist() == before["top1"].tolist()


def test_subjects_in_two_spaces_cannot_become_one():
    apart = Responses.concat([Responses.of(np.ones((2, width)), subject=width) for width in (3, 4)])
    with pytest.raises(InputError, match="'both' would have responses in two spaces"):
        apart.assign(subject="both")


def test_one_subject_or_one_sample_is_picked_or_the_slip_is_named():
    responses = Responses.of(np.arange(8).reshape(4, 2), subject=[1, 1, 2, 2])
    assert responses.subject(2).values.tolist() == [[4, 5], [6, 7]]
    assert responses[-1].values.tolist() == [[6, 7]]
    with pytest.raises(InputError, match=r"no subject '3'\. Choose from '1', '2'"):
        responses.subject("3")


@pytest.mark.parametrize("kind", [list, pd.DataFrame])
def test_a_layer_may_be_a_table(kind):
    features = Features(("a", "b"), {"ratings": kind([[1, 2], [3, 4]])})
    assert features.take(["b"]).layer("ratings").tolist() == [[3, 4]]


def test_features_that_are_absent_or_ambiguous_are_refused(simulated):
    responses, features = simulated
    with pytest.raises(InputError, match="needs the stimuli's Features"):
        encode(responses, None)
    with pytest.raises(InputError, match="several rows for"):
        encode(responses, features.take([*features.stimuli, features.stimuli[0]]))
