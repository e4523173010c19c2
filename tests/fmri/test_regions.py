from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2, gifti
from pydantic import ValidationError

from actdecode.data import InputError, Space
from actdecode.fmri import Region, read_image
from actdecode.fmri.betas.matfiles import read_variables
from actdecode.fmri.betas.matlab import default_box
from actdecode.fmri.formats import grid_space

AFFINE = np.diag([2.0, 2, 2, 1])
LABELS = np.random.default_rng(0).integers(0, 4, (4, 5, 6))
GRID = grid_space(LABELS.shape, AFFINE)


def save(path, values, code=2):
    image = nib.Nifti1Image(values.astype(np.float32), AFFINE)
    image.set_sform(AFFINE, code)
    nib.save(image, path)
    return path


def test_labels_stored_as_floats_are_rounded(tmp_path):
    atlas = save(tmp_path / "a.nii.gz", LABELS - 0.00005)
    np.testing.assert_array_equal(Region(atlas=atlas, labels=3).columns(GRID), LABELS.ravel() == 3)
    save(atlas, LABELS / 2)
    with pytest.raises(InputError, match="not an atlas of whole numbers"):
        Region(atlas=atlas, labels=1).columns(GRID)


@pytest.mark.parametrize(("name", "code"), [("a.nii", 4), ("a_space-MNI152NLin6Asym_dseg.nii", 2)])
def test_an_atlas_in_another_space_is_refused_by_name(tmp_path, name, code):
    atlas, data = save(tmp_path / name, LABELS, code), replace(GRID, name="Talairach")
    with pytest.raises(InputError, match="MNI space, but the responses are in Talairach"):
        Region(atlas=atlas, labels=1).columns(data)
    assert Region(atlas=atlas, labels=1, space="Talairach").columns(data).sum() == (LABELS == 1).sum()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "index\tname\n1\tV1\n3\tMT\n"),
        ("lut.txt", "# colours\n1 V1 255 0 0\n3 MT 0 0 255\n"),
        (
            "fsl.xml",
            "<atlas><header><type>Probabilistic</type></header>"
            '<data><label index="0">V1</label><label index="2">MT</label></data></atlas>',
        ),
    ],
)
def test_labels_may_be_names(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    files = {
        "atlas": save(tmp_path / "a.nii.gz", LABELS),
        "names": None if name == "a.tsv" else tmp_path / name,
    }
    np.testing.assert_array_equal(Region(**files, labels=["mt", 2]).columns(GRID), LABELS.ravel() >= 2)
    with pytest.raises(InputError, match=r"no label 'MT\+'. Did you mean 'MT'"):
        Region(**files, labels="MT+").columns(GRID)


def test_surface_atlases_join_on_vertices(tmp_path):
    places = cifti2.BrainModelAxis.from_surface([1, 4, 5], 6, "CortexLeft")
    maps = cifti2.ScalarAxis(["a"])
    nib.save(cifti2.Cifti2Image(np.ones((1, 3), np.float32), (maps, places)), tmp_path / "a.dscalar.nii")
    space, labels = read_image([tmp_path / "a.dscalar.nii"])[1], np.array([7, 7, 7, 0, 2, 7], np.int32)

    names = cifti2.LabelAxis(["a"], [{7: ("MT", (1, 0, 0, 1)), 2: ("V1", (0, 1, 0, 1))}])
    every = cifti2.BrainModelAxis.from_surface(np.arange(6), 6, "CortexLeft")
    nib.save(cifti2.Cifti2Image(labels[None], (names, every)), tmp_path / "a.dlabel.nii")
    table, label = gifti.GiftiLabelTable(), gifti.GiftiLabel(7)
    label.label = "MT"
    table.labels.append(label)
    nib.save(
        gifti.GiftiImage(darrays=[gifti.GiftiDataArray(labels)], labeltable=table), tmp_path / "lh.label.gii"
    )
    for atlas in ("a.dlabel.nii", "lh.label.gii"):
        assert Region(atlas=tmp_path / atlas, labels="MT").columns(space).tolist() == [True, False, True]


def test_a_mask_is_a_region(tmp_path):
    region = Region(mask=save(tmp_path / "m.nii", np.where(LABELS == 1, 0.3, np.nan)))
    np.testing.assert_array_equal(region.columns(GRID), LABELS.ravel() == 1)
    with pytest.raises(InputError, match="holds none of the responses"):
        region.columns(GRID[LABELS.ravel() == 2])


@pytest.mark.parametrize(
    ("space", "fix"), [(GRID, 'set space = "Talairach"'), (Space.bare(5), "NIfTI 'mask'")]
)
def test_brodmann_areas_need_a_known_space(space, fix):
    with pytest.raises(InputError, match=fix):
        Region(brodmann=17).columns(space)


@pytest.mark.parametrize("settings", [{}, {"brodmann": 4, "mask": "."}, {"atlas": "."}, {"brodmann": True}])
def test_a_region_is_of_one_kind(settings):
    with pytest.raises(ValidationError):
        Region(**settings)


@pytest.mark.parametrize(
    ("nearest_grey", "counts"), [(False, [61, 189, 81, 321, 420]), (True, [228, 455, 252, 850, 1165])]
)
def test_the_papers_voxels_in_brodmann_areas(real_data, nearest_grey, counts):
    ijk = read_variables(real_data / "tarhan-konkle/betas/VoxelCoordinates.mat")["coords"].astype(int) - 1
    space = default_box()[np.ravel_multi_index(ijk.T, default_box().shape)]
    regions = [Region(brodmann=area, nearest_grey=nearest_grey) for area in (4, 6, 17, 18, 19)]
    assert [region.columns(space).sum() for region in regions] == counts


def test_brodmann_areas_in_mni_space(real_data):
    affine = nib.affines.from_matvec(4 * np.eye(3), [-90, -126, -72])
    space = grid_space((46, 55, 46), affine, "MNI152NLin2009cAsym")
    visual, motor = (space.coordinates[Region(brodmann=n).columns(space)].mean(axis=0) for n in (17, [4, 6]))
    assert visual[1] < -75 and abs(visual[2]) < 15 and motor[1] > -25 and motor[2] > 40
    with pytest.raises(InputError, match="no Brodmann area 99"):
        Region(brodmann=99).columns(space)
