import tracemalloc

import hypothesis
import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel import cifti2, gifti
from pydantic import TypeAdapter, ValidationError

from actdecode.data import InputError
from actdecode.fmri import Source
from actdecode.store.cache import Cache
from actdecode.store.runner import Runner

AFFINE = np.diag([2.0, 2, 2, 1])
BETAS = np.random.default_rng(0).normal(size=(2, 4, 5, 6, 3)).astype(np.float32)
BRAIN = BETAS[0, ..., 0] > -0.5
HEADER = "subject,stimulus,file,index"
SOURCE = TypeAdapter(Source)


def source(folder, *lines, **settings):
    (folder / "responses.csv").write_text("\n".join(lines))
    return SOURCE.validate_python({"table": "responses.csv", **settings}, context={"folder": folder})


def two_subjects(folder, first=BETAS[0], second=BETAS[1], affine=AFFINE, **settings):
    nib.save(nib.Nifti1Image(first, AFFINE), folder / "a.nii.gz")
    nib.save(nib.Nifti1Image(second, affine), folder / "b.nii.gz")
    nib.save(nib.Nifti1Image(BRAIN.astype(np.uint8), AFFINE), folder / "mask.nii")
    return source(folder, HEADER, *(f"{s},v{n},{s}.nii.gz,{n}" for s in "ab" for n in range(3)), **settings)


def inside(keep):
    return np.concatenate([betas[keep].T for betas in BETAS])


@hypothesis.settings(max_examples=10)
@given(st.permutations(range(6)), st.integers(2, 6))
def test_values_follow_their_labels_in_any_order_of_rows(tmp_path_factory, order, count):
    folder, values = tmp_path_factory.mktemp("rows"), inside(BRAIN)
    np.save(folder / "0.npy", values[:3])
    np.save(folder / "1.npy", np.asfortranarray(values[3:], float))
    order = order[:count]
    table = source(folder, HEADER, *(f"s{n % 2},v{n},{n // 3}.npy,{n % 3}" for n in order))
    responses = table.read(Runner(workers=1))
    np.testing.assert_array_equal(responses.values, values[order])
    assert responses.label("stimulus").tolist() == [f"v{n}" for n in order]
    assert table.plan().samples.equals(responses.samples)


def test_a_plan_has_spaces_but_no_values(tmp_path):
    plan = two_subjects(tmp_path, mask="mask.nii", space="MNI").plan()
    assert (plan.values.shape, len(plan.space), plan.space.name) == ((6, 0), BRAIN.sum(), "MNI")


def test_background_does_not_become_columns(tmp_path):
    responses = two_subjects(tmp_path, *(BETAS * BRAIN[..., None])).read(Runner())
    np.testing.assert_array_equal(responses.values, inside(BRAIN))
    np.testing.assert_array_equal(responses.space.ijk, np.argwhere(BRAIN))


def test_nan_outside_the_mask_is_dropped_and_counted(tmp_path):
    second = np.where(BRAIN[..., None], BETAS[1], np.nan)
    responses = two_subjects(tmp_path, second=second).read(Runner())
    np.testing.assert_array_equal(responses.values, inside(BRAIN))
    assert responses.notes[0].startswith(f"{(~BRAIN).sum()} voxels are missing or not finite")


@pytest.mark.parametrize("filler", [0, np.nan])
def test_a_missing_condition_is_missing_and_shifts_no_label(tmp_path, filler):
    second = BETAS[1].copy()
    second[..., 1] = filler
    responses = two_subjects(tmp_path, second=second, mask="mask.nii").read(Runner())
    assert responses.subject("b").label("stimulus").tolist() == ["v0", "v2"]
    np.testing.assert_array_equal(responses.values, np.delete(inside(BRAIN), 4, axis=0))
    assert "'b: v1'" in responses.notes[0]


def test_affines_that_differ_by_rounding_are_one_space(tmp_path):
    affine = nib.affines.from_matvec(2.00001 * np.eye(3), [0.0001, 0, 0])
    responses = two_subjects(tmp_path, affine=affine, mask="mask.nii").read(Runner())
    assert responses.shares_space
    np.testing.assert_array_equal(responses.values, inside(BRAIN))


def test_affines_that_really_differ_are_refused_or_resampled(tmp_path):
    padded = np.pad(BETAS[1], [(1, 0), (0, 0), (0, 0), (0, 0)])
    other = {"second": padded, "affine": nib.affines.from_matvec(2 * np.eye(3), [-2, 0, 0])}
    with pytest.raises(InputError, match=r"b\.nii\.gz is not on the grid of the mask .*resample = true"):
        two_subjects(tmp_path, **other, mask="mask.nii").plan()
    with pytest.raises(InputError, match="cannot be pooled"):
        _ = two_subjects(tmp_path, **other).plan().space
    responses = two_subjects(tmp_path, **other, mask="mask.nii", resample=True).read(Runner())
    np.testing.assert_allclose(responses.values, inside(BRAIN), atol=1e-6)


def test_resampling_interpolates_and_invents_nothing_outside(tmp_path):
    shifted = nib.affines.from_matvec(2 * np.eye(3), [1, 0, 0])
    responses = two_subjects(tmp_path, affine=shifted, resample=True).read(Runner())
    expected = (BETAS[1, :-1] + BETAS[1, 1:]) / 2
    np.testing.assert_allclose(responses.subject("b").values, expected.reshape(-1, 3).T, atol=1e-6)


def test_subjects_with_different_voxel_counts_keep_their_own(tmp_path):
    np.save(tmp_path / "a.npy", inside(BRAIN)[:2, :9])
    np.save(tmp_path / "b.npy", inside(BRAIN)[2:4, :7])
    table = source(tmp_path, HEADER, "a,x,a.npy,0", "b,x,b.npy,0", "a,y,a.npy,1", "b,y,b.npy,1")
    np.testing.assert_array_equal(table.read(Runner()).subject("b").values, inside(BRAIN)[2:4, :7])
    with pytest.raises(InputError, match=r"'b' .*b.npy. has 7 voxels, but 'a' has 9 voxels.*calibrated"):
        _ = table.plan().space
    with pytest.raises(InputError, match="'a' has responses in two spaces"):
        source(tmp_path, HEADER, "a,x,a.npy,0", "a,y,b.npy,0").plan()


def test_native_spaces_are_never_pooled_and_may_have_their_own_masks(tmp_path):
    for name, keep in (("a", BRAIN), ("b", ~BRAIN)):
        nib.save(nib.Nifti1Image(keep.astype(np.uint8), AFFINE), tmp_path / f"{name}_mask.nii")
    responses = two_subjects(tmp_path, space="native", mask="{subject}_mask.nii").read(Runner())
    assert not responses.shares_space
    np.testing.assert_array_equal(responses.subject("b").values, BETAS[1][~BRAIN].T)


def test_the_cache_is_used_and_is_never_stale(tmp_path, monkeypatch):
    runner = Runner(Cache(tmp_path / "cache"))
    table = two_subjects(tmp_path, mask="mask.nii")
    table.read(runner)
    with monkeypatch.context() as patch:
        patch.setattr("actdecode.fmri.betas.stored.gather", lambda *_: pytest.fail("read again"))
        table.table.write_text(table.table.read_text().replace("v0", "renamed"))
        assert table.read(runner).label("stimulus")[0] == "renamed"
        table.table.write_text(table.table.read_text().replace("stimulus", "kind"))
        assert table.model_copy(update={"stimulus_column": "kind"}).read(runner).label("kind")[0] == "renamed"
    changed = two_subjects(tmp_path, second=2 * BETAS[1], mask="mask.nii").read(runner)
    np.testing.assert_array_equal(changed.subject("b").values, 2 * BETAS[1][BRAIN].T)
    nib.save(nib.Nifti1Image((~BRAIN).astype(np.uint8), AFFINE), tmp_path / "mask.nii")
    np.testing.assert_array_equal(table.read(runner).subject("a").values, BETAS[0][~BRAIN].T)


def test_reading_needs_little_more_memory_than_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr("actdecode.fmri.formats.BLOCK", 1 << 15)
    np.save(tmp_path / "a.npy", np.random.default_rng(0).random((500, 4000)))
    table = source(tmp_path, HEADER, *(f"a,v{n},a.npy,{n}" for n in range(500)))
    tracemalloc.start()
    responses = table.read(Runner())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * responses.values.nbytes


def test_cifti_joins_on_structure_and_vertex_with_label_files(tmp_path):
    cortex = cifti2.BrainModelAxis.from_surface([1, 4, 5], 8, "CortexLeft")
    whole = cifti2.BrainModelAxis.from_mask(BRAIN, "ThalamusLeft", AFFINE) + cortex
    for name, axis in (("a", whole), ("b", cortex)):
        data = np.outer([1, 10], axis.vertex).astype(np.float32)
        nib.save(
            cifti2.Cifti2Image(data, (cifti2.ScalarAxis(["", ""]), axis)), tmp_path / f"{name}.dscalar.nii"
        )
    (tmp_path / "a.txt").write_text("run, fast\r\nsit\r\n\r\n")
    (tmp_path / "b.txt").write_text("Stimulus;Action\nsit;sitting\nrun, fast;running")
    table = source(tmp_path, "subject,file,labels,run", "a,a.dscalar.nii,a.txt,1", "b,b.dscalar.nii,b.txt,2")
    responses = table.read(Runner())
    assert responses.values.tolist() == [[1, 4, 5], [10, 40, 50]] * 2
    assert responses.label("stimulus").tolist() == ["run, fast", "sit", "sit", "run, fast"]
    assert responses.label("action").tolist() == ["", "", "sitting", "running"]
    assert responses.label("run").tolist() == ["1", "1", "2", "2"]


def test_every_column_stays_with_its_sample(tmp_path):
    np.save(tmp_path / "a.npy", inside(BRAIN)[:2])
    np.save(tmp_path / "b.npy", inside(BRAIN)[2:4])
    (tmp_path / "b.csv").write_text("action;duration;onset;image;Half\nsit;2;1,5;x;\nrun;2;n/a;y;2")
    header = "subject,file,index,labels,action,onset,session,set,role,half,values,source"
    rows = (
        "a,a.npy,1,,run,12,01,A,Calibration,1,v,web",
        "a,a.npy,0,,sit,3,1,B,test,2,,",
        "b,b.npy,,b.csv,,7,2,,,1,,",
    )
    samples = source(tmp_path, header, *rows, run_column="Half").read(Runner()).samples
    expected = {
        "stimulus": ["run", "sit", "sit", "run"],
        "onset": [12, 3, 1.5, 7],
        "session": ["01", "01", "2", "2"],
        "set": ["A", "B", "", ""],
        "role": ["calibration", "", "", ""],
        "run": ["1", "2", "1", "2"],
        "image": ["", "", "x", "y"],
        "values": ["v", "", "", ""],
        "table_source": ["web", "", "", ""],
    }
    assert samples[list(expected)].to_dict("list") == expected


def test_a_table_or_a_file_of_labels_needs_no_stimulus(tmp_path):
    np.save(tmp_path / "a.npy", inside(BRAIN)[:2])
    (tmp_path / "info.tsv").write_text("half\tcond_name\n1\tGo\n2\tNoGo")
    for lines in (
        ["subject,file,labels", "a,a.npy,info.tsv"],
        ["subject,file,index,cond_name", "a,a.npy,0,Go", "a,a.npy,1,NoGo"],
    ):
        assert source(tmp_path, *lines).plan().label("cond_name").tolist() == ["Go", "NoGo"]
        assert source(tmp_path, *lines, stimulus_column="cond_name", ignore="Go").plan().label(
            "stimulus"
        ) == ["NoGo"]
    with pytest.raises(InputError, match="names no stimuli"):
        source(tmp_path, "subject,file,index,run", "a,a.npy,0,1").plan()


def test_gifti_hemispheres_are_paired(tmp_path):
    for side, values in (("L", inside(BRAIN)[:2, :4]), ("R", inside(BRAIN)[:2, 4:9])):
        arrays = [gifti.GiftiDataArray(row) for row in values]
        nib.save(gifti.GiftiImage(darrays=arrays), tmp_path / f"a_hemi-{side}.func.gii")
    rows = [f"a,v{n},a_hemi-{side}.func.gii,{n}" for side in "RL" for n in range(2)]
    np.testing.assert_array_equal(
        source(tmp_path, HEADER, *rows).read(Runner()).values, inside(BRAIN)[:2, :9]
    )
    with pytest.raises(InputError, match="line 3 has no twin"):
        source(tmp_path, HEADER, *rows[:3]).plan()


def test_one_name_spelt_two_ways_is_one_name(tmp_path):
    np.save(tmp_path / "a.npy", inside(BRAIN))
    rows = "01,1.05,a.npy,0,run-01", "1,1.5,a.npy,1.0,run-1", "1.0,Sit,a.npy,2,run-10", "10,sit,a.npy,3,#N/A"
    plan = source(tmp_path, HEADER + ",run", *rows).plan()
    assert plan.label("subject").tolist() == ["01", "01", "01", "10"]
    assert plan.label("stimulus").tolist() == ["1.05", "1.5", "Sit", "Sit"]
    assert plan.label("run").tolist() == ["run-01", "run-01", "run-10", ""]
    assert len(plan.notes) == 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,y,A.npy,1", r"line 3: there is no file .*A.npy. Did you mean 'a.npy'"),
        ("a,y,a.npy,6", "line 3: 'index' is 6, .* from 0 to 5"),
        ("a,y,a.npy,", "line 3: 'index' is empty"),
        ("a,y,a.npy,1.5", "line 3: 'index' is '1.5'"),
        ("b,y,./a.npy,0", "lines 2 and 3 name the same response"),
        ("a,,a.npy,1", "line 3: 'stimulus' is empty"),
        ("1.23E+11,y,a.npy,1", "line 3: 'subject' is '1.23E.11'"),
        ("a,#NAME?,a.npy,1", "line 3: 'stimulus' is '#NAME"),
        ("a,y,a.npy,1,2", "line 2: 'run' is empty"),
        ("a,y,responses.csv,1", "not an image"),
    ],
)
def test_a_bad_row_is_named_before_anything_is_read(tmp_path, row, message):
    np.save(tmp_path / "a.npy", inside(BRAIN))
    with pytest.raises(InputError, match=message):
        source(tmp_path, HEADER + ",run", "a,x,a.npy,0", row).plan()


@pytest.mark.parametrize("settings", [{}, {"spm": "a", "matlab": "b"}, "responses.csv"])
def test_a_source_needs_exactly_one_key(settings):
    with pytest.raises(ValidationError, match="exactly one of the keys table, bids"):
        SOURCE.validate_python(settings)


@pytest.mark.parametrize("ignore", [["button press", "7"], ["Button_Press", "07"]])
def test_ignored_conditions_are_left_out_however_they_are_spelt(tmp_path, ignore):
    np.save(tmp_path / "a.npy", inside(BRAIN))
    names = "Button press", "button press", "007", "walk", "70"
    rows = [f"s1,{name},a.npy,{n}" for n, name in enumerate(names)]
    assert source(tmp_path, HEADER, *rows, ignore=ignore).plan().label("stimulus").tolist() == ["walk", "70"]
