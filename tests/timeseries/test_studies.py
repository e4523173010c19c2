"""Time series through the evaluation: the leakage checks, and whole studies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from actdecode import Decoder, Fitted, Folds, HoldOut, Runner, evaluate, load_study, run_study
from actdecode.study.features import load_features
from actdecode.study.plan import Plan
from actdecode.video import Backbone

ALIGNED = HoldOut("subject", calibrate={"run": "1"})
CASES = [
    (Decoder(), ALIGNED),
    (Decoder(model="ridge"), HoldOut("subject", test={"run": "2"})),
]


def answers(decoder, responses, protocol):
    """Return the last person's log-probabilities, and everyone's outcomes."""
    found = evaluate(
        decoder,
        responses,
        protocol=protocol,
        permutations=0,
        folds=Folds(subjects=2),
        runner=Runner(workers=1),
    )
    return found.log_probabilities[(found.samples["subject"] == "s4").to_numpy()], found.outcomes


def tested(responses):
    return np.flatnonzero((responses.label("subject") == "s4") & (responses.label("run") == "2"))


tested.__test__ = False


def one_window_stands_alone(decoder, responses, protocol):
    """No other tested volume of a person reaches the fit, their alignment or the answer for one window."""
    decoder, rows, rng = (
        decoder.model_copy(update={"scaling": "strict"}),
        tested(responses),
        np.random.default_rng(0),
    )
    values, series = responses.values.copy(), list(responses.series)
    for row in rows[1:]:
        series[row] = rng.normal(size=series[row].shape).astype(np.float16)
        values[row] = series[row].mean(axis=0)
    before = answers(decoder, responses, protocol)[0]
    after = answers(decoder, replace(responses, values=values, series=tuple(series)), protocol)[0]
    return np.allclose(before[0], after[0], atol=1e-4, equal_nan=True) and not np.allclose(
        before[1], after[1]
    )


def noise_is_at_chance(decoder, responses, protocol):
    outcomes = answers(decoder, responses, protocol)[1]
    chance = outcomes["chance"].mean()
    return abs(outcomes["top1"].mean() - chance) < 3.5 * np.sqrt(chance * (1 - chance) / len(outcomes))


@pytest.mark.parametrize(("decoder", "protocol"), CASES)
def test_neither_time_series_nor_their_alignment_leak(film, decoder, protocol):
    responses = film(signal=0.3).read()
    assert one_window_stands_alone(decoder, responses, protocol)
    samples, rows, labels = responses.samples.copy(), tested(responses), ["stimulus", "action"]
    samples.loc[rows, labels] = np.roll(samples.loc[rows, labels].to_numpy(), 1, axis=0)
    before, after = (
        answers(decoder, given, protocol)[0] for given in (responses, replace(responses, samples=samples))
    )
    np.testing.assert_array_equal(before, after)
    assert noise_is_at_chance(decoder, film(signal=0, voxels=(200,) * 4, lasting=0.5).read(), protocol)


def test_the_checks_catch_an_alignment_on_the_tested_volumes(film):
    responses = film(signal=0, voxels=(200,) * 4, lasting=0.5).read()

    class Peeking(Fitted):
        def calibrate(self, own):
            return super().calibrate(responses.subject(own.subjects[0]))

    class Leaky(Decoder):
        def fit(self, *args, **options):
            return Peeking(**vars(super().fit(*args, **options)))

    assert not noise_is_at_chance(Leaky(), responses, ALIGNED)


def write(study, rest, responses="window = 12"):
    path = study.folder / "study.toml"
    path.write_text(f'[responses]\ntimeseries = "runs.csv"\ntr = 2\nlag = 0\n{responses}\n{rest}')
    return path


def test_a_study_aligns_people_who_have_no_common_space(film):
    protocol = '[protocols.aligned]\nhold_out = ["subject"]\ncalibrate = { run = "1" }'
    (row,) = run_study(write(film(voxels=(20, 25, 15, 30)), protocol)).summary.itertuples()
    assert row.top1 > 0.9 and row.verdict == "above chance" and row.samples == 80 and row.time_bins == 3


def test_scenes_that_were_watched_are_decoded_from_recall(film):
    study, rng = film(), np.random.default_rng(1)
    patterns, rows = rng.normal(size=(10, 20)), []
    for subject in study.SUBJECTS:
        for task, order in ("movie", np.arange(10)), ("recall", rng.permutation(10)[:8]):
            name = f"{subject}_{task}"
            np.save(
                study.folder / f"{name}.npy",
                patterns[order].repeat(6, axis=0) + rng.normal(size=(6 * len(order), 20)),
            )
            events = pd.DataFrame({"onset": 12 * np.arange(len(order)), "duration": 12, "trial_type": order})
            events.to_csv(study.folder / f"{name}.csv", index=False)
            rows.append(
                {"subject": subject, "task": task, "run": 1, "file": f"{name}.npy", "events": f"{name}.csv"}
            )
    pd.DataFrame(rows).to_csv(study.folder / "runs.csv", index=False)
    sides = 'hold_out = ["subject"]\ntrain = { task = "movie" }\ntest = { task = "recall" }\n'
    protocols = f'[protocols.recall]\n{sides}[protocols.aligned]\n{sides}calibrate = {{ task = "movie" }}'
    summary = run_study(write(study, protocols, "")).summary
    assert summary["samples"].tolist() == [32, 32] and summary["top1"].min() > 0.4


def test_windows_are_cut_from_the_film_and_known_by_their_own_features(film, monkeypatch):
    study = film()
    for run in 1, 2:
        (study.folder / f"{run}.mp4").write_text(f"part {run}")
    study.runs.assign(film=study.runs["run"].astype(str) + ".mp4").to_csv(
        study.folder / "runs.csv", index=False
    )
    plan = Plan.of(load_study(write(study, "")))
    clip = plan.stimuli.clips()[21]
    assert (clip.name, clip.path.name, clip.span) == ("run 2, 0012-0024 s", "2.mp4", (12, 24))
    features = load_features(Backbone(backbone="motion-energy"), plan.stimuli, Runner(), preview=True)
    assert features.readout.classes == features.stimuli
