import numpy as np
import pytest

from actdecode import Decoder, load_study
from actdecode.study.plan import join_stimuli

REGRESS = '0\n[decoders.r]\nmodel = "ridge"\ntarget = "features"\n[features]\nbackbone = "features.h5"\n'


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        (
            "responses.csv",
            "sim-02.nii.gz",
            "sim-2.nii.gz",
            ["responses.csv, line 18", "no file", "'sim-02.nii.gz'"],
        ),
        (
            "stimuli.csv",
            "action 03 video 2",
            "acton 03 video 2",
            ["stimuli.csv", "'action 03 video 2'", "acton"],
        ),
        ("stimuli.csv", "action,set", "action,role", ["stimuli.csv, line 2", "role"]),
        ("stimuli.csv", "action,set", "action,file", ["stimuli.csv, line 2", "no file"]),
        ("stimuli.csv", "action 02 video 1", "action 01 video 1", ["line 3", "twice"]),
        ("stimuli.csv", "action 02,2", "action 02,", ["'action 02 video 2'", "no 'set'"]),
        ("study.toml", "protocols", "protocls", ["study.toml", "'evaluation.protocls'", "'protocols'"]),
        ("study.toml", "new-video", "new-vido", ["evaluation.protocols", "'new-vido'", "'new-video'"]),
        ("study.toml", "[stimuli]", "maks = 1\n[stimuli]", ["'responses.maks'", "'mask'"]),
        ("study.toml", "[stimuli]", "[stimulus]", ["'stimulus'", "'stimuli'"]),
        ("study.toml", "stimuli.csv", "none.csv", ["stimuli.table", "none.csv"]),
        ("study.toml", "= 0", "= -1", ["evaluation.permutations", "-1"]),
        ("study.toml", "= 0", "= ", ["study.toml", "line 7"]),
        ("study.toml", "0\n", '0\n[decoders.a]\nmodel = "rige"\n', ["decoders.a.model", "'ridge'"]),
        (
            "study.toml",
            "0\n",
            '0\n[decoders.a]\nmodel = {kind = "mlp", epoch = 1}\n',
            ["decoders.a.model.epoch", "'epochs'"],
        ),
        ("study.toml", "0\n", '0\n[decoders.a]\nlike = "a"\n', ["circle"]),
        (
            "study.toml",
            "0\n",
            "0\n[decoders.a]\nfeatures.frame = 1\n",
            ["decoders.a.features.frame", "'frames'"],
        ),
        ("study.toml", "0\n", "0\n[decoders.a]\nselect = true\n", ["Decoder 'a'", "reliability needs"]),
        ("study.toml", "0\n", "0\n[regions.v]\nbrodmann = 17\n", ["Talairach or MNI"]),
        (
            "study.toml",
            "0\n",
            '0\n[decoders.a]\nmodel = "knn"\ntarget = "features"\n',
            ["no file for the stimuli"],
        ),
    ],
)
def test_bad_input_is_named_before_any_long_work(
    folder, refused, edit, monkeypatch, command, file, old, new, words
):
    monkeypatch.setattr(Decoder, "fit", None)
    edit(folder / file, old, new)
    message = refused(command, "study.toml")
    assert all(word in message for word in words), message
    assert not (folder / "results").exists()


def test_one_subject_and_mismatched_voxels(folder, refused):
    rows = [f"{s},action 0{n + 1} video 1,{s}.npy,{n}" for s in "ab" for n in range(8)]
    np.save("a.npy", np.random.default_rng(0).random((8, 30)))
    np.save("b.npy", np.random.default_rng(0).random((8, 31)))
    for kept, words in ((rows, "not in one space"), (rows[:8], "only one subject")):
        (folder / "responses.csv").write_text("\n".join(["subject,stimulus,file,index", *kept]))
        assert words in refused("check", "study.toml", "--set", "evaluation.protocols=new-subject")


def test_an_action_that_the_readout_lacks_gets_the_nearest_names(folder, refused, cli, edit):
    edit(folder / "study.toml", "0\n", REGRESS)
    edit(folder / "stimuli.csv", ",action 04,", ",the fourth action 04,")
    assert "no class 'the fourth action 04'. Did you mean 'action 04'" in refused("check", "study.toml")
    edit(folder / "stimuli.csv", "set\n", "set,kinetics\n")
    edit(folder / "stimuli.csv", "fourth action 04,1", "fourth action 04,1,Action_04")
    assert "ready to run" in cli("check", "study.toml")


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "My stimuli;;\r\n\r\n" + text.replace(",", ";").replace("\n", "\r\n;;\r\n"),
        lambda text: text.replace("stimulus,action,set", "Stimulus , ACTION,Set").replace(
            "action 02,2", "Action 2,2.0"
        ),
        lambda text: text.replace(" video 1,", " VIDEO 01.mp4,") + text.splitlines()[-1],
    ],
)
def test_a_stimulus_table_as_people_save_it_gives_the_same_labels(folder, change):
    def labels():
        return join_stimuli(load_study("study.toml"))[0].samples[["action", "set"]]

    clean = labels()
    (folder / "stimuli.csv").write_text(
        change((folder / "stimuli.csv").read_text()), encoding="utf-16", newline=""
    )
    assert (labels().to_numpy() == clean.to_numpy()).all()


def test_a_study_as_people_type_it(folder):
    clean = load_study("study.toml")
    (folder / "tables").mkdir()
    (folder / "tables/study.toml").write_text(
        "[Responses]\r\nTable = \"..\\responses.csv\"\r\n[stimuli]\r\ntable = '..\\stimuli.csv'\r\n"
        '[evaluation]\r\nprotocols = "New Subject, new_video"\r\npermutations = "0"\r\n',
        encoding="utf-8-sig",
    )
    typed = load_study("tables")
    assert typed.evaluation == clean.evaluation
    assert typed.responses.table.samefile(clean.responses.table)
    assert typed.stimuli.table.samefile(clean.stimuli.table)


def test_a_study_too_large_for_memory_is_refused_at_once(folder, refused, monkeypatch):
    monkeypatch.setattr("actdecode.store.memory.available_memory", lambda: 100_000)
    assert "needs about 1 MB of memory" in refused("check", "study.toml")


def test_a_study_pasted_from_a_web_page(folder):
    clean, text = load_study("study.toml"), (folder / "study.toml").read_text()
    (folder / "study.toml").write_text(
        text.replace(" ", "\N{NO-BREAK SPACE}"), encoding="utf-8", newline="\r"
    )
    assert load_study("study.toml") == clean


@pytest.mark.parametrize("path", ["responses.csv", "sim-01.nii.gz", "none.toml"])
def test_what_is_no_study_points_to_init(folder, refused, path):
    assert "actdecode init" in refused("run", path)


def test_finetune_refuses_a_folder_as_output_and_a_study_with_no_videos(folder, refused):
    assert "is a folder" in refused("finetune", ".", "--out", ".")
    assert "no files for its stimuli" in refused("finetune", ".", "--out", "w", "--study", "study.toml")
