from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actdecode import (
    MLP,
    Decoder,
    Folds,
    InputError,
    Responses,
    Runner,
    Simulation,
    evaluate,
    searchlight_map,
)
from actdecode.evaluation.design import Design
from actdecode.evaluation.protocols import PRESETS
from actdecode.store.cache import Cache


def design(subjects=3, actions=6, videos=2, runs=2, sets=True):
    responses, _ = Simulation(
        subjects=subjects, actions=actions, videos=videos, runs=runs, shape=(2, 2, 2)
    ).simulate()
    return responses if sets else replace(responses, samples=responses.samples.assign(set=""))


@given(
    st.sampled_from(list(PRESETS)),
    st.builds(
        design, st.integers(2, 5), st.integers(4, 13), st.integers(2, 3), st.integers(1, 2), st.booleans()
    ),
    st.sampled_from([None, 2]),
)
def test_folds_test_every_sample_once_and_keep_the_right_things_apart(protocol, responses, groups):
    if (responses.samples[["run", "set"]] == "").all(axis=None) and (
        "calibrated" in protocol or "within" in protocol
    ):
        with pytest.raises(InputError, match="Give the responses a 'run' column"):
            Design.of(responses, protocol)
        return
    folds = Design.of(responses, protocol, Folds(subjects=groups)).folds
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(responses)))
    apart = {"new-video": ["subject", "stimulus"], "new-action": ["subject", "action"], "within-subject": []}
    apart["calibrated-new-video"] = apart["new-video"]
    for fold in folds:
        assert not set(fold.test) & {*fold.train, *fold.calibration}
        for label in map(responses.label, apart.get(protocol, ["subject"])):
            assert not set(label[fold.train]) & set(label[fold.test])
        stimuli = responses.label("stimulus")
        assert not set(stimuli[fold.calibration]) & set(stimuli[fold.test])
        assert bool(len(fold.calibration)) == ("calibrated" in protocol)


def test_calibration_stimuli_are_scored_only_under_new_action():
    responses, features = Simulation(subjects=3, shape=(3, 3, 3)).simulate()
    roles = np.where(responses.samples["action"] > "action 05", "calibration", "")
    responses = replace(responses, samples=responses.samples.assign(role=roles))
    for protocol, actions in {"new-subject": 5, "calibrated": 5, "new-action": 8}.items():
        assert evaluate(Decoder(), responses, features, protocol).samples["action"].nunique() == actions


@pytest.mark.parametrize(
    ("protocol", "responses", "words"),
    [
        ("new-subject", design(subjects=1), "only one subject"),
        ("new-video", design(videos=1), "two or more videos"),
        ("within-subject", design(videos=1, runs=1, sets=False), "two or more runs"),
        ("new-action", design(actions=3), "four or more actions"),
        ("new-action", design(), "needs video features"),
        ("calibrated", design(actions=3), "4 or more calibration videos"),
        ("calibrated", design(videos=1, runs=1), "no responses to calibrate on"),
        ("new-subjects", design(), "Did you mean 'new-subject'"),
    ],
)
def test_data_that_cannot_support_a_protocol_are_refused(protocol, responses, words):
    with pytest.raises(InputError, match=words):
        evaluate(Decoder(), responses, protocol=protocol)


def test_subjects_with_their_own_voxels_need_calibration():
    responses, _ = Simulation(subjects=4, actions=24, action_signal=1, video_signal=0.5).simulate()
    rng, parts = np.random.default_rng(0), []
    for number, person in enumerate(map(responses.subject, responses.subjects)):
        columns = rng.permutation(216)[: 150 + 10 * number]
        parts.append(Responses.of(person.values[:, columns], **person.samples.to_dict("series")))
    ragged = Responses.concat(parts)
    with pytest.raises(InputError, match=r"not in one space: .sim-0\d. has 1\d0 voxels"):
        evaluate(Decoder(), ragged)
    assert evaluate(Decoder(), ragged, protocol="calibrated").scores()["top1"].mean() > 0.4


def test_results_do_not_depend_on_workers_or_on_row_order():
    responses, features = Simulation(subjects=4).simulate()
    one, two = (evaluate(Decoder(), responses, features, runner=Runner(workers=n)) for n in (1, 2))
    assert np.array_equal(one.log_probabilities, two.log_probabilities)
    shuffled = evaluate(Decoder(), responses[np.random.default_rng(0).permutation(len(responses))], features)
    first, second = (p.outcomes.set_index(["subject", "stimulus"]).sort_index() for p in (one, shuffled))
    assert np.allclose(first["probability"], second["probability"], atol=0.01)


def test_without_a_readout_new_actions_are_identified_but_not_named():
    responses, features = Simulation(actions=24, feature_signal=1).simulate()
    scores = evaluate(
        Decoder(),
        responses,
        replace(features, readout=None),
        "new-action",
        folds=Folds(subjects=2, actions=4),
    ).scores()
    assert scores["top1"].isna().all()
    assert scores["identify"].mean() > 3 * scores["chance_identify"].mean()


def test_the_searchlight_finds_the_planted_voxels():
    brains = Simulation(shape=(9, 9, 9), action_signal=1.5, individuality=0)
    accuracy = searchlight_map(brains.simulate()[0], "new-video", radius=3)
    assert accuracy[brains.responsive].mean() > 0.3 > 0.22 > accuracy[~brains.responsive].mean()


def test_a_video_on_both_sides_of_a_split_is_refused():
    responses = design()
    samples = responses.samples
    swapped = samples["set"].mask(samples["subject"] == "sim-01", samples["set"].map({"1": "2", "2": "1"}))
    roles = np.where(samples["run"] == "1", "calibration", "")
    for protocol, labels in {"new-video": {"set": swapped}, "calibrated": {"role": roles}}.items():
        with pytest.raises(InputError, match="both learnt from and tested"):
            evaluate(Decoder(), replace(responses, samples=samples.assign(**labels)), protocol=protocol)


def test_a_fold_with_one_video_has_no_pairwise_score():
    responses = design(videos=3, runs=1, sets=False)
    names = responses.samples["stimulus"]
    outcomes = evaluate(
        Decoder(model="ridge"), responses[~names.str.match(r"action 0[2-6] video 3")], protocol="new-video"
    ).outcomes
    assert (outcomes["pairwise"].isna() == (outcomes["stimulus"] == "action 01 video 3")).all()


@pytest.mark.parametrize(
    ("labels", "words"),
    [({"action": ["a", None]}, "no stimulus"), ({"action": ["a", "b"], "role": "Calibration"}, "role")],
)
def test_missing_or_misspelt_labels_are_refused(labels, words):
    with pytest.raises(InputError, match=words):
        Decoder().fit(Responses.of(np.eye(2), **labels))


def test_folds_trained_at_once_as_on_a_gpu_answer_alike_and_share_the_cache(tmp_path, monkeypatch):
    responses, features = Simulation(subjects=4, actions=6, shape=(4, 4, 4)).simulate()
    responses = responses[1:]  # so that the folds differ in size
    decoder = Decoder(model=MLP(epochs=3, hidden=(16, 16)), target="features", components=20, mixup=True)
    alone = evaluate(decoder, responses, features, runner=Runner(workers=1, device="cpu"))

    train, groups = MLP.train_each, []
    monkeypatch.setattr(MLP, "train_each", lambda *given: groups.append(len(given[1])) or train(*given))
    monkeypatch.setattr(Runner, "has_gpu", True)
    runner = Runner(Cache(tmp_path), workers=1, device="cpu")
    for _ in range(2):
        together = evaluate(decoder, responses, features, runner=runner)
        np.testing.assert_allclose(together.log_probabilities, alone.log_probabilities, atol=1e-3)
        min(tmp_path.iterdir(), key=lambda file: file.stat().st_mtime_ns).unlink()  # a fold, not the p-value
    monkeypatch.setattr(Runner, "has_gpu", False)
    evaluate(decoder, responses, features, runner=runner)
    assert groups == [4, 1, 1]


def test_folds_that_differ_only_in_their_calibration_share_one_fit(monkeypatch):
    responses, fit, fits = Simulation(subjects=3, videos=3, shape=(3, 3, 3)).simulate()[0], Decoder.fit, []
    monkeypatch.setattr(Decoder, "fit", lambda *given, **options: fits.append(1) or fit(*given, **options))
    found = evaluate(Decoder(), responses, protocol="calibrated")
    assert (found.samples["fold"].nunique(), len(fits)) == (9, 3)
