from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actdecode import Decoder, load_decoder
from actdecode.cli import main
from actdecode.data import InputError
from actdecode.decode.preprocessing import cca, shared_film


def split(responses):
    """Return the others' windows, and the last person's of the first and of the second run."""
    new, first = responses.label("subject") == "s4", responses.label("run") == "1"
    return responses[~new], responses[new & first], responses[new & ~first]


def accuracy(fitted, test):
    return (fitted.predict(test, videos="same").idxmax(axis=1) == test.samples["action"]).mean()


@pytest.mark.parametrize("voxels", [(20, 20, 20, 20), (20, 25, 15, 300)])
def test_a_person_is_aligned_on_one_run_with_or_without_a_common_space(film, voxels, tmp_path):
    others, first, second = split(film(voxels=voxels).read())
    Decoder().fit(others).save(tmp_path / "decoder.safetensors")
    fitted = load_decoder(tmp_path / "decoder.safetensors").calibrate(first)
    assert accuracy(fitted, second) > 0.9 and 5 <= fitted.film.response.shape[1] <= 12
    fitted.save(tmp_path / "own.safetensors")
    assert load_decoder(tmp_path / "own.safetensors").predict(second).equals(fitted.predict(second))


def test_anatomy_alone_fails_there_and_the_time_course_helps(film):
    others, first, second = split(film(signal=0.25).read())
    means, courses = (
        accuracy(Decoder(time_bins=bins).fit(others).calibrate(first), second) for bins in (1, None)
    )
    assert accuracy(Decoder(align="none").fit(others), second) < 0.15 < means < courses


def test_missing_volumes_and_unseen_runs_are_passed_over(film):
    study = film()
    for name in "s1_2", "s4_1":
        series = np.load(study.folder / f"{name}.npy")
        series[[20, 33]], series[100:] = np.nan, 0
        np.save(study.folder / f"{name}.npy", series)
    others, first, second = split(study.read())
    others = others[(others.label("subject") != "s2") | (others.label("run") == "1")]
    assert accuracy(Decoder().fit(others).calibrate(first), second) > 0.9


def test_the_shared_response_solves_the_eigenproblem():
    rng = np.random.default_rng(0)
    courses = rng.normal(size=(90, 3))
    subjects = [cca.Subject(np.c_[4 * courses, rng.normal(size=(90, 9))].astype("f4")) for _ in range(5)]
    penalties = [cca.RIDGES[0] * np.median(own.gram.diagonal()) * np.eye(12) for own in subjects]
    hats = sum(
        s.scores @ np.linalg.solve(s.gram + p, s.scores.T) for s, p in zip(subjects, penalties, strict=True)
    )
    exact, found = np.linalg.eigh(hats)[1][:, -3:], cca.shared_response(subjects, 3)[0] / np.sqrt(90)
    np.testing.assert_allclose(np.linalg.svd(exact.T @ found)[1], 1, atol=1e-3)


def test_held_out_weights_are_those_of_a_fit_without_the_block():
    rng = np.random.default_rng(0)
    scores, target = rng.normal(size=(40, 6)).astype("f4"), rng.normal(size=(40, 2)).astype("f4")
    for rows, weights in cca.Subject(scores).regress(target, 3)[1]:
        rest = cca.Subject(np.delete(scores, rows, axis=0)).regress(np.delete(target, rows, axis=0), 3)[0]
        np.testing.assert_allclose(weights, rest, atol=1e-5)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(1, 4))
def test_bins_average_to_the_mean(sizes, bins):
    courses = np.random.default_rng(0).normal(size=(sum(sizes), 2)).astype("f4")
    binned = shared_film._binned(courses, np.array(sizes), bins).reshape(len(sizes), bins, 2)
    means = [own.mean(axis=0) for own in np.split(courses, np.cumsum(sizes)[:-1])]
    scales = np.sqrt(1 + np.array(sizes) / cca.VOLUMES_PER_OBSERVATION)[:, None]
    np.testing.assert_allclose(binned.mean(axis=1), scales * means, atol=1e-5)


def test_what_cannot_be_aligned_is_refused(film):
    others, first, _ = split(film().read())
    fitted = Decoder().fit(others)
    with pytest.raises(InputError, match="reads time series"):
        fitted.calibrate(replace(first, series=()))
    with pytest.raises(InputError, match="'s4' has 0"):
        fitted.calibrate(first.assign(stimulus="another film"))


def test_a_saved_decoder_is_calibrated_from_a_table_of_runs(film, monkeypatch):
    study = film(voxels=(20, 25, 15, 30))
    monkeypatch.chdir(study.folder)
    for name, rows in {"runs": slice(6), "first": slice(6, 7), "second": slice(7, 8)}.items():
        study.runs[rows].to_csv(f"{name}.csv", index=False)
    responses = 'responses = { timeseries = "runs.csv", tr = 2, lag = 0, window = 12 }\n'
    (study.folder / "study.toml").write_text(responses + 'decoders.default.align = "shared"')
    (study.folder / "second.toml").write_text(responses.replace("runs", "second"))
    main(["fit", "study.toml"])
    for second in "second.csv", "second.toml":
        main(
            [
                "predict",
                "decoder.safetensors",
                second,
                "--calibration",
                "first.csv",
                "--videos",
                "same",
                "--top",
                "1",
                "--out",
                "top.csv",
            ]
        )
        ranking = pd.read_csv("top.csv")
        assert len(ranking) == 20 and (ranking["action"] == ranking["response"]).mean() > 0.9
