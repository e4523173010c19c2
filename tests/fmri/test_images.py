import gzip
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel import cifti2, gifti

from actdecode.data import InputError, Space
from actdecode.data.masks import resample_mask
from actdecode.fmri.formats import grid_space
from actdecode.fmri.images import read_image, read_mask, write_image

AFFINE = np.array([[-2.0, 0, 0, 4], [0, 2, 0, -5], [0, 0, 3, -6], [0, 0, 0, 1]])
VOLUMES = np.random.default_rng(0).normal(size=(4, 5, 6, 7)).astype(np.float32)
MASK = VOLUMES[..., 0] > 0
LEFT, RIGHT = "CIFTI_STRUCTURE_CORTEX_LEFT", "CIFTI_STRUCTURE_CORTEX_RIGHT"


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.img"])
@pytest.mark.parametrize("shape", [(4, 5, 6, 7), (4, 5, 6, 1, 7)])
def test_nifti_columns_are_the_masks_voxels_in_c_order(tmp_path, name, shape):
    nib.save(nib.Nifti1Image(VOLUMES.reshape(shape), AFFINE), tmp_path / name)
    values, space = read_image([tmp_path / name], Space.from_mask(MASK, AFFINE))
    np.testing.assert_array_equal(values, VOLUMES[MASK].T)
    np.testing.assert_array_equal(space.ijk, np.argwhere(MASK))


def test_scaled_integers_are_unscaled(tmp_path):
    nib.save(nib.Nifti1Image(VOLUMES + 50, AFFINE, dtype=np.int16), tmp_path / "a.nii.gz")
    values, _ = read_image([tmp_path / "a.nii.gz"])
    np.testing.assert_allclose(values, VOLUMES.reshape(-1, 7).T + 50, atol=1e-3)


def test_a_mask_places_the_columns_of_an_array(tmp_path):
    np.save(tmp_path / "a.npy", VOLUMES[MASK].T.astype(float))
    values, space = read_image([tmp_path / "a.npy"], Space.from_mask(MASK, AFFINE))
    assert values.dtype == np.float32
    np.testing.assert_array_equal(space.ijk, np.argwhere(MASK))
    with pytest.raises(InputError, match="one column for each voxel of the mask"):
        read_image([tmp_path / "a.npy"], Space.from_mask(MASK[1:], AFFINE))


@pytest.mark.parametrize("name", ["huge.nii", "huge.nii.gz"])
def test_a_header_that_claims_a_huge_image_is_refused(tmp_path, name):
    header = nib.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000, 100))
    raw = header.binaryblock + bytes(1000)
    (tmp_path / name).write_bytes(gzip.compress(raw) if name.endswith("gz") else raw)
    with pytest.raises(InputError, match=r"huge.nii.* claims to hold 30000 x 30000 x 30000 x 100"):
        read_image([tmp_path / name])


def test_an_image_that_does_not_fit_in_memory_is_refused(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", VOLUMES[MASK].T)
    monkeypatch.setattr("actdecode.store.memory.available_memory", lambda: 100)
    with pytest.raises(InputError, match="of memory"):
        read_image([tmp_path / "a.npy"])


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.npy", "lh.a.gii"])
@pytest.mark.parametrize("kept", [0, 0.05, 0.7])
def test_a_file_cut_short_is_named(tmp_path, name, kept):
    path = tmp_path / name
    if name.endswith("npy"):
        np.save(path, VOLUMES[MASK])
    elif name.endswith("gii"):
        nib.save(gifti.GiftiImage(darrays=[gifti.GiftiDataArray(VOLUMES.ravel())]), path)
    else:
        nib.save(nib.Nifti1Image(VOLUMES, AFFINE), path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        read_image([path])


def test_a_pickled_array_is_not_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", {"betas": 1})
    with pytest.raises(InputError, match="Python objects"):
        read_image([tmp_path / "a.npy"])


def test_nifti_maps_keep_their_place_and_template(tmp_path):
    space = Space.from_mask(MASK, AFFINE, "MNI152NLin2009cAsym")
    (file,) = write_image(tmp_path / "map.v1", VOLUMES[MASK][:, 1], space)
    image = nib.load(file)
    assert (file.name, image.header["sform_code"]) == ("map.v1.nii.gz", 4)
    np.testing.assert_array_equal(image.affine, AFFINE)
    np.testing.assert_array_equal(image.get_fdata(), np.where(MASK, VOLUMES[..., 1], np.nan))
    np.testing.assert_array_equal(read_mask(file).index, space.index)
    (file,) = write_image(tmp_path / "maps", VOLUMES[MASK].T, space)
    np.testing.assert_array_equal(nib.load(file).get_fdata()[MASK], VOLUMES[MASK])


def test_array_maps_keep_their_columns(tmp_path):
    (file,) = write_image(tmp_path / "map", np.array([5, 6]), Space.bare(4)[np.array([1, 3])])
    np.testing.assert_array_equal(np.load(file), [np.nan, 5, np.nan, 6])


def test_cifti_comes_back_as_it_went_in(tmp_path):
    places = cifti2.BrainModelAxis.from_surface([1, 4, 5], 8, "CortexLeft")
    places += cifti2.BrainModelAxis.from_mask(MASK, "ThalamusLeft", AFFINE)
    data = np.random.default_rng(1).normal(size=(2, len(places))).astype(np.float32)
    nib.save(cifti2.Cifti2Image(data, (cifti2.ScalarAxis(["a", "b"]), places)), tmp_path / "a.dscalar.nii")
    values, space = read_image([tmp_path / "a.dscalar.nii"])
    image = nib.load(write_image(tmp_path / "out", values, space)[0])
    assert image.header.get_axis(1) == places
    np.testing.assert_array_equal(image.get_fdata(), data)
    assert resample_mask(Space.from_mask(MASK, AFFINE), space).tolist() == places.volume_mask.tolist()
    cortex = nib.load(write_image(tmp_path / "cortex", values[0, :3], space[np.arange(3)])[0])
    assert cortex.header.get_axis(1).vertex.tolist() == [1, 4, 5]


def test_gifti_hemispheres_join_in_one_order_and_come_back(tmp_path):
    left, right = np.split(np.arange(18, dtype=np.float32).reshape(2, 9), [4], axis=1)
    nib.save(gifti.GiftiImage(darrays=[gifti.GiftiDataArray(row) for row in left]), tmp_path / "lh.b.gii")
    nib.save(gifti.GiftiImage(darrays=[gifti.GiftiDataArray(right.T)]), tmp_path / "b_hemi-R.func.gii")
    values, space = read_image([tmp_path / "b_hemi-R.func.gii", tmp_path / "lh.b.gii"])
    np.testing.assert_array_equal(values, np.hstack([left, right]))
    assert space.meshes == {LEFT: 4, RIGHT: 5}
    files = write_image(tmp_path / "out", values[:, 1:], space[np.arange(1, 9)])
    np.testing.assert_array_equal(read_image(files)[0], np.where(np.arange(9), values, np.nan))


@given(st.permutations([0, 1, 2]), st.lists(st.sampled_from([1, -1]), min_size=3, max_size=3))
def test_resampling_does_not_depend_on_how_the_mask_is_stored(axes, flips):
    stored = nib.Nifti1Image(MASK.astype(np.uint8), AFFINE).as_reoriented(np.column_stack([axes, flips]))
    target = grid_space((12, 12, 20), nib.affines.from_matvec(np.eye(3), [-5, -7, -8]))
    expected = resample_mask(Space.from_mask(MASK, AFFINE), target)
    assert expected.sum() == 12 * MASK.sum()
    found = resample_mask(Space.from_mask(np.asarray(stored.dataobj), stored.affine), target)
    np.testing.assert_array_equal(found, expected)


def test_a_mask_in_another_template_is_refused_by_name():
    mask = Space.from_mask(MASK, AFFINE, "MNI")
    assert resample_mask(mask, replace(mask, name="MNI152NLin6Asym")).all()
    with pytest.raises(InputError, match="MNI space, but the responses are in Talairach"):
        resample_mask(mask, replace(mask, name="Talairach"))


def test_an_empty_list_of_files_is_refused():
    with pytest.raises(InputError, match="list of images is empty"):
        read_image([])
