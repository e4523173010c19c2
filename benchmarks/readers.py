"""Reading betas in each format, beside the library that a researcher would otherwise call."""

import gzip
import tempfile
from collections.abc import Iterator
from pathlib import Path

import bvbabel
import nibabel as nib
import numpy as np
import pandas as pd
from harness import Row, measure, real_data
from nilearn.masking import apply_mask
from pydantic import TypeAdapter
from scipy.io import loadmat, savemat

from actdecode import Runner, Space
from actdecode.data.drawing import HEMISPHERES
from actdecode.fmri import Source, write_image

SUBJECTS = [f"sub-{number}" for number in range(1, 5)]


def listed(folder: Path, betas, space: Space) -> tuple[dict, list[list[Path]]]:
    """Write an image for each subject in a space's format, and the table that lists them."""
    files = [write_image(folder / subject, betas, space, background=0) for subject in SUBJECTS]
    rows = [
        (subject, f"v{row}", file.name, row)
        for subject, own in zip(SUBJECTS, files, strict=True)
        for file in own
        for row in range(len(betas))
    ]
    pd.DataFrame(rows, columns=["subject", "stimulus", "file", "index"]).to_csv(folder / "t.csv", index=False)
    return {"table": "t.csv"}, files


def surfaces(kind: str, vertices: int) -> Space:
    meshes = dict.fromkeys(HEMISPHERES.values(), vertices // 2)
    return Space(
        kind, np.tile(np.arange(vertices // 2), 2), np.repeat(list(meshes), vertices // 2), meshes=meshes
    )


def volumes(betas, space: Space):
    full = np.zeros((np.prod(space.shape), len(betas)), np.float32)
    full[space.index] = betas.T
    return full.reshape(*space.shape, -1)


def nifti(folder, betas, space):
    settings, files = listed(folder, betas, space)
    mask = folder / "mask.nii.gz"
    return settings | {"mask": mask}, "nilearn", lambda: [apply_mask(own[0], mask) for own in files]


def cifti(folder, betas, space):
    settings, files = listed(folder, betas, surfaces("cifti", len(space)))
    return settings, "nibabel", lambda: [nib.load(own[0]).get_fdata(dtype=np.float32) for own in files]


def gifti(folder, betas, space):
    settings, files = listed(folder, betas, surfaces("gifti", len(space)))
    return settings, "nibabel", lambda: [np.hstack([nib.load(f).agg_data() for f in own]) for own in files]


def npy(folder, betas, space):
    settings, files = listed(folder, betas, Space.bare(len(space)))
    return settings, "NumPy", lambda: [np.load(own[0]) for own in files]


def matlab(folder, betas, space):
    names = np.array([f"v{row}" for row in range(len(betas))], object)
    for subject in SUBJECTS:
        savemat(folder / f"{subject}.mat", {"betas": betas.T, "names": names}, do_compression=True)
    return {"matlab": "."}, "SciPy", lambda: [loadmat(folder / f"{name}.mat")["betas"].T for name in SUBJECTS]


def glmsingle(folder, betas, space):
    models = [folder / subject / "TYPED_FITHRF_GLMDENOISE_RR.npy" for subject in SUBJECTS]
    for model in models:
        model.parent.mkdir()
        np.save(model, {"betasmd": volumes(betas, space)})
        np.save(
            model.with_name("DESIGNINFO"), {"stimorder": list(range(len(betas))), "numtrialrun": [len(betas)]}
        )
    (folder / "names.txt").write_text("\n".join(f"v{row}" for row in range(len(betas))))

    def peer():
        return [np.load(m, allow_pickle=True).item()["betasmd"][tuple(space.ijk.T)].T for m in models]

    return {"glmsingle": ".", "conditions": "names.txt", "mask": "mask.nii.gz"}, "NumPy's unpickling", peer


def spm(folder, betas, space):
    names = np.array([f"v{row}" for row in range(len(betas))], object)
    model = {
        "xX": {"name": "Sn(1) " + names + "*bf(1)", "X": np.eye(len(names))},
        "Sess": {"U": {"name": names}},
    }
    for subject in SUBJECTS:
        (folder / subject).mkdir()
        savemat(folder / subject / "SPM.mat", {"SPM": model})
        for number, beta in enumerate(np.moveaxis(volumes(betas, space), -1, 0), start=1):
            nib.save(nib.Nifti1Image(beta, space.affine), folder / subject / f"beta_{number:04}.nii")

    def peer():
        return [apply_mask(sorted((folder / s).glob("beta*")), folder / "mask.nii.gz") for s in SUBJECTS]

    return {"spm": ".", "mask": "mask.nii.gz"}, "nilearn", peer


FORMATS = {
    "Compressed NIfTI": nifti,
    "SPM": spm,
    "GLMsingle": glmsingle,
    "MATLAB": matlab,
    "CIFTI": cifti,
    "GIFTI": gifti,
    ".npy": npy,
}


def compare(work: str, folder: Path, settings: dict, peer: str, theirs) -> Row:
    source, found = TypeAdapter(Source).validate_python(settings, context={"folder": folder}), {}
    cost = measure(lambda: found.update(ours=source.read(Runner()).values), 2)
    peers = measure(lambda: found.update(theirs=np.vstack(theirs())), 2)
    return Row(
        work, cost, peer, peers, "The same values." if np.array_equal(*found.values()) else "They DIFFER."
    )


def brainvoyager(folder: Path) -> Row:
    (packed,) = real_data().glob("brainvoyager/*.glm.gz")
    (plain := folder / "a.glm").write_bytes(gzip.decompress(packed.read_bytes()))
    source = TypeAdapter(Source).validate_python({"brainvoyager": plain})
    ours, theirs = measure(lambda: source.read(Runner()), 2), measure(lambda: bvbabel.glm.read_glm(plain), 2)
    return Row("Reading one real BrainVoyager GLM", ours, "bvbabel", theirs)


def rows(quick: bool) -> Iterator[Row]:
    for samples, side, voxels in [(20, 16, 2000), (240, 64, 90_000)][: 1 if quick else 2]:
        radius = np.linalg.norm(np.indices((side,) * 3) - side / 2, axis=0)
        space = Space.from_mask(radius.ravel().argsort().argsort().reshape(radius.shape) < voxels, np.eye(4))
        betas = np.random.default_rng(0).standard_normal((samples, voxels), np.float32)
        for name, write in FORMATS.items():
            with tempfile.TemporaryDirectory() as temporary:
                write_image((folder := Path(temporary)) / "mask", np.ones(voxels), space, background=0)
                work = f"Reading {name}: {len(SUBJECTS)} x {samples} x {voxels:,}"
                yield compare(work, folder, *write(folder, betas, space))
    with tempfile.TemporaryDirectory() as temporary:
        yield brainvoyager(Path(temporary))
