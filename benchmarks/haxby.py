"""The runs of Haxby et al. (2001), laid out as a BIDS data set."""

import json
import shutil
from pathlib import Path

import numpy as np

MOTION = ["rot_x", "rot_y", "rot_z", "trans_x", "trans_y", "trans_z"]


def lay_out_haxby(source: Path, folder: Path, confounds: bool = False) -> Path:
    """Copy the runs in `source` to a raw BIDS `folder`, and return it. `confounds` adds their head motion."""
    func = folder / "sub-1" / "func"
    func.mkdir(parents=True)
    (folder / "dataset_description.json").write_text(
        json.dumps({"Name": "Haxby 2001", "BIDSVersion": "1.9.0"})
    )
    (folder / "task-objects_bold.json").write_text(json.dumps({"TaskName": "objects", "RepetitionTime": 2.5}))
    for path in [*source.glob("run-*_bold.nii.gz"), *source.glob("run-*_events.tsv")]:
        shutil.copyfile(path, func / f"sub-1_task-objects_{path.name}")
    for path in source.glob("run-*_motion.txt") if confounds else ():
        name = path.name.replace("motion.txt", "desc-confounds_timeseries.tsv")
        header = "\t".join(MOTION)
        np.savetxt(
            func / f"sub-1_task-objects_{name}", np.loadtxt(path), "%g", "\t", header=header, comments=""
        )
    return folder
