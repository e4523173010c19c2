import io

import nibabel as nib
import numpy as np
import pytest
from nilearn.decoding import SearchLight
from sklearn.neighbors import NearestCentroid

from actdecode import HoldOut, InputError, Responses, Space, searchlight_map, searchlight_test
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.evaluation.nulls import Null
from actdecode.evaluation.permutation import Relabeller
from actdecode.fmri.meshes import SIDES, Mesh
from actdecode.inspection import centroids
from actdecode.inspection.neighbourhoods import Neighbourhoods
from actdecode.report import figures

PLAIN = np.diag([3.0, 3, 3, 1])
OBLIQUE = np.array([[-2.0, 0.5, 0, 9], [0.4, 3, 0, -7], [0, 0.3, 4, 2], [0, 0, 0, 1]])
CUBE = Space.from_mask(np.ones((3, 3, 3)), PLAIN)
RIDGE = '[decoders.default]\nmodel = "ridge"\npermutations = 0\n'


def study(space, signal=0.5, subjects=3):
    """Subjects who saw 4 actions, unevenly repeated, with a pattern wherever `signal` is not zero."""
    rng = np.random.default_rng(0)
    action, subject = np.tile([0, 1, 2, 3, 0, 1, 2, 3, 0], subjects), np.repeat(range(subjects), 9)
    values = (
        50 + signal * rng.normal(size=(4, len(space)))[action] + rng.normal(size=(len(action), len(space)))
    )
    return Responses.of(values, space, subject=subject, action=action)


def hairpin():
    """A strip of 20 x 3 vertices, 2 mm apart, folded so that its two ends face each other across 2 mm."""
    along, across = np.indices((20, 3)).reshape(2, -1)
    places = np.c_[2 * np.minimum(along, 19 - along), 2 * across, 2 * (along > 9)].astype(np.float32)
    corner = np.flatnonzero((along < 19) & (across < 2))[:, None]
    return Mesh(places, np.r_[corner + np.array([0, 1, 3]), corner + np.array([1, 4, 3])].astype(np.int32))


def grayordinates():
    """The hairpin without its first vertex, and then four voxels."""
    structure = np.array([SIDES["left"]] * 59 + ["CIFTI_STRUCTURE_THALAMUS_LEFT"] * 4)
    return Space("cifti", np.r_[1:60, 0:4], structure, (2, 2, 2), PLAIN, {SIDES["left"]: 60})


def save_mesh(path, mesh):
    parts = {"POINTSET": mesh.coordinates, "TRIANGLE": mesh.faces}
    arrays = [nib.gifti.GiftiDataArray(values, f"NIFTI_INTENT_{kind}") for kind, values in parts.items()]
    nib.save(nib.GiftiImage(darrays=arrays), path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("affine", "radius"), [(PLAIN, 6), (OBLIQUE, 4.7)])
def test_equals_nilearn(affine, radius, monkeypatch):
    monkeypatch.setattr(centroids, "CHUNK", 3000)
    mask = np.random.default_rng(1).random((4, 4, 3)) < 0.7
    responses = study(Space.from_mask(mask, affine))
    volumes, subject = np.zeros((*mask.shape, len(responses))), responses.label("subject")
    volumes[mask] = np.vstack([Scaler.fit(rows)(rows) for rows in np.split(responses.values, 3)]).T
    peer = SearchLight(
        nib.Nifti1Image(mask.astype(np.uint8), affine),
        radius=radius,
        estimator=NearestCentroid(),
        cv=[(np.flatnonzero(subject != name), np.flatnonzero(subject == name)) for name in "012"],
        scoring="accuracy",
    ).fit(nib.Nifti1Image(volumes, affine), responses.label("action"))
    accuracy = searchlight_map(responses, radius=radius)
    assert len(np.unique(accuracy)) > 5
    np.testing.assert_allclose(accuracy, peer.scores_[mask], atol=1e-6)


def test_only_a_planted_region_passes_the_corrected_test():
    space = Space.from_mask(np.ones((16, 8, 1)), PLAIN)
    x = space.ijk[:, 0]
    found = searchlight_test(study(space, 2.0 * (x < 6), subjects=6), radius=6, permutations=39)
    assert found.accuracy[x < 4].min() > 0.9 and found.p[x < 4].max() == 1 / 40
    assert found.accuracy[x > 8].mean() == pytest.approx(0.25, abs=0.04) and found.p[x > 8].min() > 0.05


@pytest.mark.parametrize("protocol", ["new-subject", "new-video", "within-subject"])
def test_null_studies_seldom_pass_anywhere(planted, protocol):
    assert sum(planted.false_alarm(protocol, seed) for seed in range(10)) <= 2


def test_a_film_s_labels_are_rotated_in_time():
    responses = Responses.of(np.zeros((6, 1)), subject="s", action=list("cafbed"), onset=[2, 0, 5, 1, 4, 3])
    null = Null(np.arange(6), np.zeros(6, int), "", times=responses.samples["onset"].to_numpy())
    relabeller, labels = Relabeller.of(null, responses), responses.label("action")
    orders = {"".join(labels[relabeller.indices(0, n)][np.argsort(labels)]) for n in range(60)}
    assert orders == {("abcdef" * 2)[n : n + 6] for n in range(6)}


def test_a_test_fold_of_one_action_is_not_centred_on_itself():
    rng, run = np.random.default_rng(0), np.repeat(range(6), 10)
    values = 3 * rng.normal(size=(2, 27))[run % 2] + rng.normal(size=(60, 27))
    responses = Responses.of(values, CUBE, subject="s", run=run, action=run % 2)
    assert searchlight_map(responses, "within-subject", 6).min() > 0.95


def test_either_of_a_sample_s_actions_is_right():
    rng, cells = np.random.default_rng(0), np.tile(["a", "b", "c", "a;b", "b;c"], 6)
    shown = np.array([[action in cell for action in "abc"] for cell in cells])
    values = 9 * shown @ rng.normal(size=(3, 27)) + rng.normal(size=(30, 27))
    responses = Responses.of(values, CUBE, subject=np.repeat(range(3), 10), action=cells)
    # The pairs are only ever tested, so no centroid is theirs.
    responses = responses.assign(side=np.where(shown.sum(axis=1) > 1, "pair", "single"))
    assert (
        searchlight_map(
            responses, HoldOut("subject", test={"side": "pair"}, train={"side": "single"}), 9
        ).min()
        > 0.9
    )
    assert searchlight_map(responses, radius=9).min() > 0.9


def test_a_disc_follows_the_surface_and_never_crosses_the_fold():
    space = grayordinates()
    around = {}
    for centres, columns in Neighbourhoods(space, 4, {SIDES["left"]: hairpin()}).chunks(7):
        around |= {centre: set(row) - {len(space)} for centre, row in zip(centres, columns, strict=True)}
    assert {space.index[column] for column in around[0]} == {1, 2, 3, 4, 5, 7}
    assert around[59] == {59, 60, 61} and len(around) == len(space)


def test_a_study_on_a_surface_gets_its_maps_and_draws_them(run, refusal, tmp_path):
    space = grayordinates()
    responses = study(space, 3.0 * (np.arange(63) < 14), subjects=5)
    save_mesh(tmp_path / "left.surf.gii", hairpin())
    settings = 'protocols = "new-subject"\nsearchlight = 3\npermutations = 19\n'
    assert "needs the meshes" in refusal(responses, settings)
    assert "name a 'left' mesh" in refusal(responses, settings + 'meshes.right = "left.surf.gii"')
    save_mesh(tmp_path / "other.surf.gii", Mesh(np.eye(3, dtype=np.float32), np.int32([[0, 1, 2]])))
    assert "has 3 vertices" in refusal(responses, settings + 'meshes.left = "other.surf.gii"')
    assert "cannot be read as a mesh" in refusal(responses, settings + 'meshes.left = "stimuli.csv"')

    results = run(responses, settings + 'meshes.left = "left.surf.gii"\n' + RIDGE)
    p = nib.load(tmp_path / "results/maps/searchlight_p.dscalar.nii").get_fdata()[0]
    assert p[:12].max() == pytest.approx(0.05) and p[20:].min() > 0.051
    figures.importance(results).savefig(drawing := io.StringIO(), format="svg")
    assert "left lateral" in drawing.getvalue() and "x = 0" in drawing.getvalue()


def test_a_confounded_design_gets_no_p_values(run):
    rng = np.random.default_rng(0)
    subject, action, _ = np.indices((5, 4, 6)).reshape(3, -1)
    labels = {"subject": subject, "run": action, "action": action, "stimulus": np.tile(range(24), 5)}
    responses = Responses.of(rng.normal(size=(120, 27)), CUBE, **labels)
    results = run(responses, 'protocols = "new-subject"\nsearchlight = 3\n' + RIDGE)
    assert results.get().significance.verdict == "confounded"
    assert "searchlight" in results.maps and "searchlight_p" not in results.maps
    assert "is confounded" in results.record.notes[-1]
    with pytest.raises(InputError, match="confounded"):
        searchlight_test(responses)


def test_what_cannot_work_gets_a_message():
    for responses, options, message in [
        (study(Space.bare(5)), {}, "NIfTI"),
        (study(CUBE), {"radius": 0}, "above 0"),
        (study(CUBE), {"radius": 6000}, "at most 50 mm"),
        (study(CUBE), {"protocol": "new-action"}, "new-action"),
        (study(CUBE), {"meshes": {"left": hairpin()}}, "not on a surface"),
    ]:
        with pytest.raises(InputError, match=message):
            searchlight_map(responses, **options)
    with pytest.raises(InputError, match="0 or more"):
        searchlight_test(study(CUBE), permutations=-1)
