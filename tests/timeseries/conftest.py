import numpy as np
import pandas as pd
import pytest

from actdecode.fmri.timeseries import TimeSeries
from actdecode.store.runner import Runner


class Film:
    """Four people watch two runs. Their voxels mix the same five time courses, each in their own way."""

    SUBJECTS, VOLUMES = ("s1", "s2", "s3", "s4"), 120

    def __init__(self, folder, signal=1.0, voxels=(20, 20, 20, 20), lasting=0.0):
        """`lasting` is how much of each volume's noise stays for the next."""
        self.folder, rng = folder, np.random.default_rng(0)
        folder.mkdir(exist_ok=True)
        courses, rows = rng.normal(size=(2, self.VOLUMES, 5)), []
        for subject, count in zip(self.SUBJECTS, voxels, strict=True):
            mixing = signal * rng.normal(size=(5, count))
            for run in 1, 2:
                noise = rng.normal(size=(self.VOLUMES, count))
                for volume in range(1, self.VOLUMES):
                    noise[volume] += lasting * noise[volume - 1]
                np.save(folder / f"{subject}_{run}.npy", courses[run - 1] @ mixing + noise)
                rows.append((subject, run, f"{subject}_{run}.npy"))
        self.runs = pd.DataFrame(rows, columns=["subject", "run", "file"])
        self.runs.to_csv(folder / "runs.csv", index=False)

    def read(self, **settings):
        usual = {
            "timeseries": self.folder / "runs.csv",
            "tr": 2,
            "lag": 0,
            "window": 12,
            "keep_volumes": True,
        }
        return TimeSeries(**usual | settings).read(Runner(workers=1))


@pytest.fixture
def film(tmp_path):
    return lambda **options: Film(tmp_path / "film", **options)
