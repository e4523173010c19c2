"""The default model's inner folds find the views, shrinkage and gain that the data call for."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from actdecode import Decoder, Features, Responses, Space
from actdecode.decode.models.templates import tuning
from actdecode.decode.models.templates.discriminant import Shrinkage

CUBE = Space.from_mask(np.ones((10, 10, 10)), np.eye(4))


def labelled(values, actions, space=None, group="run"):
    block, action = np.divmod(np.arange(len(values)), actions)
    labels = {"subject": "s", "action": [f"a{n:03}" for n in action]} | {group: block}
    return Responses.of(values, space, **labels)


def accuracy(fitted, test):
    answers = fitted.decode(test, fitted.actions, "same")
    return np.mean(np.array(fitted.actions)[answers.log_probabilities.argmax(axis=1)] == test.label("action"))


def test_noise_that_neighbours_share_is_taken_out_with_few_samples(monkeypatch):
    rng = np.random.default_rng(0)
    smooth = gaussian_filter(rng.normal(size=(200, 10, 10, 10)), (0, 1, 1, 1)).reshape(200, -1)
    values = np.tile(0.3 * rng.normal(size=(4, 1000)), (50, 1)) + 3 * smooth / smooth.std()
    responses = labelled(values + rng.normal(size=values.shape), 4, CUBE)
    sharpened = accuracy(Decoder().fit(responses[:24]), responses[24:])
    monkeypatch.setattr(tuning, "SHARPENED", tuning.BY_VOXEL[:1])
    assert sharpened > accuracy(Decoder().fit(responses[:24]), responses[24:]) + 0.1


def test_actions_that_differ_only_in_amplitude_are_told_apart():
    rng = np.random.default_rng(0)
    patterns = np.outer(np.arange(6), 1.5 * rng.normal(size=40))
    responses = labelled(np.tile(patterns, (30, 1)) + rng.normal(size=(180, 40)), 6)
    assert accuracy(Decoder().fit(responses[:60]), responses[60:]) > 0.95


def test_many_noisy_templates_are_shrunk_hard_and_not_equalised():
    rng = np.random.default_rng(0)
    patterns = 0.1 * rng.normal(size=(150, 5)) @ rng.normal(size=(5, 500))
    responses = labelled(np.tile(patterns, (4, 1)) + rng.normal(size=(600, 500)), 150)
    shrinkage = Decoder().fit(responses).model.shrinkage
    assert shrinkage.noise > 1.5 and shrinkage.equalising < 0.2


@pytest.mark.parametrize("gain", [0.4, 1])
def test_more_samples_lessen_the_noise_and_never_lift_the_gain_past_one(gain):
    before = Shrinkage(2, gain, 0)
    after = before.with_less_noise(0.5)
    assert after.noise == 1 and gain - 1e-9 <= after.gain <= 1 + 1e-9
    assert before.with_less_noise(1).gain == pytest.approx(gain)


def test_a_person_who_responds_weakly_gets_a_lower_gain():
    rng = np.random.default_rng(0)
    patterns = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 200))
    values = np.vstack([size * patterns for size in (1, 1, 1, 1, 1, 0.3)]) + rng.normal(size=(180, 200))
    responses = labelled(values, 30, group="subject")
    fitted = Decoder().fit(responses[:150])
    fixed = replace(fitted, model=replace(fitted.model, gain_per_strength=None))
    assert accuracy(fitted, responses[150:]) > accuracy(fixed, responses[150:]) + 0.1


def test_new_videos_that_have_much_in_common_are_identified_from_centred_responses():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50, 4)) + 3 * (np.arange(50) >= 40)[:, None]
    values = np.tile(features @ rng.normal(size=(4, 100)), (3, 1)) + rng.normal(size=(150, 100))
    responses = labelled(values, 50, group="subject")
    features = Features(tuple(responses.label("stimulus")[:50]), {"layer": features.astype(np.float32)})
    new, last = np.arange(150) % 50 >= 40, np.arange(150) >= 100
    fitted, test = Decoder().fit(responses[~new & ~last], features), responses[new & last]
    match = fitted.decode(
        test, test.label("action").tolist(), "new", features.take(test.label("stimulus"))
    ).match
    uncentred = fitted.model.match(
        fitted.test_rows(test, test.label("action"), True)[0], features.take(test.label("stimulus"))
    )
    assert (match.argmax(axis=1) == np.arange(10)).sum() > (uncentred.argmax(axis=1) == np.arange(10)).sum()
