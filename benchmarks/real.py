"""The real example, as the benchmarks use it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from actdecode import load_study
from actdecode.datasets.tarhan_konkle import write_example
from actdecode.study.plan import Plan


@contextmanager
def example() -> Iterator[tuple[Path, Plan]]:
    """Yield a folder that holds the example, and its plan."""
    with tempfile.TemporaryDirectory() as name:
        write_example(Path(name))
        yield Path(name), Plan.of(load_study(name))
