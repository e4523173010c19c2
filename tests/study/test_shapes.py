"""If `check` passes, `run` finishes, whatever the study's shape."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import tomli_w

from actdecode import Features, Readout, Results
from actdecode.cli import main
from actdecode.evaluation.protocols import PRESETS
from actdecode.video import write_features

MODELS = [
    {},
    {"select": True},
    {"scaling": "strict"},
    {"model": "ridge"},
    {"model": "ridge", "target": "features", "components": 5},
    {"model": "knn"},
    {"model": {"kind": "mlp", "epochs": 1, "hidden": [4, 4]}, "mixup": True, "permutations": 0},
    {"model": {"kind": "sklearn", "class": "sklearn.svm.LinearSVC"}},
]
GRID = (4, 3, 2)


def write_study(folder, seed):
    """Draw a study's shape and settings, and write it."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    subjects, actions, videos, runs = (
        pick(1, 2, 3, 4, 20),
        pick(2, 3, 5, 7, 9),
        pick(1, 2, 2, 3),
        pick(1, 2, 2, 3),
    )
    seen, geometry = pick("equal", "equal", "unequal", "disjoint"), pick("volume", "volume", "array", "own")
    columns = ["subject", "stimulus", "file", "index", *pick([], ["run"], ["run"], *[["run", "onset"]] * 2)]
    names = [f"a{action} v{video}" for action in range(actions) for video in range(videos)]
    stimuli = pd.DataFrame({"stimulus": names, "action": [name[:2] for name in names]})
    if seen == "disjoint":
        stimuli = pd.concat(
            [stimuli.assign(stimulus=stimuli["stimulus"] + f" s{n}") for n in range(subjects)]
        )
    if pick(True, False):
        stimuli["set"] = stimuli["stimulus"].str[4]

    patterns, rows = pick(0, 1, 30) * rng.normal(size=(actions, 24)), []
    for subject in range(subjects):
        own = stimuli[subject * len(names) :][: len(names)] if seen == "disjoint" else stimuli
        own = own[(rng.random(len(own)) < 0.8) | (np.arange(len(own)) == 0)] if seen == "unequal" else own
        trials = pd.concat([own.sample(frac=1, random_state=rng).assign(run=run + 1) for run in range(runs)])
        values = patterns[trials["action"].str[1].astype(int)] + rng.normal(size=(len(trials), 24))
        values[:, -6:] *= pick(1, 1, 0) if subject == 0 else values[:, -6:].any()
        file = f"s{subject}.{'nii' if geometry == 'volume' else 'npy'}"
        if geometry == "volume":
            nib.save(nib.Nifti1Image(values.T.reshape(*GRID, -1), np.diag([3, 3, 3, 1.0])), folder / file)
        else:
            np.save(folder / file, values[:, : 24 - subject % 3 * (geometry == "own")])
        onset = 10 * trials.groupby("run").cumcount()
        rows.append(trials.assign(subject=f"s{subject}", file=file, index=range(len(trials)), onset=onset))
    pd.concat(rows)[columns].to_csv(folder / "responses.csv", index=False)
    stimuli.to_csv(folder / "stimuli.csv", index=False)

    study = {"responses": {"table": "responses.csv"}, "stimuli": {"table": "stimuli.csv"}}
    study["decoders"], study["compute"] = {"default": pick(*MODELS)}, {"workers": 1}
    study["evaluation"] = {"folds": {"subjects": 3}, "permutations": pick(0, 0, 0, 2)}
    if protocol := pick("", "within-subject", *PRESETS) if subjects > 1 else "":
        study["evaluation"]["protocols"] = [protocol]
    if pick(True, False) or protocol == "new-action" or "target" in study["decoders"]["default"]:
        layer = rng.normal(size=(len(stimuli), 6)).astype(np.float32)
        classes = tuple(stimuli["action"].unique())
        readout = pick(None, Readout("fc", classes, rng.normal(size=(actions, 6)), np.zeros(actions)))
        write_features(folder / "features.h5", Features(tuple(stimuli["stimulus"]), {"fc": layer}, readout))
        study["features"] = {"backbone": "features.h5"}
        study["evaluation"]["controls"] = pick(["size-matched"], ["ceiling", "random-features"])
    if pick(*[False] * (2 if geometry == "volume" else 9), True):
        inside = pick(np.arange(24) < 12, np.arange(24) == 3, np.arange(24) >= 18).reshape(GRID)
        nib.save(nib.Nifti1Image(inside.astype("f4"), np.diag([3, 3, 3, 1.0])), folder / "part.nii")
        study["regions"] = {"part": {"mask": "part.nii"}}
    if pick(*[False] * (2 if geometry == "volume" else 9), True):
        study["evaluation"]["searchlight"] = 4
    (folder / "study.toml").write_text(tomli_w.dumps(study))


def check_then_run(folder, seed):
    """Return whether the study ran. Anything but a refusal by `check` or a whole run fails."""
    write_study(folder, seed)
    try:
        main(["check", str(folder)])
    except SystemExit as stop:
        assert stop.code == 2
        return False
    main(["run", str(folder), "--no-report"])
    results = Results.load(folder / "results")
    assert results.summary["verdict"].notna().all()
    assert not [note for note in results.record.notes if "could not be made" in note]
    return True


def test_if_check_passes_run_finishes(tmp_path_factory):
    assert sum(check_then_run(tmp_path_factory.mktemp(f"seed-{seed}-"), seed) for seed in range(36)) >= 12


@pytest.mark.parametrize("broken", ["typicality", "reliability_map", "action_patterns"])
def test_a_failed_map_or_quality_check_never_costs_the_scores(broken, folder, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("ACTDECODE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(f"actdecode.study.describing.{broken}", lambda *_: 1 / 0)
    assert "could not be made, and the scores are unaffected" in cli("run", ".", "--no-report")
    assert len(pd.read_csv("results/summary.tsv", sep="\t")) == 2
