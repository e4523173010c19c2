"""Joining responses, stimuli and features whose tables spell the names differently."""

import numpy as np
import pytest

from actdecode import Backbone, Clip, InputError, Responses, Runner, load_study
from actdecode.study.plan import join_stimuli
from actdecode.study.stimuli import StimulusTable


@pytest.fixture
def join(tmp_path):
    """Return what responses to some names become, given rows of stimulus, action and file."""

    def run(rows, *names):
        for file in (tmp_path / row.split(",")[2] for row in rows if row.count(",") == 2):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        (path := tmp_path / "stimuli.csv").write_text("\n".join(["stimulus,action,file", *rows]))
        return StimulusTable.read(path).join(
            Responses.of(np.zeros((len(names), 1)), subject="s", stimulus=names)
        )

    return run


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        (["1,x", "2,y"], ["001", "2.0"]),
        (["1,x", "2,y"], ["clips/01.mp4", "2.MOV"]),
        (["clip1.1,x", "clip1.10,y"], ["clip1.1", "clip1.10.mp4"]),
        (["1.1,x", "1.10,y"], ["1.1", "1.10"]),
        (["a/run.mp4,x", "b/run.mp4,y"], ["stimuli/a/run.mp4", "b\\run"]),
        (["jog,x,v/a/run.mp4", "dash,y,v/b/run.mp4"], ["a/run.mp4", "b/run.mp4"]),
        (["1,x,2.mp4", "2,y,1.mp4"], ["1", "2"]),
        (["stand,x", "sit/stand,y"], ["Stand", "Sit/stand"]),
    ],
)
def test_names_find_their_rows(join, rows, names):
    assert join(rows[::-1], *names).label("action").tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("rows", "names", "message"),
    [
        (["run,x", "sit,y"], ["a/run.mp4", "b/run.mp4"], "fits both 'a/run.mp4' and"),
        (["a/run.mp4,x", "b/run.mp4,y"], ["run.mp4"], "could be any of 'a/run.mp4', 'b/run.mp4'"),
        (["clip1.1,x"], ["clip1.10"], "no row for the stimulus 'clip1.10'"),
        (["take.a,x"], ["take.b"], "no row for the stimulus 'take.b'"),
        (["1,x", "01,y"], ["1"], "line 3: '01' is listed twice, differently: see '1' on line 2"),
        (["a,x", "b,#N/A"], ["a"], "line 3: 'action' is empty"),
        (["a,x", "b,#NAME?"], ["a"], "line 3: 'action' is '#NAME"),
    ],
)
def test_what_is_unclear_is_refused(join, rows, names, message):
    with pytest.raises(InputError, match=message):
        join(rows, *names)


def test_actions_keep_their_names_and_slips_make_no_new_one(join):
    joined = join(["a,NA", "b,null", "c,sit down", "d,Sit_down."], *"abcd")
    assert joined.label("action").tolist() == ["NA", "null", "sit down", "sit down"]
    assert "Read 'Sit_down.' as 'sit down'" in joined.notes[0]
    assert "'NA', 'null' is decoded as an action" in joined.notes[1]


def test_a_table_of_responses_can_name_an_action_null(folder):
    header, *rows = (folder / "responses.csv").read_text().splitlines()
    named = [f"{row},{'null' if 'action 01' in row else 'other'}" for row in rows]
    (folder / "responses.csv").write_text("\n".join([f"{header},action", *named]))
    responses, _ = join_stimuli(load_study("study.toml", ["stimuli="]))
    assert set(responses.label("action")) == {"null", "other"}


def test_stored_features_are_found_by_the_stimulus_s_file(tmp_path):
    (file := tmp_path / "run.mp4").touch()
    (table := tmp_path / "f.csv").write_text("stimulus,unit\nrun,1\nsit,2")
    backbone = Backbone(backbone=table)
    features = backbone.extract([Clip("Sit.mp4", tmp_path), Clip("jogging", file)], Runner())
    assert (features.stimuli, features.layer("features").tolist()) == (("Sit.mp4", "jogging"), [[1], [-1]])
    with pytest.raises(InputError, match="no features for the stimulus 'a part'"):
        backbone.extract([Clip("a part", file, 0, 1)], Runner())
    with pytest.raises(InputError, match="only the row 'sit' for both"):
        backbone.extract([Clip("a/sit", tmp_path), Clip("b/sit", tmp_path)], Runner())


def test_a_spreadsheet_error_is_not_taken_for_a_set(tmp_path):
    (path := tmp_path / "stimuli.csv").write_text("stimulus,action,set\na,x,1\nb,x,#REF!")
    with pytest.raises(InputError, match="line 3: 'set' is '#REF!'"):
        StimulusTable.read(path)
