"""One slice of one subject of Haxby et al. (2001), as PyMVPA ships it (CC BY-SA 3.0)."""

from pathlib import Path

from actdecode.datasets.examples import HOST, checksums
from actdecode.store.download import Remote, fetch

ORIGIN = "PyMVPA/PyMVPA/996d1ff10a9fe3667035c1daf80fc018dd9e53e4/mvpa2/data/haxby2001/sub001/BOLD"
PACKAGED = Path(__file__).with_name("haxby-2001")
RUNS = range(1, 13)


def fetch_haxby() -> tuple[list[Path], list[Path]]:
    """Return the twelve runs' BOLD images (TR 2.5 s) and their events files. They are downloaded once."""
    return _each_run("bold.nii.gz", "bold_1slice.nii.gz"), _each_run("events.tsv", "bold_events.tsv")


def _each_run(ending: str, public_name: str) -> list[Path]:
    sums, remotes = checksums(PACKAGED), []
    for run in RUNS:
        name = f"run-{run:02}_{ending}"
        url = f"{HOST}/{ORIGIN}/task001_run{run:03}/{public_name}"
        remotes.append(Remote(f"haxby/{name}", url, sums[name]))
    return fetch(remotes)
