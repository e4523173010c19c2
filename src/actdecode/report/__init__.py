"""The report: one self-contained page, with its figures and tables also as files."""

import time
from pathlib import Path

from actdecode.store.digest import digest
from actdecode.store.publishing import publish
from actdecode.study.results import Results

__all__ = ["write_report"]

VERSION = 5
"""Raise this whenever the report changes, so that it is built again for results that have not."""
PAGE = "report.html"


def write_report(results: Results, folder: str | Path) -> Path:
    """Write ``report.html``, ``figures/`` and the report's own tables into a folder, and return the page.

    If they are already there for these results, nothing is drawn. A figure that fails leaves a sentence in its
    place, and is tried again the next time.

    Parameters
    ----------
    results
        From `run_study` or `Results.load`.
    folder
        Usually the one that the results were saved in, since the page points to its larger tables and maps.
    """

    def write(stage: Path) -> None:
        from actdecode.report.page import write_page

        write_page(results, stage / PAGE)

    page = Path(folder) / PAGE
    has_gaps = page.is_file() and b'<p class="failed">' in page.read_bytes()
    publish(
        Path(folder),
        "report",
        digest(VERSION, results.key, has_gaps and time.time()),
        write,
        inputs=results.record.inputs,
    )
    return page
