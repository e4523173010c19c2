"""One grid is one grid however it is stored, and a header that cannot be trusted places nothing."""

import copy
from dataclasses import replace

import hypothesis
import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actdecode import InputError, Responses, Space
from actdecode.fmri import Region, read_image, read_mask, write_image
from actdecode.fmri.betas.table import Table
from actdecode.store.runner import Runner

RAS = nib.affines.from_matvec(np.diag([2.0, 2.4, 3]), [-3, -5, -7])
LAS = nib.affines.from_matvec(np.diag([-2.0, 2.4, 3]), [3, -5, -7])
BETAS = np.random.default_rng(0).normal(size=(3, 4, 5, 6, 2)).astype(np.float32)
BRAIN = BETAS[0, ..., 0] > 0
STORAGE = st.tuples(st.permutations([0, 1, 2]), st.tuples(*[st.sampled_from([1, -1])] * 3)).map(np.transpose)


def image(values, storage=None, affine=RAS):
    plain = nib.Nifti1Image(values.astype(np.float32), affine)
    return plain if storage is None else plain.as_reoriented(storage)


def table(folder, images, **settings):
    rows = ["subject,stimulus,file,index"]
    for number, stored in enumerate(images):
        nib.save(stored, folder / f"s{number}.nii")
        rows += [f"s{number},v{n},s{number}.nii,{n}" for n in range(2)]
    (folder / "t.csv").write_text("\n".join(rows))
    return Table(table=folder / "t.csv", **settings)


def with_forms(values, qform, sform):
    stored = nib.Nifti1Image(values.astype(np.float32), None)
    stored.header.set_zooms((2, 2.4, 3, 1)[: values.ndim])
    stored.set_qform(*qform)
    stored.set_sform(*sform)
    return stored


@given(STORAGE, STORAGE)
def test_a_voxel_is_found_at_its_place_in_any_storage(one, other):
    mask, whole = Space.from_mask(image(BRAIN, one)), Space.from_image(image(BRAIN, other))
    assert mask.matches(whole)
    np.testing.assert_allclose(whole.coordinates[whole.locate(mask)], mask.coordinates, atol=1e-5)
    assert not whole.matches(
        replace(mask, affine=nib.affines.from_matvec(np.eye(3), [2, 0, 0]) @ mask.affine)
    )


@hypothesis.settings(max_examples=8)
@given(STORAGE, STORAGE, st.integers(0, 2), st.booleans())
def test_a_table_reads_the_same_with_one_subject_or_the_mask_turned(tmp_path_factory, one, other, odd, masks):
    folder = tmp_path_factory.mktemp("turned")
    nib.save(image(BRAIN, other), folder / "mask.nii")
    images = [image(betas * BRAIN[..., None], one if n == odd else None) for n, betas in enumerate(BETAS)]
    responses = table(folder, images, mask=[folder / "mask.nii"] if masks else []).read(Runner(workers=1))
    np.testing.assert_array_equal(responses.values, np.concatenate([betas[BRAIN].T for betas in BETAS]))
    np.testing.assert_array_equal(responses.space.ijk, np.argwhere(BRAIN))


def test_columns_keep_the_masks_own_order(tmp_path):
    nib.save(image(BETAS[0]), tmp_path / "a.nii")
    values, space = read_image(tmp_path / "a.nii", image(BRAIN[::-1], affine=LAS))
    np.testing.assert_array_equal(values, BETAS[0, ::-1][BRAIN[::-1]].T)
    assert space == Space.from_mask(BRAIN[::-1], LAS)


def test_equal_spaces_are_equal():
    space = Space.from_mask(BRAIN, RAS)
    twin = copy.deepcopy(space)
    assert len({space, twin, space.stored_as(Space.from_mask(BRAIN, LAS))}) == 1
    assert space not in (space[::-1], replace(space, name="MNI"), replace(space, affine=LAS), None)
    responses = Responses.of(BETAS[0][BRAIN].T, space, subject=["a", "b"])
    assert replace(responses, spaces={"a": space, "b": twin}).space == space


def test_the_odd_file_is_blamed_though_it_comes_first(tmp_path):
    images = [image(BETAS[0, 1:]), image(BETAS[1]), image(BETAS[2])]
    plan = table(tmp_path, images).plan()
    assert plan.notes[0].startswith(f"{tmp_path / 's0.nii'} is not on the grid of the other files")
    with pytest.raises(InputError, match=r"'s0' \(.*s0.nii\) has 90 voxels .* but 2 others have 120"):
        _ = plan.space
    nib.save(image(BRAIN[1:]), tmp_path / "mask.nii")
    with pytest.raises(InputError, match=r"mask.nii is not on the grid of the responses"):
        table(tmp_path, images[1:], mask=tmp_path / "mask.nii").plan()


@pytest.mark.parametrize(
    ("qform", "sform", "cause"),
    [
        ((None, 0), (None, 0), "no orientation"),
        ((RAS, 1), (LAS, 2), "disagree"),
        ((LAS, 1), (RAS, 4), "disagree"),
        ((nib.affines.from_matvec(RAS[:3, :3], [9, 0, 0]), 2), (RAS, 2), "disagree"),
    ],
)
def test_a_doubtful_header_places_no_region(tmp_path, qform, sform, cause):
    nib.save(with_forms(BRAIN, qform, sform), mask := tmp_path / "left.nii")
    with pytest.raises(InputError, match=f"left.nii.*{cause}"):
        Region(mask=mask).columns(Space.from_image(image(BRAIN)))
    with pytest.raises(InputError, match=f"left.nii.*{cause}"):
        table(tmp_path, map(image, BETAS), mask=mask, resample=True).plan()
    # Files that share the fault are still alike, voxel for voxel.
    responses = table(tmp_path, [with_forms(betas, qform, sform) for betas in BETAS]).plan()
    np.testing.assert_array_equal(Region(mask=mask).columns(responses.space), BRAIN.ravel())
    nib.save(image(BRAIN), tmp_path / "good.nii")
    with pytest.raises(InputError, match=f"responses has .*{cause}"):
        Region(mask=tmp_path / "good.nii").columns(responses.space)


def test_a_qform_for_the_scanner_and_a_sheared_sform_are_no_conflict(tmp_path):
    scanner = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.2) @ RAS[:3, :3], [30, 0, 0])
    sheared = RAS + np.diag([1.5, 0, 0], 1)
    for qform, sform in (((scanner, 1), (RAS, 4)), ((sheared, 2), (sheared, 2))):
        nib.save(with_forms(BRAIN, qform, sform), tmp_path / "a.nii")
        assert read_mask(tmp_path / "a.nii").orientation == "known"


def test_a_map_claims_no_orientation_that_its_data_lacked(tmp_path):
    space = replace(Space.from_mask(BRAIN, RAS), orientation="missing")
    assert read_mask(write_image(tmp_path / "map", np.ones(len(space)), space)).orientation == "missing"
