"""What the default decoder does about each kind of design, on data with a known answer."""

import numpy as np
import pytest

from actdecode import Decoder, Responses, load_decoder


def session(rng, patterns, action, run, offset=0.0, subject="s", noise=None):
    """Return responses to some actions, with white noise and an offset for each run."""
    voxels = patterns.shape[1]
    values = patterns[action] + rng.normal(size=(len(action), voxels)) + (0 if noise is None else noise)
    values += offset * rng.normal(size=(run.max() + 1, voxels))[run]
    return Responses.of(values, subject=subject, action=[f"a{n:02}" for n in action], run=run)


def accuracies(fitted, test, varied=True):
    """Return top-1 accuracy as decoded, and under inductive scaling."""
    answers = fitted.decode(test.assign(action="", stimulus=""), fitted.actions, "same", varied=varied)
    named = np.array(fitted.actions)[np.argmax([answers.log_probabilities, answers.strict], axis=2)]
    return (named == test.label("action")).mean(axis=1)


def across_runs(responses, held_out, varied=True):
    run = responses.scans
    fitted = Decoder().fit(responses[run >= held_out])
    return np.mean([accuracies(fitted, responses[run == n], varied) for n in range(held_out)], axis=0)


@pytest.mark.parametrize("actions", [2, 5])
def test_short_balanced_runs_lose_their_offsets(actions):
    rng, (run, action) = np.random.default_rng(0), np.divmod(np.arange(24 * actions), actions)
    found, strict = across_runs(session(rng, 0.6 * rng.normal(size=(actions, 60)), action, run, 4), 16)
    assert found > 0.9 > 0.8 > strict


@pytest.mark.parametrize(("shown", "offset", "centred"), [(2, 0, False), (4, 3, True)])
def test_runs_that_show_few_actions_are_centred_only_if_that_helps(shown, offset, centred):
    rng = np.random.default_rng(0)
    action = np.concatenate([rng.permutation(8).repeat(3) for _ in range(10)])
    responses = session(rng, 0.45 * rng.normal(size=(8, 60)), action, np.arange(240) // (3 * shown), offset)
    found, strict = across_runs(responses, 8)
    assert found > 0.6 and (found > strict + 0.15 if centred else found == strict)


def test_one_common_action_is_expected_and_its_runs_are_still_centred():
    rng, action = np.random.default_rng(0), np.tile([0, 0, 0, 0, 1], 60)
    responses = session(rng, 0.25 * rng.normal(size=(2, 40)), action, np.arange(300) // 20, 3)
    found, strict = across_runs(responses, 6, varied=False)
    assert found > 0.85 and found > strict + 0.05
    noise = Decoder().fit(session(rng, np.zeros((2, 40)), action, np.arange(300) // 20))
    assert noise.predict(rng.normal(size=(50, 40)))["a00"].mean() == pytest.approx(0.8, abs=0.05)


def test_a_missing_sample_leaves_the_actions_equally_likely():
    rng, (run, action) = np.random.default_rng(0), np.divmod(np.arange(1, 40), 4)
    assert not Decoder().fit(session(rng, np.zeros((4, 9)), action, run)).model.log_prior.any()


def test_one_sample_of_each_action_does_as_well_as_correlation():
    rng, (run, action) = np.random.default_rng(0), np.divmod(np.arange(150), 30)
    patterns = 0.4 * rng.normal(size=(30, 300)) * rng.uniform(0.6, 2, (30, 1))
    responses = session(rng, patterns, action, run, noise=1.5 * rng.normal(size=(150, 1)))
    train, test = responses[run == 0], responses[run > 0]
    correlation = np.mean(np.corrcoef(test.values, train.values)[:120, 120:].argmax(axis=1) == action[30:])
    assert accuracies(Decoder().fit(train), test)[0] > correlation - 0.03 > 0.5


def test_a_training_subject_is_scaled_as_themselves_but_not_saved(tmp_path):
    rng, (run, action) = np.random.default_rng(0), np.divmod(np.arange(24), 6)
    patterns = rng.normal(size=(6, 50))
    people = [session(rng, patterns + 9 * rng.normal(size=50), action, run, subject=name) for name in "abc"]
    fitted = Decoder(scaling="strict").fit(Responses.concat([person[run < 3] for person in people]))
    assert accuracies(fitted, people[0][run == 3])[1] == 1
    fitted.save(tmp_path / "file.safetensors")
    assert not load_decoder(tmp_path / "file.safetensors").person.scaling.known


def test_the_group_and_a_person_s_other_run_beat_both_alone():
    rng, (run, action) = np.random.default_rng(0), np.divmod(np.arange(120), 20)
    shared = 0.25 * rng.normal(size=(20, 200))
    person, *others = (
        session(rng, shared + 0.3 * rng.normal(size=shared.shape), action, run, subject=name)
        for name in "abcde"
    )
    group, own, test = Decoder().fit(Responses.concat(others)), person[run < 2], person[run > 1]
    alone = max(accuracies(fitted, test)[0] for fitted in (group, Decoder().fit(own)))
    assert accuracies(group.calibrate(own), test)[0] > alone + 0.02


def test_without_a_common_space_voxels_of_pure_noise_are_ignored():
    rng, action = np.random.default_rng(0), np.arange(60)
    tuning = rng.normal(size=(60, 6))
    person, *others = (
        session(
            rng,
            np.c_[0.7 * tuning @ rng.normal(size=(6, 30)), np.zeros((60, 1500 + n))],
            action,
            action * 0,
            0,
            n,
        )
        for n in range(6)
    )
    fitted = Decoder().fit(Responses.concat(others)).calibrate(person[:40])
    assert accuracies(fitted, person[40:])[0] > 0.45


def test_a_training_subject_of_pure_noise_gets_little_say():
    rng, action = np.random.default_rng(0), np.arange(30)
    patterns = rng.normal(size=(30, 200))
    people = [session(rng, patterns * (name != "e"), action, action * 0, subject=name) for name in "abcde"]
    templates = Decoder().fit(Responses.concat(people)).templates
    assert (
        np.corrcoef(templates.ravel(), people[-1].values.ravel())[0, 1] < 0.05
    )  # a fifth share would give 0.25


def test_large_run_offsets_cost_nothing_in_a_region_of_few_voxels():
    def accuracy(offset):
        rng, (run, action) = np.random.default_rng(0), np.divmod(np.arange(640), 64)
        return across_runs(session(rng, 0.6 * rng.normal(size=(8, 10)), action % 8, run, offset), 5)[0]

    assert accuracy(9) > accuracy(0) - 0.02 > 0.3
