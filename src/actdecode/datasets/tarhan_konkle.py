"""The paper's own subjects: Tarhan & Konkle (2020), Nat. Commun. 11:3002, doi:10.1038/s41467-020-16846-w."""

import io
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import Array, Space
from actdecode.datasets.examples import HOST, as_csv, checksums, require_folder, write_files
from actdecode.fmri.betas.matfiles import read_variables
from actdecode.fmri.betas.matlab import default_box
from actdecode.fmri.images import write_image
from actdecode.store.download import Remote, fetch

ORIGINS = {
    "betas": "lytarhan/BrainMoversDistance/76801f172b492c75c9d03d15c8b8c5b5c021c7d7/1-replicability/Data",
    "keyframes": "lytarhan/Understanding-NLP-Features/7b7f23c571f46d679502766b0b196a3cfcca4d95/VideoImages",
}
PACKAGED = Path(__file__).with_name("tarhan-konkle")
SUBJECTS = range(1, 14)


def remotes() -> dict[str, Remote]:
    """Return the public files, by their place in the data set."""
    found = {}
    for name, sha256 in checksums(PACKAGED).items():
        kind, rest = name.split("/", 1)
        found[name] = Remote(f"tarhan-konkle/{name}", f"{HOST}/{ORIGINS[kind]}/{rest}", sha256)
    return found


def write_example(folder: Path) -> None:
    """Fetch the data, and write two studies of it. A file that is already in the folder is never replaced."""
    require_folder(folder)
    wanted = remotes()
    paths = dict(zip(wanted, fetch(list(wanted.values())), strict=True))
    stimuli = pd.read_csv(PACKAGED / "stimuli.csv", keep_default_na=False)
    stimuli["role"] = np.where(stimuli["kinetics"] == "", "calibration", "")
    space, order = _voxels(paths["betas/VoxelCoordinates.mat"])

    files = {name: (PACKAGED / name).read_bytes() for name in ("study.toml", "paper.toml")}
    files |= {name: paths[name].read_bytes() for name in stimuli["file"]}
    files["stimuli.csv"] = as_csv(stimuli[["stimulus", "action", "file", "set", "role", "kinetics"]])
    files["mask.nii.gz"] = _mask(space)
    responses = []
    for number in SUBJECTS:
        subject, buffer = f"sub-{number:02}", io.BytesIO()
        np.save(buffer, _betas(paths[f"betas/SSBetas_Sub{number}.mat"], stimuli).take(order, axis=1))
        files[file := f"betas/{subject}.npy"] = buffer.getvalue()
        responses += [(subject, name, file, row) for row, name in enumerate(stimuli["stimulus"])]
    files["responses.csv"] = as_csv(pd.DataFrame(responses, columns=["subject", "stimulus", "file", "index"]))
    write_files(folder, files)


def _voxels(path: Path) -> tuple[Space, Array]:
    """Return the voxels in C order, and the row of the released matrices that holds each."""
    box = default_box()
    index = np.ravel_multi_index(tuple(read_variables(path)["coords"].T.astype(int) - 1), box.shape)
    order = np.argsort(index)
    return box[index[order]], order


def _betas(path: Path, stimuli: pd.DataFrame) -> Array:
    """Return (stimuli, voxels) betas, joined to the stimuli by the names in the file."""
    variables = read_variables(path)
    columns: dict[str, Array] = {}
    for video_set in ("set1", "set2"):
        names, betas = variables[f"B.{video_set}.condNames"], variables[f"B.{video_set}.betas"]
        columns |= dict(zip(map(_video, names), betas.T, strict=True))
    return np.array([columns[_video(name)] for name in stimuli["stimulus"]], np.float32)


def _video(name: str) -> str:
    """The first subject's names have suffixes, and differ in case and in one category."""
    return re.sub("_usablearea|_cropped", "", name.lower()).split("_", 1)[1]


def _mask(space: Space) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        (file,) = write_image(Path(scratch, "mask"), np.ones(len(space)), space, background=0)
        return file.read_bytes()
