import json
import runpy
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from actdecode.datasets.scanner import boxcar_response
from actdecode.fmri.bids import Bids
from actdecode.store.runner import Runner


class Folder:
    """A tiny data set, written file by file. Its first three voxels respond to run, sit and wave."""

    VOLUMES, SHAPE, AFFINE = 40, (3, 2, 2), np.diag([3.0, 3, 3, 1])
    ONSETS = (("run", 4), ("sit", 24), ("wave", 44))
    EVENTS = "onset\tduration\ttrial_type\n4\t5\trun\n24\t5\tsit\n44\t5\twave\n"

    def __init__(self, root):
        self.root, self.rng = root, np.random.default_rng(0)
        self.write("bold.json", {"RepetitionTime": 2})

    def path(self, name, under=""):
        parts = [part for part in name.split("_") if part.startswith(("sub-", "ses-"))]
        path = self.root.joinpath(under, *parts, "func" if parts else "", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name, content, under=""):
        path = self.path(name, under)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return path

    def series(self, shown=("run", "sit", "wave"), start=0):
        series = 1000 + self.rng.normal(size=(12, self.VOLUMES))
        for voxel, (name, onset) in enumerate(self.ONSETS):
            series[voxel] += (
                50 * (name in shown) * boxcar_response(start + 2 * np.arange(self.VOLUMES) - onset)
            )
        return series.astype(np.float32)

    def image(self, name, values=None, under="", affine=AFFINE):
        values = self.series() if values is None else values
        values = values.reshape(*self.SHAPE, *values.shape[1:]) if values.ndim < 3 else values
        nib.save(nib.Nifti1Image(values.astype(np.float32), affine), path := self.path(name, under))
        return path

    def run(self, stem="sub-1_task-a_run-1", events=EVENTS, values=None, **options):
        self.write(f"{stem}_events.tsv", events)
        return self.image(f"{stem}_bold.nii.gz", values, **options)

    def confounds(self, stem, under="", suffix="timeseries", **columns):
        motion = {
            f"{kind}_{axis}": self.rng.normal(size=self.VOLUMES)
            for kind in ("trans", "rot")
            for axis in "xyz"
        }
        columns = motion | columns
        lines = ["\t".join(map(str, row)) for row in [columns, *zip(*columns.values(), strict=True)]]
        return self.write(f"{stem}_desc-confounds_{suffix}.tsv", "\n".join(lines), under)

    def preprocessed(
        self, stem="sub-1_task-a_run-1", form="space-MNI152NLin6Asym_res-2", values=None, **columns
    ):
        self.write(f"{stem}_events.tsv", self.EVENTS)
        self.confounds(stem, "derivatives/fmriprep", **columns)
        return self.image(f"{stem}_{form}_desc-preproc_bold.nii.gz", values, "derivatives/fmriprep")

    def source(self, **settings):
        return Bids(**{"bids": self.root, "smoothing": 0, "scaling": "none"} | settings)

    def plan(self, **settings):
        return self.source(**settings).plan()

    def read(self, **settings):
        return self.source(**settings).read(Runner(workers=1))

    @staticmethod
    def is_right(responses):
        """Say whether every sample has the response that was planted for its action."""
        planted = [
            [50 * (action == name) for name, _ in Folder.ONSETS] for action in responses.label("action")
        ]
        return np.allclose(responses.values[:, :3], planted, atol=5)

    @staticmethod
    def says(responses, *words):
        return any(all(word in note for word in words) for note in responses.notes)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "study")


@pytest.fixture(scope="session")
def haxby(real_data, tmp_path_factory):
    lay_out = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "haxby.py")["lay_out_haxby"]
    return lay_out(real_data / "haxby", tmp_path_factory.mktemp("haxby"))
