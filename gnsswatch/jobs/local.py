"""Workers on this machine."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

from gnsswatch.core.errors import ToolError
from gnsswatch.jobs.crew import Crew


@contextlib.contextmanager
def threads(count: int) -> Iterator[Crew]:
    """Leaving waits for the jobs that have begun."""
    with ThreadPoolExecutor(count) as pool:
        yield Crew(submit=pool.submit, size=lambda: count)


@contextlib.contextmanager
def processes(count: int) -> Iterator[Crew]:
    """An error, or the death of this process, ends them in mid-job."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    context = multiprocessing.get_context("spawn")
    lifeline, held_end = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(count, context, initializer=_live_while_open, initargs=(lifeline,))

    def submit(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        # These reach the whole process group. A worker that starts here inherits a mask that keeps them out.
        previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            return pool.submit(function, *arguments)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous)

    try:
        yield Crew(submit=submit, size=lambda: count)
        pool.shutdown()
    except BrokenExecutor:
        raise ToolError("A worker process died, perhaps for want of memory. Try fewer --workers.") from None
    finally:
        held_end.close()
        pool.shutdown()
        lifeline.close()


def _live_while_open(lifeline: Connection) -> None:
    def leave_when_closed() -> None:
        with contextlib.suppress(EOFError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=leave_when_closed, daemon=True).start()
