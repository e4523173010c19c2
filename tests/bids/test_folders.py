import nibabel as nib
import numpy as np
import pytest

from actdecode.data import InputError
from actdecode.fmri.bids import recognise

STEM, DERIVED = "sub-1_task-a_run-1", "derivatives/fmriprep"


def test_na_in_the_first_row_of_confounds_is_filled(folder):
    spike = np.eye(40)[30]
    folder.preprocessed(values=folder.series() + 400 * spike, dvars=["n/a", *spike[1:]], unused=["n/a"] * 40)
    assert folder.is_right(folder.read(confounds="dvars")) and not folder.is_right(folder.read())


def test_na_elsewhere_in_confounds_names_file_column_and_row(folder):
    folder.preprocessed(rot_y=[*range(6), "n/a", *range(33)])
    with pytest.raises(InputError, match=r"confounds_timeseries.tsv, line 8 \(row 7\): 'rot_y'"):
        folder.plan()


def test_volumes_before_the_steady_state_are_ignored(folder):
    first = np.eye(40)[0]
    folder.preprocessed(values=folder.series() + 400 * first, non_steady_state_outlier00=first)
    assert folder.is_right(folder.read()) and not folder.is_right(folder.read(confounds=["trans_*", "rot_*"]))


def test_compcor_brings_its_cosines_in_place_of_the_high_pass(folder):
    drift = np.cos(np.pi * 3 * (np.arange(40) + 0.5) / 40)
    folder.preprocessed(values=folder.series() + 40 * drift, a_comp_cor_00=np.arange(40) % 2, cosine00=drift)
    one, other = (folder.read(confounds="a_comp_cor_*", high_pass=cutoff) for cutoff in (0.008, 0.05))
    assert folder.is_right(one) and np.array_equal(one.values, other.values)


def test_confounds_must_fit(folder):
    folder.preprocessed()
    with pytest.raises(InputError, match=r"no column 'trans_xx'.*Did you mean 'trans_x'"):
        folder.plan(confounds="trans_xx")
    folder.preprocessed(values=folder.series()[:, 2:])
    with pytest.raises(InputError, match="40 rows, but its run has 38 volumes"):
        folder.plan()


def test_absent_motion_columns_are_reported(folder):
    folder.preprocessed()
    folder.write(f"{STEM}_desc-confounds_timeseries.tsv", "csf\n" + "1\n" * 40, DERIVED)
    assert folder.is_right(responses := folder.read()) and folder.says(responses, "lack 'trans_x'")


def test_confounds_are_matched_without_space_and_required_of_fmriprep(folder):
    bold = folder.preprocessed()
    assert not folder.says(folder.plan(), "confounds")
    next(bold.parent.glob("*confounds*")).unlink()
    folder.confounds("sub-1_task-a_run-10", DERIVED)
    with pytest.raises(InputError, match=r"has no _desc-confounds.*confounds = \[\]"):
        folder.plan()
    assert len(folder.plan(confounds=[])) == 3
    folder.confounds("sub-1_task-a_run-001", DERIVED, suffix="regressors")
    assert folder.is_right(folder.read())


def test_plain_bids_runs_without_confounds_and_says_so(folder):
    folder.run()
    responses = folder.read()
    assert folder.is_right(responses) and folder.says(responses, "without confounds")
    assert folder.says(responses, "fMRIPrep's job")


def test_runs_are_compared_as_numbers(folder):
    for bold, events, name in ("01", "1", "one"), ("10", "010", "ten"), ("2", "02", "two"):
        folder.image(f"sub-1_task-a_run-{bold}_bold.nii.gz")
        folder.write(f"sub-1_task-a_run-{events}_events.tsv", f"onset\tduration\ttrial_type\n4\t5\t{name}")
    samples = folder.plan().samples
    assert samples[["run", "action"]].values.tolist() == [
        ["run-1", "one"],
        ["run-2", "two"],
        ["run-10", "ten"],
    ]
    folder.image("sub-1_task-a_run-1_bold.nii.gz")
    with pytest.raises(InputError, match=r"run-01_bold.*run-1_bold.*same run"):
        folder.plan()


@pytest.mark.parametrize("name", ["task-a_events.tsv", "events.tsv"])
def test_events_are_inherited_and_the_most_specific_win(folder, name):
    folder.write(name, folder.EVENTS)
    folder.write("task-b_events.tsv", "not this")
    folder.image("sub-1_ses-1_task-a_bold.nii")
    folder.run("sub-1_ses-2_task-a", folder.EVENTS.replace("wave", "walk"))
    folder.write("._sub-1_ses-2_task-a_bold.nii.gz", "left by macOS")
    plan = folder.plan()
    assert plan.label("action").tolist() == ["run", "sit", "wave", "run", "sit", "walk"]
    assert plan.label("run").tolist() == ["ses-1"] * 3 + ["ses-2"] * 3


def test_volumes_start_at_the_start_time(folder):
    folder.preprocessed(values=folder.series(start=1.8))
    assert not folder.is_right(folder.read(confounds=[]))
    folder.write(f"{STEM}_space-MNI152NLin6Asym_res-2_desc-preproc_bold.json", {"StartTime": 1.8}, DERIVED)
    assert folder.is_right(folder.read(confounds=[]))


@pytest.mark.parametrize(
    ("sidecar", "message"),
    [
        ("{}", "no RepetitionTime"),
        ('{"RepetitionTime": 2000}', "milliseconds"),
        ('{"RepetitionTime": "2 s"}', "number of seconds"),
        ("{\n2,}", "line 2"),
        ("[2]", "object"),
    ],
)
def test_bad_sidecars(folder, sidecar, message):
    folder.run()
    folder.write("bold.json", sidecar)
    with pytest.raises(InputError, match=message):
        folder.plan()


def test_the_header_gives_the_repetition_time_if_no_sidecar_does(folder):
    image = nib.load(path := folder.run())
    image.header.set_xyzt_units("mm", "msec")
    image.header["pixdim"][4] = 2000
    nib.save(nib.Nifti1Image(image.get_fdata(), image.affine, image.header), path)
    folder.write("bold.json", {})
    assert folder.is_right(responses := folder.read()) and folder.says(responses, "2 s of the image headers")
    folder.write("bold.json", {"RepetitionTime": 2.5})
    assert folder.says(folder.plan(), "2.5 s where image headers give 2 s")


@pytest.mark.parametrize("smoothing", [0, 6])
def test_nan_voxels_are_dropped_and_counted(folder, smoothing):
    series = folder.series()
    series[9:11], series[11, 20] = np.nan, np.inf
    folder.run(values=series), folder.run("sub-1_task-a_run-2")
    responses = folder.read(smoothing=smoothing)
    assert responses.space.index.tolist() == list(range(9)) and np.isfinite(responses.values).all()
    assert folder.says(responses, "NaN", "up to 3")


def test_a_mask_is_computed_with_or_without_the_mean(folder):
    series = folder.series()
    series[8:10] -= 980
    series[10:] = 0
    folder.run(values=series)
    assert len(folder.read().space) == 8
    folder.run(values=series - series.mean(axis=1, keepdims=True))
    assert len(folder.read().space) == 10
    with pytest.raises(InputError, match="mean removed"):
        folder.read(scaling="percent")


def test_fmripreps_mask_is_the_one_in_the_runs_space(folder):
    series = folder.series()
    series[4] = 0
    folder.preprocessed(values=series)
    folder.image(f"{STEM}_desc-brain_mask.nii.gz", np.arange(12) < 9, DERIVED)
    folder.image(f"{STEM}_space-MNI152NLin6Asym_res-2_desc-brain_mask.nii.gz", np.arange(12) < 5, DERIVED)
    responses = folder.read()
    assert len(responses.space) == 4 and folder.says(responses, "constant", ": 1 in")
    with pytest.raises(InputError, match="label-GM_probseg"):
        folder.plan(mask="grey")


def test_affines_may_differ_only_by_rounding(folder):
    nudge = np.zeros((4, 4))
    nudge[0, 3] = 1
    folder.run(), folder.run("sub-1_task-a_run-2", affine=folder.AFFINE + 1e-5 * nudge)
    assert folder.is_right(folder.read())
    folder.run("sub-1_task-a_run-2", affine=folder.AFFINE + 2 * nudge)
    with pytest.raises(InputError, match=r"run-2_bold.*affines differ by up to 2 mm"):
        folder.plan()


def test_a_mask_on_another_grid_is_resampled_only_on_request(folder):
    folder.run()
    fine = np.zeros((9, 6, 6))
    fine[:2] = 1
    mask = folder.image("mask.nii.gz", fine, affine=np.eye(4))
    with pytest.raises(InputError, match="resample = true"):
        folder.plan(mask=mask)
    responses = folder.read(mask=mask, resample=True)
    assert responses.space.index.tolist() == [0, 1, 2, 3] and folder.is_right(responses)


@pytest.mark.parametrize("form", [None, "space-T1w"])
def test_subjects_in_their_own_spaces_are_not_pooled(folder, form):
    for stem in STEM, "sub-2_task-a_run-1":
        folder.preprocessed(stem, form) if form else folder.run(stem)
    for responses in folder.plan(), folder.read():
        with pytest.raises(InputError, match="not in one space"):
            _ = responses.space
    assert folder.read(template="MNI").shares_space == (form is None)


def test_one_version_of_each_run_is_read(folder):
    folder.run(), folder.run("sub-1_task-a_run-2")
    for form in "space-T1w", "space-MNI152NLin6Asym_res-2", "space-MNI152NLin6Asym_res-10", "echo-1":
        folder.preprocessed(form=form)
    plan = folder.plan()
    assert len(plan) == 3 and "res-2" in plan.label("source")[0] and plan.space.name == "MNI152NLin6Asym"
    assert folder.says(plan, "left out", "run-2")
    assert "T1w" in folder.plan(space="T1w").label("source")[0]
    assert "res-10" in folder.plan(entities={"res": 10}).label("source")[0]
    with pytest.raises(InputError, match="Did you mean 'MNI152NLin6Asym'"):
        folder.plan(space="MNI152NLin6")


def test_echoes_and_copies_never_pass_as_runs(folder):
    folder.write("task-a_events.tsv", folder.EVENTS)
    for echo in 1, 2:
        path = folder.image(f"{STEM}_echo-{echo}_bold.nii.gz")
    with pytest.raises(InputError, match=r'entities = \{echo = "1"\}'):
        folder.plan()
    folder.path("sub-1_task-a_run-2_echo-2_bold.nii.gz").write_bytes(path.read_bytes())
    with pytest.raises(InputError, match="is a copy of"):
        folder.plan(entities={"echo": 2})


def test_tasks_and_subjects_are_chosen(folder):
    folder.run(), folder.run("sub-2_task-a_run-1"), folder.image("sub-1_task-rest_bold.nii.gz")
    assert recognise(folder.root) == {"bids": folder.root}
    assert folder.plan().subjects == ["sub-1", "sub-2"] and not folder.says(folder.plan(), "left out")
    assert folder.plan(subjects=2).subjects == folder.plan(subjects=["sub-2"]).subjects == ["sub-2"]
    folder.run("sub-1_task-localiser_run-1")
    with pytest.raises(InputError, match="tasks 'a', 'localiser'"):
        folder.plan()
    assert len(folder.plan(**recognise(folder.root))) == 6
    assert set(folder.plan(task=["a", "localiser"]).label("run")) == {"task-a_run-1", "task-localiser_run-1"}


def test_either_folder_may_be_named(folder, tmp_path):
    folder.preprocessed()
    assert folder.plan(bids=folder.root / DERIVED).samples.equals(folder.plan().samples)
    moved = (folder.root / DERIVED).rename(tmp_path / "elsewhere")
    assert recognise(moved) == {"bids": moved} and recognise(tmp_path) is None
    with pytest.raises(InputError, match=r"no events file.*'derivatives'"):
        folder.plan(bids=moved)
    assert folder.is_right(folder.read(derivatives=moved))
    with pytest.raises(InputError, match="no BOLD runs"):
        folder.plan()


def test_damaged_and_unfetched_files_are_named(folder):
    path = folder.run()
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"run-1_bold.nii.gz cannot be read"):
        folder.read()
    path.unlink()
    path.symlink_to("annexed")
    with pytest.raises(InputError, match="datalad get"):
        folder.plan()


@pytest.mark.parametrize("kind", ["gifti", "cifti"])
def test_surfaces(folder, kind):
    folder.write("task-a_events.tsv", folder.EVENTS)
    for stem in STEM, "sub-2_task-a_run-1":
        folder.confounds(stem, DERIVED)
        series = folder.series()
        series[11] = 0
        if kind == "cifti":
            sides = [
                nib.cifti2.BrainModelAxis.from_surface(range(6), 6, f"Cortex{side}")
                for side in ("Left", "Right")
            ]
            image = nib.Cifti2Image(series.T, (nib.cifti2.SeriesAxis(0, 2, 40), sides[0] + sides[1]))
            nib.save(image, folder.path(f"{stem}_space-fsLR_den-91k_bold.dtseries.nii", DERIVED))
        for side, half in zip("LR" if kind == "gifti" else "", (series[:6], series[6:]), strict=False):
            image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row) for row in half.T])
            nib.save(image, folder.path(f"{stem}_hemi-{side}_space-fsaverage5_bold.func.gii", DERIVED))
    responses = folder.read(smoothing=4, mask="gray")
    assert responses.space.kind == kind and len(responses.space) == 11 and folder.is_right(responses)
    assert folder.says(responses, "not smoothed") and folder.plan().space.meshes == responses.space.meshes


def test_runs_masks_and_subjects_may_store_their_axes_in_any_order(folder):
    series = [folder.series().reshape(3, 2, 2, -1) for _ in range(4)]
    stems = [f"sub-{subject}_task-a_run-{run}" for subject in "12" for run in "12"]
    brains = [
        folder.image(f"{stem}_space-MNI_desc-brain_mask.nii.gz", np.arange(12) < 10, DERIVED)
        for stem in stems
    ]
    bolds = [
        folder.preprocessed(stem, "space-MNI", values) for stem, values in zip(stems, series, strict=True)
    ]
    mask = folder.image("mask.nii.gz", np.arange(12) != 4)
    before = folder.read(mask=mask, smoothing=4)
    for path in bolds[0], brains[1], bolds[2], bolds[3], mask:
        nib.save(nib.load(path).as_reoriented([[2, -1], [0, 1], [1, -1]]), path)
    after = folder.read(mask=mask, smoothing=4)
    np.testing.assert_allclose(after.values[:, after.space.locate(before.space)], before.values, atol=0.5)
    assert len(after.space) == len(folder.plan(mask=mask).space) == 9 and not folder.says(after, "grid")
