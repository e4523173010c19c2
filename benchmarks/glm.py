"""The GLM beside nilearn's, on simulated runs of the paper's size: 208 volumes, 43,949 voxels, 60 betas."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from harness import Row, measure
from nilearn.glm.first_level import FirstLevelModel, make_first_level_design_matrix, run_glm
from nilearn.maskers import NiftiMasker
from scipy.signal import lfilter

from actdecode.fmri import glm
from actdecode.fmri.bids import Bids
from actdecode.store.runner import Runner

VOLUMES, BETAS, TR, GRID = 208, 60, 2.0, (58, 40, 46)
TIMES = TR * np.arange(VOLUMES)
NAMES = [f"video{number:02d}" for number in range(BETAS)]


def rows(quick: bool) -> Iterator[Row]:
    voxels = 4_000 if quick else 43_949
    runs = [_simulate(voxels, seed) for seed in range(2)]
    size = f"2 simulated runs, {voxels:,} voxels"
    yield _compare(f"AR(2) GLM in memory, {size}", "nilearn run_glm", _ours, _theirs, runs)
    with tempfile.TemporaryDirectory() as name:
        _lay_out(Path(name), runs)
        work = f"BIDS files to betas with 4 mm smoothing, {size}"
        yield _compare(work, "nilearn FirstLevelModel", _our_files, _their_files, Path(name))


def _compare(work, peer, ours, theirs, given) -> Row:
    betas = {}
    our_cost = measure(lambda: betas.update(ours=ours(given)), repeats=3)
    their_cost = measure(lambda: betas.update(theirs=theirs(given)))
    agreement = np.corrcoef(np.ravel(betas["ours"]), np.ravel(betas["theirs"]))[0, 1]
    return Row(work, our_cost, peer, their_cost, f"betas correlate {agreement:.4f}")


def _simulate(voxels, seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(BETAS)
    onsets = 4.0 + 5.5 * np.arange(BETAS) + 15 * (np.arange(BETAS) // 12)
    events = pd.DataFrame({"onset": onsets, "duration": 5.0, "trial_type": np.array(NAMES)[order]})
    noise = lfilter([1], [1, -0.3, -0.1], rng.normal(size=(voxels, VOLUMES)))
    series = 1000 + 10 * (noise + rng.normal(size=(voxels, BETAS)) @ _design(events).task.T)
    return series.astype(np.float32), events


def _design(events):
    columns = pd.Index(NAMES).get_indexer(events["trial_type"])
    return glm.Design.of(
        TIMES, glm.Events(events["onset"].to_numpy(), events["duration"].to_numpy(), columns)
    )


def _ours(runs):
    return [glm.fit(series, _design(events), scaling="none") for series, events in runs]


def _their_design(events):
    return make_first_level_design_matrix(TIMES, events, "spm", high_pass=0.008, add_regs=TIMES[:, None])


def _theirs(runs):
    betas = np.empty((len(runs), BETAS, len(runs[0][0])))
    for run, (series, events) in enumerate(runs):
        labels, results = run_glm(series.T, _their_design(events).to_numpy(), "ar2", random_state=0)
        for label, result in results.items():
            betas[run][:, labels == label] = result.theta[:BETAS]
    return betas


def _lay_out(folder, runs):
    """Write the runs as BIDS, with their voxels in an ellipsoid."""
    radius = np.linalg.norm(np.meshgrid(*(np.linspace(-1, 1, size) for size in GRID), indexing="ij"), axis=0)
    mask = radius.ravel().argsort().argsort().reshape(GRID) < len(runs[0][0])
    affine = np.diag([3.0, 3, 3, 1])
    (func := folder / "sub-1" / "func").mkdir(parents=True)
    (folder / "task-a_bold.json").write_text(f'{{"RepetitionTime": {TR}}}')
    for number, (series, events) in enumerate(runs):
        bold = np.zeros((*GRID, VOLUMES), np.float32)
        bold[mask] = series
        stem = func / f"sub-1_task-a_run-{number}"
        nib.save(nib.Nifti1Image(bold, affine), f"{stem}_bold.nii.gz")
        nib.save(nib.Nifti1Image(mask.astype(np.uint8), affine), f"{stem}_desc-brain_mask.nii.gz")
        events.to_csv(f"{stem}_events.tsv", sep="\t", index=False)


def _our_files(folder):
    return Bids(bids=folder, scaling="percent", max_inflation=1e9).read(Runner()).values


def _their_files(folder):
    betas = []
    for events in sorted(folder.glob("sub-1/func/*_events.tsv")):
        stem = str(events).removesuffix("_events.tsv")
        masker = NiftiMasker(f"{stem}_desc-brain_mask.nii.gz", smoothing_fwhm=4).fit()
        model = FirstLevelModel(mask_img=masker, noise_model="ar2", random_state=0)
        model.fit(f"{stem}_bold.nii.gz", design_matrices=_their_design(pd.read_csv(events, sep="\t")))
        # Taken straight from the fit, since 60 calls of compute_contrast would only slow the peer down.
        values = np.empty((BETAS, len(model.labels_[0])))
        for label, result in model.results_[0].items():
            values[:, model.labels_[0] == label] = result.theta[:BETAS]
        betas.append(values)
    return betas
