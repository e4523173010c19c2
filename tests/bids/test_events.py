import numpy as np
import pytest

from actdecode.data import InputError

HEADER = "onset\tduration\ttrial_type\n"
FILMS = "onset\tduration\ttrial_type\tstim_file\n"
FILMS += "4\t5\trun\ta/1.mp4\n24\t5\tsit\tstimuli\\2.mp4\n44\t5\twave\t3.mp4\n"


def test_zero_and_missing_durations_are_impulses(folder):
    folder.run(events=folder.EVENTS.replace("\t5\t", "\t0\t"))
    zero = folder.read()
    assert folder.says(zero, "impulses", "line 2")
    folder.write("sub-1_task-a_run-1_events.tsv", folder.EVENTS.replace("\t5\t", "\tn/a\t"))
    np.testing.assert_array_equal(folder.read().values, zero.values)
    folder.write("sub-1_task-a_run-1_events.tsv", folder.EVENTS.replace("\t5\t", "\t1\t"))
    second = folder.read(onset_offset=-0.5, ar_order=0)
    folder.write("sub-1_task-a_run-1_events.tsv", folder.EVENTS.replace("\t5\t", "\t0\t"))
    np.testing.assert_allclose(folder.read(ar_order=0).values.diagonal(), second.values.diagonal(), rtol=0.05)


def test_duplicate_rows_are_reported_and_counted_once(folder):
    folder.run(events=folder.EVENTS + "24\t5\tsit\n")
    responses = folder.read(betas="trial")
    assert len(responses) == 3 and folder.says(responses, "Duplicate", "events.tsv, line 5")
    assert folder.is_right(folder.read())


def test_integer_trial_types_are_labels(folder):
    folder.run(events=HEADER + "4\t5\t10\n24\t5\t2\n44\t5\t0\n")
    folder.run("sub-1_task-a_run-2", HEADER + "4\t5\t10.0\n24\t5\t2.0\n44\t5\t0.0\n")
    responses = folder.read()
    assert responses.label("action").tolist() == ["0", "2", "10"] * 2
    assert responses.values.argmax(axis=1).tolist() == [2, 1, 0] * 2


@pytest.mark.parametrize("stem", ["sub-1_task-a_run-2", "sub-2_task-a_run-1"])
def test_a_missing_condition_has_no_beta_and_shifts_no_label(folder, stem):
    folder.run()
    folder.run(stem, HEADER + "24\t5\tsit\n44\t5\twave\n", folder.series(["sit", "wave"]))
    responses = folder.read()
    assert responses.label("action").tolist() == ["run", "sit", "wave", "sit", "wave"]
    assert folder.is_right(responses) and folder.says(responses, "lack", f"run in {stem[:5]}")


def test_halves_are_counted_among_the_runs_that_show_a_video(folder):
    for run in range(1, 5):
        name, onset = folder.ONSETS[run % 2]
        series = 1000 + run * (folder.series([name]) - 1000)
        folder.run(f"sub-1_task-a_run-{run}", f"{HEADER}{onset}\t5\t{name}\n", series)
    halves = folder.read(betas="half")
    assert halves.label("run").tolist() == ["odd", "odd", "even", "even"]
    np.testing.assert_allclose(halves.values.max(axis=1), [50, 100, 150, 200], rtol=0.1)


def test_halves_that_share_a_run_are_reported(folder):
    folder.run(events=HEADER + "24\t5\tsit\n44\t5\twave\n", values=folder.series(["sit", "wave"]))
    folder.run("sub-1_task-a_run-2")
    halves = folder.read(betas="half")
    assert len(halves) == 5 and folder.is_right(halves) and folder.says(halves, "halves share")


def test_rest_and_responses_are_not_actions(folder):
    folder.run(events=folder.EVENTS + "9\t15\tFixation\n29\t15\tnull\n60\t0\tButton press\n66\t1\tn/a\n")
    responses = folder.read()
    assert len(responses) == 3 and folder.is_right(responses)
    assert folder.says(responses, "baseline", "Fixation") and folder.says(responses, "not decoded", "Button")
    assert "null" in folder.plan(baseline="fixation").label("action")


def test_nuisance_events_are_modelled(folder):
    folder.run()
    modelled, ignored = folder.read(nuisance="sit"), folder.read(baseline="sit")
    assert len(modelled) == len(ignored) == 2 and folder.is_right(modelled) and not folder.is_right(ignored)


def test_events_outside_the_run_or_without_onset_get_no_beta(folder):
    folder.run(events=folder.EVENTS + "77\t5\tlate\n300\t5\tafter\n-100\t5\tbefore\nn/a\t5\tnever\n")
    responses = folder.read()
    assert len(responses) == 3 and folder.is_right(responses)
    assert folder.says(responses, "outside the run", "line 5") and folder.says(
        responses, "no onset", "line 8"
    )


def test_negative_onsets_and_the_offset(folder):
    folder.run(events=HEADER + "-2\t5\trun\n18\t5\tsit\n38\t5\twave\n", values=folder.series(start=6))
    assert folder.is_right(folder.read())
    folder.write("sub-1_task-a_run-1_events.tsv", folder.EVENTS)
    assert folder.is_right(folder.read(onset_offset=-6)) and not folder.is_right(folder.read())


def test_stimuli_come_from_stim_file(folder):
    folder.run(events=FILMS + "60\t1\tsit\t../bold.json\n")
    (folder.root / "stimuli" / "a").mkdir(parents=True)
    for name in "a/1.mp4", "2.mp4":
        (folder.root / "stimuli" / name).touch()
    plan = folder.plan()
    assert dict(zip(plan.label("stimulus"), plan.label("action"), strict=True)).items() > {
        ("a/1.mp4", "run"),
        ("2.mp4", "sit"),
        ("3.mp4", "wave"),
    }
    assert folder.source().stimulus_files() == {
        name: folder.root / "stimuli" / name for name in ("a/1.mp4", "2.mp4")
    }


def test_other_columns_can_name_stimuli_and_actions(folder):
    folder.run(events=FILMS.replace("trial_type", "Verb").replace("stim_file", "Clip name"))
    with pytest.raises(InputError, match="action_column"):
        folder.plan()
    assert folder.is_right(folder.read(action_column="Verb", stimulus_column="Clip name"))
    assert set(folder.plan(stimulus_column="clip_name").label("action")) == {""}


def test_a_stimulus_with_two_actions_gets_none(folder):
    folder.run(events=FILMS + "60\t5\trepeat\t3.mp4\n")
    plan = folder.plan()
    assert plan.label("action").tolist() == ["sit", "", "run"] and folder.says(plan, "repeat or wave")
    assert folder.plan(nuisance="repeat").label("action").tolist() == ["sit", "wave", "run"]


def test_a_table_from_a_spreadsheet_gives_the_same_result(folder):
    folder.run(), folder.run("sub-1_task-a_run-2")
    clean = folder.read()
    typed = "\ufeffOnset;Duration;Trial Type\r\n44,0;5;wave \r\n;;\r\n4;5,0;Run\r\n24;5;sit.\r\n"
    folder.write("sub-1_task-a_run-2_events.tsv", typed)
    responses = folder.read()
    assert responses.samples.equals(clean.samples) and np.array_equal(responses.values, clean.values)


def test_more_stimuli_than_volumes_need_single_trials(folder):
    folder.run(events=HEADER + "".join(f"{1.5 * n}\t1\tclip{n}\n" for n in range(45)))
    with pytest.raises(InputError, match='betas = "trial"'):
        folder.plan()
    trials = folder.read(betas="trial")
    assert len(trials) == 45 and np.isfinite(trials.values).all()


def test_events_that_coincide_are_named(folder):
    folder.run(events=folder.EVENTS + "24\t5\tstand\n")
    with pytest.raises(InputError, match="responses to 'sit', 'stand' cannot be told"):
        folder.plan()
    folder.write("sub-1_task-a_run-1_events.tsv", folder.EVENTS + "24.3\t5\tstand\n")
    assert folder.says(folder.read(), "2 of 4 betas", "inflation", "stand in sub-1 run-1")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("4\t5\trun\n24\tn/a\tsit\n", "line 3: the duration is missing"),
        ("4\t-5\trun\n", "line 2: the duration is negative"),
        ("4\t5000\trun\n", "line 2: the duration is far longer"),
        ("4000\t5\trun\n24000\t5\tsit\n", "line 2: .* outside the run"),
        ("soon\t5\trun\n", "line 2: 'onset' is 'soon'"),
        ("4\t5\trest\n", "no event to decode"),
        ("", "no events"),
    ],
)
def test_bad_events_name_the_file_and_line(folder, rows, message):
    folder.run(events=HEADER + rows)
    with pytest.raises(InputError, match=f"run-1_events.tsv.*{message}"):
        folder.plan()


def test_every_column_stays_with_its_sample(folder):
    events = "onset\tduration\ttrial_type\tPlace\trun\tspace\n"
    events += "4\t2\trun\tout\t7\tx\n6\t3\trun\tout\t8\tx\n24\t5\tsit\tin\t9\tn/a\n"
    folder.run("sub-1_ses-1_task-a", events)
    folder.run("sub-1_ses-2_task-a", events.replace("\tin\t", "\thome\t"))
    columns = ["session", "task", "place", "event_run", "space", "onset", "duration"]
    assert folder.plan(onset_offset=1).samples[columns][:2].to_numpy().tolist() == [
        ["1", "a", "out", "", "x", 5, 5],
        ["1", "a", "in", "9", "", 25, 5],
    ]
    assert folder.plan(betas="trial").samples["onset"].tolist() == [4, 6, 24] * 2
    pooled = folder.read(betas="video").samples
    assert pooled[["run", "session", "task", "place"]].to_numpy().tolist() == [
        ["", "", "a", "out"],
        ["", "", "a", ""],
    ]
    assert pooled["onset"].isna().all() and pooled.equals(folder.plan(betas="video").samples)


def test_a_video_shown_in_one_run_alone_keeps_its_run_and_time(folder):
    folder.run(events=HEADER + "4\t5\trun\n"), folder.run("sub-1_task-a_run-2", HEADER + "24\t5\tsit\n")
    assert folder.plan(betas="video").samples[["run", "onset"]].to_numpy().tolist() == [
        ["run-1", 4],
        ["run-2", 24],
    ]
