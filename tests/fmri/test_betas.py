"""Other tools' betas, in files laid out as those tools write them."""

import gzip
import itertools
import pickle
import shutil

import bvbabel
import h5py
import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from pydantic import TypeAdapter
from scipy.io import savemat

from actdecode.data import InputError
from actdecode.fmri import Source, read_image, recognise
from actdecode.fmri.betas.brainvoyager import Predictor, _in_time_order
from actdecode.fmri.betas.pickled import read_pickled
from actdecode.store.runner import Runner
from actdecode.store.tables import write_table

AFFINE = np.diag([2.0, 2, 2, 1])
BETAS = np.random.default_rng(0).normal(size=(3, 4, 5, 6)).astype(np.float32)
BRAIN = BETAS[..., 0] > -0.5
ORDER, NAMES = [2, 0, 2, 1, 0, 1], ["walk", "sit down", "run"]
DESIGN = [np.zeros((12, 3)), np.zeros((12, 3))]
DESIGN[0][[0, 3, 6, 9], ORDER[:4]] = DESIGN[1][[1, 5], ORDER[4:]] = 1
SOURCE = TypeAdapter(Source)
MODEL = "TYPED_FITHRF_GLMDENOISE_RR"


def read(folder, **settings):
    return SOURCE.validate_python(settings, context={"folder": folder}).read(Runner(workers=1))


def read_as_recognised(path, study):
    found = recognise(path, study)
    for name, table in found.drafts.items():
        write_table(study / name, table)
    study.mkdir(exist_ok=True)
    return read(study, **found.settings)


def save_v73(path, variables):
    """Write MATLAB's HDF5 layout: reversed axes, text as UTF-16, cells and struct arrays as references."""

    def put(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for key, item in value.items():
                put(node, key, item)
        elif isinstance(value, list) and isinstance(value[0], dict):
            node, kind = group.create_group(name), "struct"
            for key in value[0]:
                node[key] = references([item[key] for item in value])
        elif isinstance(value, list):
            node, kind = group.create_dataset(name, data=references(value)), "cell"
        elif isinstance(value, str):
            node, kind = group.create_dataset(name, data=np.uint16([[ord(c)] for c in value])), "char"
        else:
            node, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    def references(items):
        group = file.require_group("#refs#")
        return np.array([[put(group, f"r{next(counter)}", item).ref] for item in items], h5py.ref_dtype)

    counter = itertools.count()
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_v5(path, variables):
    def convert(value):
        if isinstance(value, dict):
            return {key: convert(item) for key, item in value.items()}
        if isinstance(value, list) and isinstance(value[0], dict):
            return np.array(
                [tuple(convert(item).values()) for item in value], [(k, object) for k in value[0]]
            )
        return np.fromiter(value, object) if isinstance(value, list) else value

    savemat(path, convert(variables))


def save_mask(path, mask=BRAIN):
    nib.save(nib.Nifti1Image(mask.astype(np.uint8), AFFINE), path)


def save_glmsingle(folder, kind="npy", betas=BETAS):
    folder.mkdir(parents=True)
    if kind == "mat":
        save_v73(
            folder / "DESIGNINFO.mat",
            {
                "stimorder": np.add(ORDER, 1.0),
                "numtrialrun": np.array([4.0, 2]),
                "design": DESIGN,
                "tr": 2.0,
                "stimdur": 3.0,
            },
        )
        save_v73(folder / f"{MODEL}.mat", {"modelmd": betas})
        return
    design = {"stimorder": list(np.array(ORDER)), "numtrialrun": [4, 2], "params": {"a": None}}
    design |= {"design": DESIGN, "tr": 2.0, "stimdur": 3}
    np.save(folder / "DESIGNINFO.npy", design)
    np.save(folder / "TYPEB_FITHRF.npy", {"betasmd": -betas})
    if kind == "npy":
        np.save(folder / f"{MODEL}.npy", {"xvaltrend": None, "pcnum": np.int64(2), "betasmd": betas})
    else:
        with h5py.File(folder / f"{MODEL}.hdf5", "w") as file:
            file["betasmd"], file["xvaltrend"] = betas, h5py.Empty("f")


@pytest.mark.parametrize("kind", ["npy", "hdf5", "mat"])
@pytest.mark.parametrize("listed", [False, True])
def test_glmsingle_trials_get_their_names_runs_and_places(tmp_path, monkeypatch, kind, listed):
    monkeypatch.setattr("actdecode.fmri.betas.glmsingle.SLAB", 130)
    voxels = BETAS.T[:, BRAIN.T].T if kind == "mat" else BETAS[BRAIN]
    save_glmsingle(tmp_path / "glm/sub-01", kind, voxels[:, None, None] if listed else BETAS)
    save_mask(tmp_path / "mask.nii")
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    responses = read(tmp_path, glmsingle="glm", conditions="names.txt", mask="mask.nii")
    np.testing.assert_array_equal(responses.values, BETAS[BRAIN].T)
    np.testing.assert_array_equal(responses.space.ijk, np.argwhere(BRAIN))
    assert responses.label("stimulus").tolist() == [NAMES[n] for n in ORDER]
    assert (responses.subjects, "".join(responses.label("run"))) == (["sub-01"], "111122")
    assert responses.samples["onset"].tolist() == [0, 6, 12, 18, 2, 10]
    assert set(responses.samples["duration"]) == {3}


def test_glmsingle_with_no_designinfo_takes_its_trials_from_events_or_a_list(tmp_path):
    save_glmsingle(tmp_path / "glm/sub-01")
    (tmp_path / "glm/sub-01/DESIGNINFO.npy").unlink()
    (tmp_path / "run-2.tsv").write_text("onset trial_type rt\n9 sit 0.4\n0 run 0.5\n5 press 0\n6 walk 0.6")
    (tmp_path / "run-10.tsv").write_text("onset trial_type\n0 walk\n8 sit\n12 run")
    samples = read(tmp_path, glmsingle="glm", events="run-*.tsv", ignore="Press").samples
    assert samples["stimulus"].tolist() == ["run", "walk", "sit", "walk", "sit", "run"]
    assert samples[["run", "onset", "rt"]].to_numpy().tolist()[2:4] == [["1", 9, "0.4"], ["2", 0, ""]]
    with pytest.raises(InputError, match=r"names 7 events .* fitted 6"):
        read(tmp_path, glmsingle="glm", events="run-*.tsv")
    with pytest.raises(InputError, match=r"no DESIGNINFO .* give 'events', or 'trials'"):
        read(tmp_path, glmsingle="glm", conditions="run-2.tsv")
    found = recognise(tmp_path / "glm", tmp_path)
    write_table(
        tmp_path / "trials.tsv", found.drafts["trials.tsv"].assign(action=NAMES * 2, run=[1] * 3 + [2] * 3)
    )
    assert read(tmp_path, **found.settings).label("stimulus").tolist() == NAMES * 2


def test_glmsingle_trials_are_chronological_and_checked_against_events(tmp_path):
    save_glmsingle(tmp_path / "sub-01", betas=np.where(BRAIN[..., None], BETAS, np.inf))
    first, second = tmp_path / "sub-01_run-2_events.tsv", tmp_path / "sub-01_run-10_events.tsv"
    first.write_text("onset\ttrial_type\n30\tsit\n0\trun\n5\tpress\n8\twalk\n9\tn/a\n12\trun")
    second.write_text("onset\ttrial_type\n0\twalk\n8\tsit")
    settings = {"glmsingle": ".", "events": "{subject}_*_events.tsv"}
    responses = read(tmp_path, **settings, ignore="press")
    assert responses.label("stimulus").tolist() == ["run", "walk", "run", "sit", "walk", "sit"]
    np.testing.assert_array_equal(responses.values, BETAS[BRAIN].T)
    with pytest.raises(InputError, match=r"run-2_events.tsv has 5 events .* fitted 4 trials"):
        read(tmp_path, **settings)
    second.write_text("onset\ttrial_type\n8\twalk\n0\tsit")
    with pytest.raises(InputError, match=r"run-10_events.tsv, line 3: 'sit' does not fit the order"):
        read(tmp_path, **settings, ignore="press")


def test_glmsingle_type_a_is_never_used(tmp_path):
    np.save(tmp_path / "TYPEA_ONOFF.npy", {"betasmd": BETAS})
    with pytest.raises(InputError, match="no type B, C or D model"):
        read(tmp_path, glmsingle=".", conditions="names.txt")


def save_pickle(path, entries, protocol):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": ()})
        pickle.dump(np.array(entries), file, protocol)


@given(
    arrays.arrays(arrays.floating_dtypes() | arrays.integer_dtypes(), arrays.array_shapes(min_dims=0)),
    st.sampled_from([3, 4, 5]),
    st.sampled_from("CF"),
)
def test_pickled_arrays_are_read_as_numpy_reads_them(tmp_path_factory, array, protocol, order):
    path = tmp_path_factory.mktemp("pickle") / "a.npy"
    save_pickle(path, {"other": [array, "text", (1, 2.0, True)], "a": array.copy(order)}, protocol)
    np.testing.assert_array_equal(read_pickled(path, "a")[0], np.load(path, allow_pickle=True).item()["a"])


def test_opening_a_pickle_calls_nothing(tmp_path):
    class Maker:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    np.save(tmp_path / "a.npy", {"extra": Maker(), "betasmd": BETAS})
    np.testing.assert_array_equal(read_pickled(tmp_path / "a.npy", "betasmd")[0], BETAS)
    with pytest.raises(InputError, match="must hold numbers"):
        read_pickled(tmp_path / "a.npy", "extra")
    assert not (tmp_path / "made").exists()
    (tmp_path / "b.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-300])
    with pytest.raises(InputError, match=r"b\.npy cannot be read"):
        read_pickled(tmp_path / "b.npy", "betasmd")


def save_spm(folder, save=save_v5, basis="hrf (with time derivative)"):
    columns = ["(1) sit down*bf(1)", "(1) sit down*bf(2)", "(1) sit downxspeed^1*bf(1)", "(1) R1"]
    columns += ["(2) walk*bf(1)", "(2) sit down*bf(1)", "(2) run*bf(1)", "(1) constant"]
    design = np.ones((10, 8)) * (np.arange(8) != 6)
    first = {"U": [{"name": ["sit down", "sit downxspeed^1"], "ons": np.array([1.0, 7]), "dur": np.ones(2)}]}
    second = {"U": [{"name": [name], "ons": 9.0 - 3 * n, "dur": 2.0} for n, name in enumerate(NAMES)]}
    folder.mkdir(parents=True)
    model = {"xX": {"name": [f"Sn{c}" for c in columns], "X": design}, "Sess": [first, second]}
    save(
        folder / "SPM.mat",
        {
            "SPM": model
            | {"xBF": {"name": basis, "UNITS": "scans", "dt": 0.125, "T": 16.0}, "swd": "D:\\moved"}
        },
    )
    for n in range(8):
        beta = np.where(BRAIN, BETAS[..., n % 6], np.nan)
        nib.save(nib.Nifti1Image(beta, AFFINE), folder / f"beta_{n + 1:04}.nii")


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_spm_gives_each_conditions_own_beta(tmp_path, save):
    for subject in ("alice", "bob"):
        save_spm(tmp_path / "models" / subject / "first", save)
    (tmp_path / "models/group").mkdir()
    save(tmp_path / "models/group/SPM.mat", {"SPM": {"xX": {"name": ["mean"]}}})
    responses = read_as_recognised(tmp_path / "models", tmp_path)
    assert responses.subjects == ["alice", "bob"]
    np.testing.assert_array_equal(responses.subject("bob").values, BETAS[BRAIN].T[[0, 5, 4]])
    labels = responses.subject("bob").samples[["stimulus", "run"]].to_numpy().tolist()
    assert labels == [["sit down", "1"], ["sit down", "2"], ["walk", "2"]]
    times = responses.subject("bob").samples[["onset", "duration"]]
    np.testing.assert_array_equal(times, [[np.nan, np.nan], [12, 4], [18, 4]])
    assert any("no events for 'Sn(2) run*bf(1)'" in note for note in responses.notes)


def test_two_models_of_one_subject_are_refused_but_sessions_are_not(tmp_path):
    for folder in ("sub-01/ses-1/a", "sub-01/ses-2/a", "sub-01/ses-1/b"):
        save_spm(tmp_path / folder)
    with pytest.raises(InputError, match="both belong to 'sub-01'"):
        read(tmp_path, spm=".")
    responses = read(tmp_path, spm="sub-*/*/a", ignore="walk")
    assert responses.label("run").tolist() == ["ses-1_1", "ses-1_2", "ses-2_1", "ses-2_2"]
    assert responses.label("session").tolist() == ["ses-1", "ses-1", "ses-2", "ses-2"]


def test_spm_without_a_canonical_response_or_a_beta_is_refused(tmp_path):
    save_spm(tmp_path / "fir", basis="Finite Impulse Response")
    with pytest.raises(InputError, match="Finite Impulse Response"):
        read(tmp_path, spm="fir")
    save_spm(tmp_path / "hrf")
    (tmp_path / "hrf/beta_0005.nii").unlink()
    with pytest.raises(InputError, match=r"beta_0005.nii is missing"):
        read(tmp_path, spm="hrf")


def test_the_real_brainvoyager_glm_loads_into_the_right_place(real_data, tmp_path):
    (packed,) = real_data.glob("brainvoyager/*.glm.gz")
    (plain := tmp_path / "a.glm").write_bytes(gzip.decompress(packed.read_bytes()))
    _, fit, _, betas, *_ = bvbabel.glm.read_glm(plain)
    responses = read_as_recognised(real_data / "brainvoyager", tmp_path)
    assert (responses.label("stimulus").tolist(), responses.space.name) == (["faces", "objects"], "Talairach")
    ijk = tuple(responses.space.ijk.T)
    np.testing.assert_array_equal(responses.values, betas[ijk].T[:2])
    assert responses.space.coordinates[fit[ijk].argmax()].tolist() == [30, -34, -14]
    np.testing.assert_array_equal(read(tmp_path, brainvoyager="a.glm").values, responses.values)
    for size in (70, 5000):
        plain.write_bytes(gzip.decompress(packed.read_bytes())[:size])
        with pytest.raises(InputError, match=r"a\.glm cannot be read as a BrainVoyager GLM"):
            read(tmp_path, brainvoyager="a.glm")


def test_a_random_effects_glm_gives_each_subject_their_betas(tmp_path):
    names = [f"Subject {who}: {what}" for who in ("AB", "CD") for what in ("sit", "run")]
    names += ["Subject AB: Constant", "Subject CD: Constant"]
    study = {"Nr time points (volumes) in study": 5, "Name of study data": "a_MNI.vtc", "Name of SDM": ""}
    header = {
        "File version": 4,
        "Type (0: FMR-STC, 1:VMR-VTC, 2:SRF-MTC)": 1,
        "RFX-GLM (0:std, 1:RFX)": 1,
        "Nr subjects": 2,
        "Nr predictors per subject": 3,
        "Nr time points": 10,
        "Nr all predictors": 6,
        "Nr confound predictors": 2,
        "Nr studies": 2,
        "Nr studies with confound info": 2,
        "Nr confounds per study": [1, 1],
        "Separate predictors (0:no, 1:studies, 2:subjects)": 2,
        "Time course normalization (1:z transform, 2:baseline z, 3:percent change)": 1,
        "Resolution multiplier (1, 2, 3 times VMR resolution)": 2,
        "Serial correlation(0:no, 1:AR(1), 2:AR(2))": 2,
        "Mean serial correlation before correction": 0,
        "Mean serial correlation after correction": 0,
        **{"XStart": 100, "XEnd": 108, "YStart": 100, "YEnd": 110, "ZStart": 100, "ZEnd": 106},
        "Cortex-based mask (1:(grey matter) mask has been used)": 0,
        "Nr voxels in mask": 60,
        "Name of cortex-based mask": "",
        "Study info": [study, study],
        "Predictor info": [
            {"Name (internal)": "", "Name (custom)": name, "Color": np.zeros((4, 3), int)} for name in names
        ],
    }
    bvbabel.glm.write_glm(tmp_path / "group.glm", header, BETAS[..., 0], None, BETAS, None, None)
    responses = read(tmp_path, brainvoyager="group.glm")
    assert responses.label("subject").tolist() == ["AB", "AB", "CD", "CD"]
    assert (responses.label("stimulus").tolist(), responses.space.name) == (["sit", "run"] * 2, "MNI")
    np.testing.assert_array_equal(responses.values, BETAS.reshape(-1, 6).T[:4])


def test_the_layout_of_the_reliability_release(tmp_path):
    volume = np.zeros((58, 40, 46, 3), np.float32)
    volume[50, 20, 10], volume[3, 4, 5], volume[0, 0, 1] = [1, 2, 3], [4, 5, 6], [7, 8, 9]
    odd = volume.reshape(-1, 3, order="F")
    for subject in ("Sub2", "Sub10"):
        betas = {"Odd": odd, "Even": -odd[:, ::-1], "AllRuns": odd}
        names = {"Odd": NAMES, "Even": NAMES[::-1]}
        save_v5(tmp_path / f"brainPatterns_{subject}.mat", {"Betas": betas, "ConditionNames": names})
        save_v5(tmp_path / f"GMMask_{subject}.mat", {"gmVec": (odd[:, 0] > 0) & (odd[:, 0] < 7)})
    responses = read_as_recognised(tmp_path, tmp_path)
    assert (responses.subjects, responses.space.name, responses.notes) == (["Sub2", "Sub10"], "Talairach", ())
    assert responses.space.coordinates.tolist() == [[53, 61, 63], [38, -80, 15]]
    walk = responses.subject("Sub10")[responses.subject("Sub10").label("stimulus") == "walk"]
    assert dict(zip(walk.label("run"), walk.values.tolist(), strict=True)) == {
        "odd": [4, 1],
        "even": [-4, -1],
    }


@pytest.mark.parametrize("save", [save_v5, save_v73])
@pytest.mark.parametrize("betas", [BETAS, BETAS.T[:, BRAIN.T], BETAS.reshape(-1, 6, order="F")])
def test_matlab_voxels_are_in_matlabs_order(tmp_path, save, betas):
    save(tmp_path / "s1.mat", {"betas": betas, "names": [f"v{n}" for n in range(6)]})
    save_mask(tmp_path / "mask.nii")
    responses = read(tmp_path, matlab="s1.mat", mask="mask.nii")
    np.testing.assert_array_equal(responses.values, BETAS[BRAIN].T)
    np.testing.assert_array_equal(responses.space.ijk, np.argwhere(BRAIN))


def test_matlab_asks_which_of_two_like_matrices_to_read(tmp_path):
    save_v5(tmp_path / "s1.mat", {"betas": BETAS[..., :3], "t": BETAS[..., 3:], "names": NAMES})
    with pytest.raises(InputError, match="several matrices for the same conditions: 'betas', 't'"):
        read(tmp_path, matlab=".")
    with pytest.raises(InputError, match=r"no variable 'name'\. Did you mean 'names'"):
        read(tmp_path, matlab=".", matrices=[{"betas": "t", "names": "name"}])
    (tmp_path / "names.txt").write_text("a\nb\nc")
    responses = read(tmp_path, matlab=".", matrices=[{"betas": "t"}], conditions="names.txt")
    assert (responses.subjects, responses.label("stimulus").tolist()) == (["s1"], ["a", "b", "c"])
    np.testing.assert_array_equal(responses.values, BETAS[..., 3:].T.reshape(3, -1))


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_cell_arrays_hold_subjects_or_runs(tmp_path, save):
    values, runs = BETAS.reshape(-1, 6).T, np.array([1.0, 1, 1, 2, 2, 2])
    cells = {"Y": [values, values[:4, :50]], "condVec": [np.add(ORDER, 1.0), np.arange(4.0)]}
    save(tmp_path / "all.mat", cells | {"partVec": [runs, runs[:4]], "onsets": [2.5 * runs, runs[:4]]})
    responses = read_as_recognised(tmp_path, tmp_path)
    np.testing.assert_array_equal(responses.subject("sub-2").values, values[:4, :50])
    labels = responses.subject("sub-1").samples[["stimulus", "run", "onset"]].to_numpy().tolist()
    assert labels[2:4] == [["3", "1", 2.5], ["2", "2", 5]]
    save(tmp_path / "all.mat", {"Y": [values[:3], values[3:]], "names": NAMES})
    with pytest.raises(InputError, match="2 cells, which could be subjects or runs"):
        read(tmp_path, matlab=".")
    responses = read(tmp_path, matlab=".", matrices=[{"betas": "Y", "names": "names", "cells": "run"}])
    np.testing.assert_array_equal(responses.values, values)
    assert "".join(responses.label("run")) == "111222"


def save_feat(folder, betas=BETAS, convolution=3):
    """Five EVs: a condition with its derivative, a confound, a modulator, a condition and an empty one."""
    evs = [
        ("walk", 3, convolution, 1, "20 4 1"),
        ("motion", 2, 0, 0, "0.1"),
        ("speed", 3, 3, 0, "2 1 -1\n9 1 1"),
    ]
    evs += [("sit down", 3, 2, 0, "2 1 1\n9 1 1"), ("run", 10, 3, 0, "")]
    lines = ["set fmri(level) 1", "set fmri(evs_orig) 5", "set fmri(evs_real) 6"]
    for name in ("stats", "custom_timing_files"):
        (folder / name).mkdir(parents=True)
    for n, (title, *values, events) in enumerate(evs, start=1):
        lines += [f"# EV {n} title", f'set fmri(evtitle{n}) "{title}"']
        lines += [
            f"set fmri({k}{n}) {v}" for k, v in zip(("shape", "convolve", "deriv_yn"), values, strict=True)
        ]
        (folder / f"custom_timing_files/ev{n}.txt").write_text(events)
    (folder / "design.fsf").write_text("\n".join(lines))
    for n in range(6):
        nib.save(nib.Nifti1Image(betas[..., n], AFFINE), folder / f"stats/pe{n + 1}.nii.gz")


def test_feat_gives_each_conditions_own_beta(tmp_path):
    for run in (1, 2):
        save_feat(tmp_path / f"fsl/sub-01/run{run}.feat", run * BETAS)
    responses = read_as_recognised(tmp_path / "fsl", tmp_path)
    np.testing.assert_array_equal(responses.values[2:], 2 * BETAS.reshape(-1, 6).T[[4, 0]])
    labels = responses.samples[["subject", "run", "stimulus", "onset"]].fillna(-1).to_numpy().tolist()
    assert labels[2:] == [["sub-01", "run2", "sit down", -1], ["sub-01", "run2", "walk", 20]]
    save_feat(tmp_path / "fir.feat", convolution=6)
    with pytest.raises(InputError, match="basis functions"):
        read(tmp_path, feat="fir.feat")


def test_feats_registration_is_applied_in_flirts_coordinates(tmp_path):
    """FLIRT counts x from the right in both images, so its identity mirrors one that is stored the other way."""
    save_feat(tmp_path / "a.feat")
    (reg := tmp_path / "a.feat/reg").mkdir()
    standard = nib.Nifti1Image(np.ones((3, 4, 5), np.float32), np.diag([-2.0, 2, 2, 1]))
    standard.set_sform(standard.affine, "mni")
    nib.save(standard, reg / "standard.nii.gz")
    np.savetxt(reg / "example_func2standard.mat", nib.affines.from_matvec(np.eye(3), [0, 2, 0]))
    responses = read(tmp_path, feat="a.feat")
    assert responses.space.name == "MNI"
    moved = responses.space.to_image(responses.values[1]).get_fdata()
    np.testing.assert_allclose(moved[:, 1:], BETAS[::-1, :-1, :, 0], atol=1e-6)


def save_afni(stem, names, scales):
    def entry(kind, name, values):
        text = f"'{values}~" if kind == "string" else " ".join(map(str, values))
        return (
            f"\ntype = {kind}-attribute\nname = {name}\ncount = {len(values) + (kind == 'string')}\n{text}\n"
        )

    lps = (AFFINE * [[-1], [-1], [1], [1]])[:3].ravel()
    header = entry("integer", "DATASET_RANK", [3, 6]) + entry("integer", "DATASET_DIMENSIONS", [3, 4, 5])
    header += entry("integer", "BRICK_TYPES", [1] * 6) + entry("float", "BRICK_FLOAT_FACS", scales)
    header += entry("float", "DELTA", [-2, -2, 2]) + entry("float", "IJK_TO_DICOM_REAL", lps)
    header += entry("string", "BYTEORDER_STRING", "LSB_FIRST") + entry(
        "string", "BRICK_LABS", "~".join(names)
    )
    stem.with_suffix(".HEAD").write_text(header + entry("string", "TEMPLATE_SPACE", "MNI_2009c_asym"))
    stem.with_suffix(".BRIK.gz").write_bytes(
        gzip.compress(np.rint(BETAS / scales).astype("<i2").tobytes("F"))
    )


def test_afni_gives_its_scaled_betas_and_none_of_its_statistics(tmp_path):
    names = ["Full_Fstat", "walk#0_Coef", "walk#0_Tstat", "walk_Fstat", "sit#0_Coef", "sit#0_Tstat"]
    save_afni(tmp_path / "sub-01_stats+tlrc", names, np.arange(1, 7) * 2e-4)
    responses = read_as_recognised(tmp_path, tmp_path)
    assert (responses.label("stimulus").tolist(), responses.space.name) == (["walk", "sit"], "MNI")
    np.testing.assert_allclose(responses.values, BETAS.reshape(-1, 6).T[[1, 4]], atol=1e-3)
    np.testing.assert_array_equal(responses.space.affine, AFFINE)


def test_mgz_is_read_and_needs_its_orientation_flag(tmp_path):
    nib.save(nib.MGHImage(BETAS, AFFINE), path := tmp_path / "a.mgz")
    values, space = read_image(path, nib.Nifti1Image(BRAIN.astype(np.uint8), AFFINE))
    np.testing.assert_array_equal(values, BETAS[BRAIN].T)
    raw = gzip.decompress(path.read_bytes())
    path.write_bytes(gzip.compress(raw[:28] + bytes(2) + raw[30:]))
    assert (space.orientation, read_image(path)[1].orientation) == ("known", "missing")


def test_brainvoyager_predictors_take_the_order_and_runs_of_their_design():
    design = np.zeros((12, 3))
    design[8:10, 0] = design[3:5, 1] = design[0:2, 2] = 1
    found = _in_time_order([Predictor(name, n) for n, name in enumerate("abc")], design, [6, 6])
    assert found == [("c", 2, "1"), ("b", 1, "1"), ("a", 0, "2")]


def test_glmsingle_is_recognised_with_draft_names(tmp_path):
    for subject in ("sub-01", "sub-02"):
        save_glmsingle(tmp_path / "data" / subject)
        save_mask(tmp_path / "data" / subject / f"{subject}_mask.nii.gz")
    responses = read_as_recognised(tmp_path / "data", tmp_path / "study")
    assert responses.subject("sub-02").label("stimulus").tolist() == [f"condition-{n + 1}" for n in ORDER]
    np.testing.assert_array_equal(responses.space.ijk, np.argwhere(BRAIN))


@pytest.mark.parametrize(
    "pattern", ["{}_run-1_{}_beta.nii.gz", "{}/betas/beta_{}.nii", "{}_{}.nii", "sub-{}_{}.nii"]
)
def test_loose_images_get_a_table_from_their_names(tmp_path, pattern):
    labels = [[subject, stimulus] for subject in ("ann", "bob") for stimulus in ("=sit", "walk")]
    for n, names in enumerate(labels):
        (path := tmp_path / "data" / pattern.format(*names)).parent.mkdir(parents=True, exist_ok=True)
        nib.save(nib.Nifti1Image(BETAS[..., n], AFFINE), path)
    save_mask(tmp_path / "data/brain_mask.nii")
    responses = read_as_recognised(tmp_path / "data", tmp_path / "study")
    assert [[s.removeprefix("sub-"), v] for s, v in responses.samples.to_numpy()[:, :2]] == labels
    np.testing.assert_array_equal(responses.values, BETAS[BRAIN].T[:4])


def test_stacks_are_named_by_the_label_file_beside_them(tmp_path):
    for subject in ("sub-1", "sub-10"):
        np.save(tmp_path / f"{subject}_beta.npy", BETAS[BRAIN].T[:3])
    (tmp_path / "sub-1_label.txt").write_text("\n".join(NAMES))
    assert "do not name their volumes" in recognise(tmp_path).notes[1]
    responses = read_as_recognised(tmp_path, tmp_path)
    assert responses.label("stimulus").tolist() == [*NAMES, "stimulus-1", "stimulus-2", "stimulus-3"]
    assert recognise(tmp_path).settings == {"table": "responses.tsv"}


def test_bids_is_recognised(real_data, tmp_path):
    (func := tmp_path / "sub-1/func").mkdir(parents=True)
    for name in ("bold.nii.gz", "events.tsv"):
        shutil.copy(real_data / f"haxby/run-01_{name}", func / f"sub-1_task-a_{name}")
    assert recognise(tmp_path).settings == {"bids": "."}


def test_an_unknown_folder_is_told_what_was_looked_for(tmp_path):
    (tmp_path / "transform.mat").write_text("1 0 0 0\n")
    nib.save(nib.Nifti1Image(BETAS, AFFINE), tmp_path / "run-01_bold.nii.gz")
    with pytest.raises(InputError, match=r"It looked for a table .* SPM.mat"):
        recognise(tmp_path)


def test_left_and_right_in_a_stimulus_are_not_taken_for_a_hemisphere(tmp_path):
    values = BETAS.reshape(6, -1)[:2, :8]
    for stimulus, row in zip(("reach-left", "reach-right"), values, strict=True):
        for side, half in zip("LR", np.split(row, 2), strict=True):
            image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(half)])
            nib.save(image, tmp_path / f"sub-1_{stimulus}_hemi-{side}.func.gii")
    responses = read_as_recognised(tmp_path, tmp_path)
    assert responses.label("stimulus").tolist() == ["reach-left", "reach-right"]
    np.testing.assert_array_equal(responses.values, values)
