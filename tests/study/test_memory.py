"""Commands under a real cap on memory."""

import gzip
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")


def capped(megabytes, *arguments):
    command = ["sh", "-c", f'ulimit -v {megabytes << 10}; exec "$@"', "sh", sys.executable, "-m", "actdecode"]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_a_cap_too_small_for_the_libraries_is_refused_at_once(folder):
    assert "only 250 MB" in capped(250, "run", "study.toml")


@pytest.mark.parametrize(
    "shape", [(30_000, 30_000, 30_000, 16), (500, 500, 500, 16)], ids=["past the limit", "within it"]
)
def test_a_header_that_claims_a_huge_image_is_named(folder, shape):
    header = nib.load("sim-01.nii.gz").header
    header.set_data_shape(shape)
    header["vox_offset"] = 352
    noise = np.random.default_rng(0).bytes(8 << 20)  # enough that so much could have been packed into it
    (folder / "sim-01.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4) + noise, 1))
    assert "sim-01.nii.gz" in capped(2000, "run", "study.toml")
