"""Images, masks, maskers, DataFrames and paths, wherever a user of nilearn would try them."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.maskers import NiftiLabelsMasker, NiftiMasker
from sklearn.model_selection import cross_val_score

from actdecode import ActionClassifier, Decoder, InputError, Responses, Space
from actdecode.fmri import Region, read_image, read_mask, write_image

AFFINE = nib.affines.from_matvec(np.diag([-3.0, 3, 3]), [6, 0, 0])
RNG = np.random.default_rng(0)
ACTIONS = np.tile(["run", "sit", "walk"], 4)
VOLUMES = (np.tile(RNG.normal(size=(4, 5, 6, 3)), 4) + RNG.normal(size=(4, 5, 6, 12))).astype(np.float32)
BRAIN = RNG.random((4, 5, 6)) < 0.6
IMAGE, MASK = nib.Nifti1Image(VOLUMES, AFFINE), nib.Nifti1Image(BRAIN.astype(np.uint8), AFFINE)
SPACE, VALUES = Space.from_mask(BRAIN, AFFINE), VOLUMES[BRAIN].T


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    """Every way to give the images, and every way to give the mask."""
    folder, volumes = tmp_path_factory.mktemp("forms"), nib.four_to_three(IMAGE)
    names = [str(folder / f"{n}.nii") for n in range(14)]
    for image, name in zip([IMAGE, MASK, *volumes], names, strict=True):
        nib.save(nib.Nifti1Image(np.asarray(image.dataobj), AFFINE), name)
    masks = [MASK, names[1], folder / "1.nii", NiftiMasker(MASK), NiftiMasker(MASK).fit(), SPACE]
    return [IMAGE, names[0], volumes, names[2:], pd.Series(names[2:])], masks


def test_images_are_masked_as_nilearn_masks_them(forms):
    images, masks = forms
    np.testing.assert_array_equal(masks[4].transform(IMAGE), VALUES)
    for given, mask in [*((image, MASK) for image in images), *((IMAGE, mask) for mask in masks)]:
        responses = Responses.of(given, mask, action=ACTIONS)
        for values, space in ((responses.values, responses.space), read_image(given, mask)):
            np.testing.assert_array_equal(values, VALUES)
            assert space == SPACE == read_mask(mask)
        np.testing.assert_array_equal(Responses.of(given).voxels(mask).values, VALUES)
    assert Space.from_mask(MASK, MASK.affine) == Responses.of(pd.DataFrame(VALUES), masks[3]).space == SPACE


def test_a_decoder_takes_images(forms):
    fitted = Decoder().fit(Responses.of(IMAGE, MASK, **pd.DataFrame({"action": ACTIONS, "subject": "a"})))
    expected = fitted.predict(VALUES)
    for given in [*forms[0], pd.DataFrame(VALUES), nib.as_closest_canonical(IMAGE)]:
        pd.testing.assert_frame_equal(fitted.predict(given), expected)
    pd.testing.assert_frame_equal(
        fitted.calibrate(IMAGE).predict(IMAGE), fitted.calibrate(VALUES).predict(VALUES)
    )
    for given, mask in ((VALUES, NiftiMasker(MASK)), (forms[0][3], forms[1][1])):
        assert cross_val_score(ActionClassifier(space=mask), given, ACTIONS, cv=2).mean() == 1


def test_maps_come_out_as_images(tmp_path):
    expected = NiftiMasker(MASK).fit().inverse_transform(VALUES)
    image = SPACE.to_image(VALUES, background=0)
    np.testing.assert_array_equal(image.get_fdata(), expected.get_fdata())
    np.testing.assert_array_equal(image.affine, expected.affine)
    assert write_image(str(tmp_path / "map.nii"), VALUES[0], MASK) == [tmp_path / "map.nii"]
    np.testing.assert_array_equal(read_image(tmp_path / "map.nii", MASK)[0], VALUES[:1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Space.from_mask(IMAGE), "one volume"),
        (lambda: Space.from_mask(BRAIN), "no affine"),
        (lambda: Space.from_mask(MASK, np.eye(4)), "another affine"),
        (lambda: Space.from_mask(NiftiMasker()), "Fit it first"),
        (lambda: Space.from_mask("nothing.nii"), "no such file"),
        (lambda: Space.bare(3).to_image(np.ones(3)), "no geometry"),
        (lambda: SPACE.to_image(np.ones(3)), "do not fit"),
        (lambda: Responses.of(IMAGE, NiftiMasker(MASK, smoothing_fwhm=4)), "smoothing_fwhm"),
        (lambda: Responses.of(IMAGE, NiftiLabelsMasker(MASK)), "regions, not voxels"),
        (lambda: Responses.of(IMAGE, MASK.slicer[1:]), "not on one grid"),
        (lambda: Responses.of([IMAGE.slicer[1:], IMAGE, IMAGE]), "Image 1 and the others"),
        (lambda: Responses.of(pd.DataFrame({"voxel": [1.0], "action": ["run"]})), "labels apart"),
        (lambda: Responses.of(VALUES, MASK, pd.DataFrame({"action": ACTIONS})), "column by column"),
        (lambda: Responses.of(VALUES, MASK).voxels(BRAIN), "a boolean for each"),
        (lambda: Region(mask=MASK), "responses.voxels"),
        (lambda: write_image("map.npy", VALUES, MASK), "cannot be saved as .npy"),
    ],
)
def test_what_cannot_work_says_why(call, message):
    with pytest.raises(InputError, match=message):
        call()
