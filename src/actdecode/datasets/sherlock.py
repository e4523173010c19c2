"""Seventeen people watch a film and recall it: Chen et al. (2017), Nat. Neurosci. 20:115."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import Array
from actdecode.datasets.examples import HOST, as_csv, checksums, require_folder, write_files
from actdecode.fmri.betas.matfiles import read_variables
from actdecode.store.download import Remote, fetch

ORIGIN = (
    "Summer-MIND/mind_2018/77e8ee9102837b921883e033b72e246fc5e3c535/tutorials/sherlock_nifti_kit_v2_withdata"
)
PACKAGED = Path(__file__).with_name("sherlock-2017")
SUBJECTS = [f"s{number}" for number in range(1, 18)]
SCENES = "sherlock_allsubs_events.mat"
SEGMENTS = "Sherlock_Segments_1000_NN_2017.xlsx"
TR = 1.5
RUNS = {"1": (1, 946), "2": (947, 1976)}
"""The first and the last volume of each run, in the files that join them."""


def remotes() -> dict[str, Remote]:
    """Return the public files, by their place in the data set."""
    return {
        name: Remote(f"sherlock/{name}", f"{HOST}/{ORIGIN}/{_public_folder(name)}/{Path(name).name}", sha256)
        for name, sha256 in checksums(PACKAGED).items()
    }


def write_example(folder: Path) -> None:
    """Fetch the data, and write five studies of it. A file that is already in the folder is never replaced."""
    require_folder(folder)
    wanted = remotes()
    paths = dict(zip(wanted, fetch(list(wanted.values())), strict=True))
    files = {study.name: study.read_bytes() for study in sorted(PACKAGED.glob("*.toml"))}
    files |= {name: path.read_bytes() for name, path in paths.items() if name != SCENES}

    scenes = read_variables(paths[SCENES])
    first, second = (scenes[f"ev.s1.fullSL{run}"].astype(int) + start - 1 for run, (start, _) in RUNS.items())
    shown = _events(np.r_[first, second], np.arange(len(first) + len(second)) + 1)
    files["movie/events.csv"] = as_csv(shown.assign(run=np.repeat(list(RUNS), [len(first), len(second)])))
    film, recall, annotated = [], [], []
    for subject in SUBJECTS:
        told = _events(*(scenes[f"ev.{subject}.events.{name}"] for name in ("freerecall", "freerecallnum")))
        files[events := f"recall/{subject}_events.csv"] = as_csv(told)
        movie = f"movie/pmc_nn_sherlock_movie_{subject}.mat"
        film.append((subject, "movie", "", movie, "movie/events.csv"))
        recall.append((subject, "recall", "1", f"recall/pmc_nn_sherlock_recall_{subject}.mat", events))
        annotated += [(subject, "movie", run, movie, SEGMENTS, *volumes) for run, volumes in RUNS.items()]
    columns = ["subject", "task", "run", "file", "events"]
    files["film.csv"] = as_csv(pd.DataFrame(film, columns=columns))
    files["film-and-recall.csv"] = as_csv(pd.DataFrame(film + recall, columns=columns))
    files["annotated.csv"] = as_csv(
        pd.DataFrame(annotated, columns=[*columns, "first_volume", "last_volume"])
    )
    write_files(folder, files)


def _public_folder(name: str) -> str:
    if scan := re.search(r"(sherlock_(?:movie|recall))_(s\d+)", name):
        return f"subjects/{scan[2]}/{scan[1]}"
    return "standard" if name.endswith(".nii") else "subjects"


def _events(volumes: Array, scenes: Array) -> pd.DataFrame:
    """Return events in seconds, from each scene's first and last volume, which count from 1."""
    first, last = volumes.astype(int).T
    names = [f"scene {number:02}" for number in scenes]
    return pd.DataFrame({"onset": TR * (first - 1), "duration": TR * (last - first + 1), "trial_type": names})
