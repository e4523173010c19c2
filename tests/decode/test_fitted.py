import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from actdecode import (
    MLP,
    ActionClassifier,
    Decoder,
    InputError,
    Readout,
    Reliable,
    Responses,
    Simulation,
    load_decoder,
)

EVERYONE, FEATURES = Simulation(
    actions=16, action_signal=0.7, feature_signal=0.7, individuality=0.3
).simulate()
NEW = EVERYONE.label("subject") == "sim-01"
TRAIN, PERSON = EVERYONE[~NEW], EVERYONE[NEW]
FIRST, SECOND = (PERSON[PERSON.label("set") == name] for name in "12")


@pytest.fixture(scope="module")
def fitted():
    return Decoder().fit(TRAIN, FEATURES)


def accuracy(probabilities, responses):
    return np.mean(probabilities.idxmax(axis=1).to_numpy() == responses.label("action"))


@pytest.mark.parametrize(
    "decoder",
    [
        Decoder(),
        Decoder(select=Reliable(0.1)),
        Decoder(align="shared"),
        Decoder(model="ridge"),
        Decoder(model="knn", components=9),
        Decoder(model=MLP(epochs=2, hidden=(8, 8), multitask=True), target="features", head=20, mixup=True),
    ],
)
def test_a_saved_decoder_predicts_the_same(decoder, tmp_path):
    fitted = decoder.fit(TRAIN, FEATURES)
    fitted.save(tmp_path / "group.safetensors")
    loaded = load_decoder(tmp_path / "group.safetensors")
    assert loaded.decoder == decoder
    if decoder.align != "shared":
        assert loaded.predict(PERSON).equals(fitted.predict(PERSON))
    loaded.calibrate(FIRST).save(tmp_path / "own.safetensors")
    assert np.allclose(
        load_decoder(tmp_path / "own.safetensors").predict(SECOND),
        fitted.calibrate(FIRST).predict(SECOND),
        atol=1e-5,
    )


def test_a_single_response_or_one_action_is_not_ruined(fitted):
    together = fitted.predict(PERSON)
    assert accuracy(together, PERSON) > 0.4
    assert np.allclose(fitted.predict(PERSON.values[3]), together.iloc[[3]], atol=1e-4)
    assert np.allclose(fitted.predict(np.tile(PERSON.values[3], (20, 1))), together.iloc[[3]], atol=1e-4)
    with pytest.raises(InputError, match="8 or more"):
        fitted.predict(PERSON.values[:2], batch=True)


def test_calibration_undoes_a_person_s_differences(fitted):
    moved = replace(PERSON, values=np.roll(PERSON.values, 36 * 3, axis=1) + 5)
    first, second = (moved[moved.label("set") == name] for name in "12")
    assert accuracy(fitted.calibrate(first).predict(second), second) > 0.3 + accuracy(
        fitted.predict(second, batch=True), second
    )


def test_unlabelled_responses_calibrate_the_scaling(fitted):
    offset = PERSON.values + np.random.default_rng(0).normal(0, 9, 216)
    personal = fitted.calibrate(Responses.of(offset[:16], subject="new"))
    assert accuracy(personal.predict(offset[16:]), SECOND) > 0.5
    with pytest.raises(InputError, match="calibrate the decoder"):
        fitted.predict(offset[16:])


def test_the_wrong_space_is_refused(fitted):
    shifted = replace(PERSON.space, affine=PERSON.space.affine + np.eye(4, k=3))
    for wrong, words in [
        (PERSON.values[:, :100], "100 voxels"),
        (Responses.of(PERSON.values, shifted), "placed differently"),
        (PERSON.voxels(np.arange(100)), "cover only 46%"),
    ]:
        with pytest.raises(InputError, match=words):
            fitted.predict(wrong)


def test_voxels_are_found_by_place(fitted):
    reordered = PERSON.voxels(np.random.default_rng(0).permutation(216))
    assert np.allclose(fitted.predict(reordered), fitted.predict(PERSON))
    assert accuracy(fitted.predict(PERSON.voxels(np.arange(5, 216))), PERSON) > 0.4


def test_actions_that_were_never_trained_on_are_ranked_by_their_meaning():
    responses, features = Simulation(actions=40, action_signal=0, feature_signal=1).simulate()
    old, readout = responses.label("action") <= "action 34", features.readout
    known = Readout("late", readout.classes[:34], readout.weight[:34], readout.bias[:34])
    fitted = Decoder().fit(responses[old], replace(features, readout=known))
    test = responses[~old].subject("sim-01")
    named = Readout("late", readout.classes[34:], readout.weight[34:], readout.bias[34:])
    assert accuracy(fitted.predict(test, named), test) > 0.4
    with pytest.raises(InputError, match="does not know the action 'action 35'"):
        fitted.predict(test, ["action 01", "action 35"])


def test_other_files_are_refused_and_never_run(fitted, tmp_path):
    class Bomb:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    fitted.save(whole := tmp_path / "whole")
    files = {
        "damaged": pickle.dumps(Bomb()),
        "is damaged": whole.read_bytes()[:-99],
        "not an actdecode decoder": safetensors.numpy.save({"a": np.ones(1)}),
        "later release": safetensors.numpy.save({"a": np.ones(1)}, {"actdecode-decoder": '{"version": 99}'}),
    }
    for words, content in files.items():
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(InputError, match=words):
            load_decoder(tmp_path / "file")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["templates", "ridge", "knn"])
def test_a_decoder_of_format_1_predicts_as_it_did_also_when_saved_again(name, tmp_path):
    folder = Path(__file__).with_name("format1")
    load_decoder(folder / f"{name}.safetensors").save(tmp_path / "again")
    with np.load(folder / "expected.npz") as expected:
        loaded = load_decoder(tmp_path / "again")
        np.testing.assert_allclose(loaded.predict(expected["rows"]), expected[name], atol=1e-5)
        batch = loaded.predict(expected["batch"], batch=True)
        np.testing.assert_allclose(batch, expected[f"{name} batch"], atol=1e-5)


def test_the_classifier_is_the_decoder():
    labels = {"subjects": TRAIN.label("subject"), "stimuli": TRAIN.label("stimulus")}
    classifier = ActionClassifier(space=TRAIN.space).fit(TRAIN.values, TRAIN.label("action"), **labels)
    assert np.allclose(
        classifier.predict_proba(PERSON.values), Decoder().fit(TRAIN).predict(PERSON, videos="same")
    )


@pytest.mark.parametrize("columns", [np.random.default_rng(0).permutation(216), np.arange(150)])
def test_a_bare_array_is_in_the_order_of_the_training_data(columns):
    train = Responses.of(TRAIN.values, **TRAIN.samples.to_dict("series")).voxels(columns)
    fitted = Decoder().fit(train)
    assert fitted.predict(train.values).equals(fitted.predict(train))


def test_calibration_forgets_the_person_before(fitted):
    other = Responses.of(FIRST.values[:, :70], **FIRST.samples.to_dict("series"))
    after_another = fitted.calibrate(other).calibrate(FIRST.values)
    assert after_another.predict(SECOND).equals(fitted.calibrate(FIRST.values).predict(SECOND))
