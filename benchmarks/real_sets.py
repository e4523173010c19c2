"""The real data sets besides the example, as `Responses`."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import real_data
from haxby import lay_out_haxby
from scipy.io import loadmat

from actdecode import Responses, Runner
from actdecode.fmri import read_image, read_mask
from actdecode.fmri.bids import Bids

SHERLOCK_TR = 1.5


def mdtb() -> Responses:
    """12 subjects x 29 task conditions x 2 halves, in the cerebellum."""
    folder, parts = real_data() / "mdtb", []
    info = pd.read_csv(folder / "info-CondHalf.tsv", sep="\t")
    for file in sorted(folder.glob("*.dscalar.nii")):
        labels = {"subject": file.name[:6], "action": info["cond_name"], "run": info["half"]}
        parts.append(Responses.of(*read_image([file], None), **labels))
    return Responses.concat(parts)


def fingers() -> Responses:
    """7 hemispheres x 5 finger movements x 7 or 8 runs, each with its own voxels."""
    file = loadmat(real_data() / "fingers/data_recipe_finger7T.mat")
    cells = zip(file["Y"][0], file["condVec"][0], file["partVec"][0], strict=True)
    return Responses.concat(
        [
            Responses.of(values, subject=f"s{number}", action=finger.ravel(), run=run.ravel())
            for number, (values, finger, run) in enumerate(cells, 1)
        ]
    )


def sherlock() -> Responses:
    """17 subjects x the mean of each of a film's 50 scenes, in posterior medial cortex."""
    folder, parts = real_data() / "sherlock", []
    scenes, space = pd.read_csv(folder / "movie/events.tsv", sep="\t"), read_mask(folder / "pmc_nn.nii")
    starts = (scenes["onset"] / SHERLOCK_TR).round().astype(int)
    ends = ((scenes["onset"] + scenes["duration"]) / SHERLOCK_TR).round().astype(int)
    space = space[np.lexsort(space.ijk.T)]  # MATLAB's order
    for number in range(1, 18):
        series = loadmat(folder / f"movie/pmc_nn_sherlock_movie_s{number}.mat")["rdata"]
        means = [series[:, start:end].mean(axis=1) for start, end in zip(starts, ends, strict=True)]
        labels = {"subject": f"s{number}", "action": scenes["trial_type"], "run": scenes["run"]}
        parts.append(Responses.of(np.array(means), space, **labels))
    return Responses.concat(parts)


def haxby() -> Responses:
    """1 subject x 8 categories x 12 runs, in one slice, from the raw runs through our GLM."""
    with tempfile.TemporaryDirectory() as name:
        folder = lay_out_haxby(real_data() / "haxby", Path(name))
        return Bids(bids=folder, onset_offset=-5).read(Runner())
