"""Sharing work between the calling thread and a few others."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from gnsswatch.core.cores import usable_cores
from gnsswatch.core.errors import InputError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MAX_DEFAULT_THREADS = 4


class Workers:
    def __init__(self, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"--threads must be 1 or more, not {threads}.")
        self.count = min(threads or _MAX_DEFAULT_THREADS, usable_cores())
        self._pool = ThreadPoolExecutor(max(self.count - 1, 1))

    def map(self, function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        """Results come in the order of the items."""
        share = max(-(-len(items) // self.count), 1)

        def run_from(first: int) -> list[_Result]:
            return [function(item) for item in items[first : first + share]]

        others = [self._pool.submit(run_from, first) for first in range(share, len(items), share)]
        return run_from(0) + [result for other in others for result in other.result()]


def map_aside(function: Callable[[_Item], _Result], items: Iterator[_Item], ahead: int) -> Iterator[_Result]:
    """Call the function in order on one other thread, while this one takes up to `ahead` further items.

    If taking an item fails or is interrupted, the results of those before it still come first.
    """
    pool, running = ThreadPoolExecutor(1), deque[Future[_Result]]()
    try:
        while True:
            try:
                running.append(pool.submit(function, next(items)))
            except (Exception, KeyboardInterrupt) as error:
                failure = error
                break
            while running and (len(running) > ahead or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
    if not isinstance(failure, StopIteration):
        raise failure
