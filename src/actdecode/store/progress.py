"""Progress of long work, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_EVERY = 15.0

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step. A terminal gets a bar; a log gets a line now and then."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    live = console.is_terminal and total > 0
    with Progress(*columns, TimeRemainingColumn(), console=console, transient=True, disable=not live) as bar:
        task = bar.add_task(title, total=total)
        logged = time.monotonic()

        def advance() -> None:
            nonlocal logged
            bar.advance(task)
            if not live and time.monotonic() - logged > LOG_EVERY:
                console.print(f"{title}: {bar.tasks[0].completed:.0f} of {total}")
                logged = time.monotonic()

        yield advance
