"""``--set``."""

import pytest

from actdecode import load_study


@pytest.fixture
def load(folder, monkeypatch):
    """Load the study, with a network and a ridge decoder, from another folder."""
    with (folder / "study.toml").open("a") as file:
        file.write(
            'searchlight = 6\n[features]\nframes = 4\n[decoders.r]\nmodel = {kind = "ridge", alpha = 2}'
        )
    (folder / "here").mkdir()
    (folder / "here/weights").touch()
    monkeypatch.chdir(folder / "here")
    return lambda *overrides: load_study(folder, overrides)


def test_values_are_toml_or_what_a_shell_leaves_of_it(load):
    study = load(
        "about.title=2024",
        "about.limits=One, only.",
        "about.simulated=True",
        "evaluation.protocols=[new-video, calibrated]",
        "decoders.r.regions=all",
        "compute.account=1234",
    )
    assert (study.about.title, study.about.limits, study.about.simulated) == ("2024", ("One, only.",), True)
    assert study.evaluation.protocols == ("new-video", "calibrated")
    assert (study.decoders["r"].regions, study.compute.account) == (("all",), "1234")


def test_an_empty_value_is_the_default(load):
    assert load("evaluation.searchlight=").evaluation.searchlight is None
    assert load("features=").features is load("features=false").features is None


def test_paths_start_from_the_current_folder(load, folder):
    study = load(
        "features.weights=weights", "compute.cache=new", "responses.mask=['m.nii']", "about.title=./weights"
    )
    assert (study.features.weights, study.compute.cache) == (folder / "here/weights", folder / "here/new")
    assert (study.responses.mask, study.about.title) == ((folder / "here/m.nii",), "./weights")
    assert load("features=features.h5").features.backbone == str(folder / "features.h5")


def test_another_model_backbone_or_source_starts_afresh(load, capsys):
    assert load("decoders.r.model=KNN").decoders["r"].model.kind == "knn"
    assert "decoders.r.model.alpha" in capsys.readouterr().err
    assert load("decoders.r.model=Ridge").decoders["r"].model.alpha == 2
    assert load("features.backbone=x3d-m").features.frames == 4
    switched = load("features.weights=weights", "features.backbone=i3d").features
    assert (switched.frames, switched.weights.name) == (None, "weights")
    assert load("responses.spm=.").responses.spm.name == "here"


@pytest.mark.parametrize(
    "change",
    [
        "decoders.s.model.class=sklearn.svm.SVC",
        "decoders.s.model={kind='sklearn', class='sklearn.svm.SVC'}",
        "decoders.s.model.steps=[{class='sklearn.svm.SVC'}]",
    ],
)
def test_another_classifier_does_not_take_the_old_one_s_parameters(folder, change):
    def model(*overrides):
        return load_study(folder, overrides).model_dump(mode="json")["decoders"]["s"]["model"]

    with (folder / "study.toml").open("a") as file:
        file.write('[decoders.s]\nmodel = {kind = "sklearn", class = "sklearn.svm.LinearSVC", C = 0.25}')
    assert "0.25" in str(model("decoders.s.model.class=sklearn.svm.LinearSVC"))
    assert "sklearn.svm.SVC" in str(model(change)) and "0.25" not in str(model(change))


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("permutations=0", "Did you mean 'evaluation.permutations'?"),
        ("evaluation=3", "with --set: evaluation must be a table"),
        ("decoders.default.model.alpha=3", "no setting 'decoders.default.model.alpha'"),
        ("features=[]", "features is empty"),
        ("evaluation..seed=3", "KEY=VALUE"),
    ],
)
def test_slips_are_named(folder, refused, override, words):
    assert words in refused("check", "study.toml", "--set", override)
