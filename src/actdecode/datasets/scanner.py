"""A simulated scanner: a small raw BIDS folder with fMRIPrep's output inside, and the truth behind it."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage, special
from scipy.signal import lfilter

from actdecode.data import Array, InputError, Responses, Space
from actdecode.store.digest import seeded

TR = 2.0
EVENT = 5.0
REST = 15.0
START_TIME = 0.96
NOISE = 10.0
"""The SD of the noise, on a baseline of about 1,000."""
AR = (0.3, 0.1)
TEMPLATE = "MNI152NLin2009cAsym"
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


@dataclass(frozen=True, eq=False)
class Truth:
    """What was planted.

    Attributes
    ----------
    betas
        Each subject's response to each stimulus, in the units of the images, for every voxel of the brain.
    planted
        The voxels that respond. ``betas.space.locate(planted)`` gives their columns.
    """

    betas: Responses
    planted: Space


def simulate_fmriprep(
    folder: Path,
    stimuli: pd.DataFrame,
    subjects: int = 3,
    signal: float = 1.0,
    seed: int = 0,
    *,
    runs: int = 8,
    shape: tuple[int, int, int] = (12, 12, 10),
    lag: float = 0.0,
) -> Truth:
    """Write a study with the paper's design: runs that take the sets in turn, and show each video for 5 s.

    Parameters
    ----------
    folder
        New or empty. It gets the events and stimuli, and ``derivatives/fmriprep`` gets the rest.
    stimuli
        The columns ``stimulus`` and ``action``, and optionally ``set`` and ``file``. A file is copied to
        ``stimuli/<stimulus>``.
    signal
        The SD of the patterns over that of the noise. With 0, nothing responds.
    shape
        The grid of 3 mm voxels. The brain is the ellipsoid within it, and its back third responds.
    lag
        The seconds by which the responses come later than the events say.
    """
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Simulate into a new folder.")
    derived = folder / "derivatives" / "fmriprep"
    _describe(folder, derived, stimuli)
    axes = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    radius = np.linalg.norm(axes, axis=0)
    brain = radius < 1
    affine = nib.affines.from_matvec(3 * np.eye(3), np.array([0, -60, 10]) - 1.5 * (np.array(shape) - 1))
    space = Space.from_mask(brain, affine, TEMPLATE)
    planted = axes[1][brain] < -0.25

    def patterns(count: int, *identity: object) -> Array:
        fields = ndimage.gaussian_filter(
            seeded(seed, *identity).normal(size=(count, *shape)), (0, *[0.7] * 3)
        )
        return fields[:, brain] / fields[:, brain].std()

    codes, actions = pd.factorize(stimuli["action"])
    shared = 0.8 * patterns(len(actions), "action")[codes] + 0.45 * patterns(len(stimuli), "video")
    sets = stimuli["set"] if "set" in stimuli else pd.Series("", stimuli.index)
    members = [np.flatnonzero(sets == name) for name in sets.unique()]
    parts = []
    for subject in (f"sub-{number:02d}" for number in range(1, subjects + 1)):
        # Besides its pattern, every video raises all responsive voxels, as in visual cortex.
        betas = signal * NOISE * planted * (1.5 + shared + 0.4 * patterns(len(stimuli), subject))
        parts.append(
            Responses.of(
                betas, space, subject=subject, stimulus=stimuli["stimulus"], action=actions[codes], set=sets
            )
        )
        grey = np.where(brain & (radius > 0.4), 0.9, 0).astype(np.float32)
        _save(
            derived / subject / "anat" / f"{subject}_space-{TEMPLATE}_label-GM_probseg.nii.gz", grey, affine
        )
        for run in range(runs):
            rng = seeded(seed, subject, run)
            shown = rng.permutation(members[run % len(members)])
            onsets = _onsets(len(shown), rng)
            times = START_TIME + TR * np.arange(np.ceil((onsets[-1] + EVENT + REST) / TR))
            confounds = _confounds(len(times), rng)
            bold = np.zeros((*shape, len(times)), np.float32)
            response = boxcar_response(times[:, None] - onsets - lag) @ betas[shown]
            bold[brain] = (response + _background(confounds, len(space), rng)).T

            stem = Path(subject, "func", f"{subject}_task-actions_run-{run + 1:02d}")
            events = {"onset": onsets, "duration": EVENT, "trial_type": actions[codes[shown]]}
            events["stim_file"] = stimuli["stimulus"].to_numpy()[shown]
            _write(folder / f"{stem}_events.tsv", pd.DataFrame(events))
            _write(derived / f"{stem}_desc-confounds_timeseries.tsv", confounds)
            _write(
                derived / f"{stem}_space-{TEMPLATE}_desc-preproc_bold.json",
                {"RepetitionTime": TR, "SliceTimingCorrected": True, "StartTime": START_TIME},
            )
            _save(derived / f"{stem}_space-{TEMPLATE}_desc-preproc_bold.nii.gz", bold, affine)
            _save(derived / f"{stem}_space-{TEMPLATE}_desc-brain_mask.nii.gz", brain.astype(np.uint8), affine)
    return Truth(Responses.concat(parts), space[planted])


def boxcar_response(seconds: Array) -> Array:
    """Return the two-gamma response at some seconds after the start of a 5 s event.

    This is the closed form, so the simulation shares no code with the GLM that it tests.
    """
    edges = np.maximum([seconds, seconds - EVENT], 0)
    rise, fall = (special.gammainc(6, edges) - special.gammainc(16, edges) / 6) * 6 / 5
    return rise - fall


def _onsets(count: int, rng: np.random.Generator) -> Array:
    """Videos follow each other with no gap, but for up to four rests."""
    rests = rng.choice(np.arange(1, count), min(4, count // 3), replace=False)
    return 4 + EVENT * np.arange(count) + REST * np.isin(np.arange(count), rests).cumsum()


def _confounds(volumes: int, rng: np.random.Generator) -> pd.DataFrame:
    steps = rng.normal(size=(volumes, 6)) * np.repeat([0.02, 0.0004], 3)
    motion = pd.DataFrame(lfilter([1], [1, -0.7], steps, axis=0), columns=MOTION)
    changes = motion.diff()
    displacement = changes.abs() @ np.repeat([1, 50], 3)
    return motion.join(changes.add_suffix("_derivative1")).assign(framewise_displacement=displacement)


def _background(confounds: pd.DataFrame, voxels: int, rng: np.random.Generator) -> Array:
    """Return (volumes, voxels) of baseline, drift, the effects of motion and AR(2) noise."""
    noise = lfilter([1], [1, *np.negative(AR)], rng.normal(size=(len(confounds), voxels)), axis=0)
    phase = np.linspace(0, 1, len(confounds))
    sources = np.column_stack(
        [phase, np.cos(np.pi * phase), 0.2 * confounds[MOTION] / confounds[MOTION].std()]
    )
    artefacts = sources @ rng.normal(size=(sources.shape[1], voxels))
    return rng.uniform(900, 1100, voxels) + NOISE * (noise / noise.std() + artefacts)


def _describe(folder: Path, derived: Path, stimuli: pd.DataFrame) -> None:
    about = {"Name": "Simulated by actdecode", "BIDSVersion": "1.9.0"}
    _write(folder / "dataset_description.json", about)
    _write(folder / "task-actions_bold.json", {"TaskName": "actions", "RepetitionTime": TR})
    generated = {"DatasetType": "derivative", "GeneratedBy": [{"Name": "actdecode"}]}
    _write(derived / "dataset_description.json", about | generated)
    for name, file in zip(stimuli["stimulus"], stimuli.get("file", []), strict=False):
        (target := folder / "stimuli" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


def _write(path: Path, content: pd.DataFrame | dict) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        path.write_text(json.dumps(content, indent=2), encoding="utf-8")
    else:
        content.to_csv(path, sep="\t", index=False, na_rep="n/a")


def _save(path: Path, values: Array, affine: Array) -> None:
    image = nib.Nifti1Image(values, affine)
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = TR
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image, path)
