"""Folders that would give wrong betas in silence, or fail only after the long work."""

import gzip

import numpy as np
import pytest

from actdecode.data import InputError
from actdecode.study.loading import load_study
from actdecode.study.plan import Plan

STEM, DERIVED = "sub-1_task-a_run-1", "derivatives/fmriprep"
FORM = "space-MNI152NLin6Asym_res-2"


def timed(folder, tr, unit=1.0, share=1.0, seconds=300):
    """Write a run whose events fill a `share` of it, with their times divided by `unit`."""
    folder.write("bold.json", {"RepetitionTime": tr})
    onsets = np.arange(10, share * seconds - 15, 12)
    rows = [f"{onset / unit}\t{4 / unit}\ta{n % 3}" for n, onset in enumerate(onsets)]
    series = 1000 + folder.rng.normal(size=(12, round(seconds / tr)))
    folder.run(events="\n".join(["onset\tduration\ttrial_type", *rows]), values=series)


@pytest.mark.parametrize("tr", [0.5, 0.8, 1.2, 1.5, 2, 3])
def test_events_in_other_units_are_refused_with_the_cause(folder, tr):
    timed(folder, tr)
    assert len(folder.plan()) == 3
    for name, unit in ("scans", tr), ("milliseconds", 0.001), ("minutes", 60):
        timed(folder, tr, unit)
        with pytest.raises(InputError, match=f"run-1_events.tsv.*onsets were counted in {name}"):
            folder.plan()


def test_a_design_that_ends_early_can_say_so(folder):
    timed(folder, 2, share=0.45)
    with pytest.raises(InputError, match="ends_early = true"):
        folder.plan()
    assert len(folder.plan(ends_early=True)) == 3
    timed(folder, 2, share=0.7)
    assert len(folder.plan()) == 3


def test_durations_alone_in_milliseconds(folder):
    rows = [f"{onset}\t150\ta{onset % 3}" for onset in range(2, 70, 5)]
    folder.run(events="\n".join(["onset\tduration\ttrial_type", *rows]))
    with pytest.raises(InputError, match=r"durations add up.*milliseconds"):
        folder.plan()


@pytest.mark.parametrize(
    ("description", "sidecar", "methods", "start"),
    [
        ({"GeneratedBy": [{"Name": "fMRIPrep", "Version": "20.2.3"}]}, {}, None, 0.9),
        ({"PipelineDescription": {"Name": "fMRIPrep", "Version": "1.5.10"}}, {}, "with `3dTshift`", 0.9),
        ({"PipelineDescription": {"Name": "fMRIPrep", "Version": "20.1.1"}}, {}, "with `mcflirt`", 0),
        ({"GeneratedBy": [{"Name": "fMRIPrep", "Version": "23.0.0rc1"}]}, {}, None, 0),
        ({"GeneratedBy": [{"Name": "SPM", "Version": "12"}]}, {}, None, 0),
        ({}, {"SliceTimingCorrected": False}, None, 0),
        ({}, {"SliceTimingCorrected": True}, None, 0.9),
    ],
)
def test_old_fmriprep_shifted_slices_without_saying_so(folder, description, sidecar, methods, start):
    folder.preprocessed()
    folder.write("bold.json", {"RepetitionTime": 2, "SliceTiming": [0, 1.2, 0.6, 1.8]})
    folder.write("dataset_description.json", description, DERIVED)
    folder.write(name := f"{STEM}_{FORM}_desc-preproc_bold.json", sidecar, DERIVED)
    if methods:
        folder.write("CITATION.md", methods, f"{DERIVED}/logs")
    inferred = folder.read()
    folder.write(name, {"StartTime": start}, DERIVED)
    np.testing.assert_array_equal(inferred.values, folder.read().values)
    assert folder.says(inferred, "StartTime", "0.9 s") == bool(start)


def test_a_copy_is_refused_before_any_fit_however_it_is_packed(folder):
    content = gzip.decompress(folder.run().read_bytes())
    copy = folder.run("sub-2_task-a_run-1")
    assert len(folder.plan()) == 6
    copy.write_bytes(gzip.compress(content, 9))
    with pytest.raises(InputError, match=r"sub-2_task-a_run-1_bold.* is a copy of .*sub-1"):
        folder.plan()


def test_a_mask_outside_the_brain_is_refused_before_any_fit(folder):
    folder.preprocessed()
    folder.image(f"{STEM}_{FORM}_desc-brain_mask.nii.gz", np.arange(12) < 5, DERIVED)
    assert len(folder.plan(mask=folder.image("mask.nii.gz", np.arange(12) > 2)).space) == 2
    with pytest.raises(InputError, match="lies in the mask"):
        folder.plan(mask=folder.image("mask.nii.gz", np.arange(12) > 4))


def test_the_odd_run_is_blamed_though_it_comes_first(folder):
    folder.run(affine=2 * folder.AFFINE - np.diag([0, 0, 0, 1]))
    folder.run("sub-1_task-a_run-2"), folder.run("sub-1_task-a_run-3")
    with pytest.raises(InputError, match=r"run-1_bold.nii.gz is not on the grid"):
        folder.plan()


UNFETCHED = {
    "datalad get": lambda path: path.symlink_to("../.git/annex/objects/gone"),
    "'datalad get'": lambda path: path.write_text("/annex/objects/MD5E-s100--0123.mp4\n"),
    "git lfs pull": lambda path: path.write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:01\n"
    ),
}


@pytest.mark.parametrize("command", UNFETCHED)
def test_unfetched_files_are_refused_when_they_are_needed(folder, command):
    films = "onset\tduration\ttrial_type\tstim_file\n4\t5\trun\t1.mp4\n24\t5\tsit\t2.mp4\n"
    bold = folder.run(events=films)
    folder.run("sub-1_task-a_run-2", films)
    for name in "1.mp4", "2.mp4":
        UNFETCHED[command](folder.path(name, "stimuli"))
    study = folder.write("study.toml", 'responses.bids = "."\nevaluation.protocols = ["within-subject"]')
    Plan.of(study)
    with pytest.raises(InputError, match=f"1.mp4 has not been fetched.*{command}"):
        Plan.of(load_study(study, ["features=motion-energy"]))
    bold.unlink()
    UNFETCHED[command](bold)
    with pytest.raises(InputError, match=f"bold.nii.gz has not been fetched.*{command}"):
        folder.plan()


def test_stimuli_in_a_subdataset_that_is_not_installed_are_awaited(folder):
    folder.run(events="onset\tduration\tstim_file\n4\t5\t1.mp4\n")
    (folder.root / "stimuli").mkdir()
    assert folder.source().stimulus_files() == {}
    folder.write(".gitmodules", '[submodule "stimuli"]\n\tpath = stimuli\n')
    assert folder.source().stimulus_files() == {"1.mp4": folder.root / "stimuli" / "1.mp4"}
