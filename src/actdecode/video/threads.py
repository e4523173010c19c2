"""Working ahead in threads, so that decoding overlaps with whatever uses the frames."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from actdecode.data import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 16


def ahead(work: Callable[[Item], Result], items: Iterable[Item], cpus: int) -> Iterator[Result]:
    """Yield each item's result in order. Only a few results wait at a time, however slowly they are taken."""
    threads = min(cpus + 1, MOST_THREADS)
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def attempt(work: Callable[[Item], Result]) -> Callable[[Item], Result | InputError]:
    """Return `work` made to hand back its complaint about an item, so that the other items go on."""

    def attempted(item: Item) -> Result | InputError:
        try:
            return work(item)
        except InputError as error:
            return InputError(str(error))  # without the traceback, which holds frames

    return attempted
