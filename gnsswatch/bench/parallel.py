"""Running jobs on all cores."""

import contextlib
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from gnsswatch.core.errors import ToolError

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_jobs(
    function: Callable[[_Job], _Result],
    jobs: Iterable[_Job],
    *,
    workers: int | None = None,
    warm_up: Callable[[], object] | None = None,
) -> Generator[tuple[_Job, _Result], None, None]:
    """Yield each job with its result as it finishes. Jobs are drawn only as workers are about to need them.

    `warm_up`, or else the first job, runs alone, so that one worker compiles the kernels and the others
    find them cached. An error, Ctrl-C, closing the generator or the death of this process ends the workers.
    """
    waiting, workers = iter(jobs), workers or usable_cores()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    context = multiprocessing.get_context("spawn")
    lifeline, held_end = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, initializer=_live_while_open, initargs=(lifeline,))
    try:
        running = {_submit(pool, function, job): job for job in itertools.islice(waiting, not warm_up)}
        if warm_up:
            _submit(pool, warm_up).result()
        while True:
            finished = wait(running, return_when=FIRST_COMPLETED).done
            results = [(running.pop(future), future.result()) for future in finished]
            # One job more than workers, so that none waits while the caller is busy with a result.
            for job in itertools.islice(waiting, workers + 1 - len(running)):
                running[_submit(pool, function, job)] = job
            yield from results
            if not running:
                break
        pool.shutdown()
    except BrokenExecutor:
        raise ToolError("A worker process died, perhaps for want of memory. Try fewer --workers.") from None
    finally:
        held_end.close()
        pool.shutdown()
        lifeline.close()


def _submit(pool: ProcessPoolExecutor, function: Callable[..., _Result], *arguments: Any) -> Future[_Result]:
    """Ctrl-C reaches the whole process group. A worker that starts here inherits a mask that keeps it out."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        return pool.submit(function, *arguments)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _live_while_open(lifeline: Connection) -> None:
    def leave_when_closed() -> None:
        with contextlib.suppress(EOFError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=leave_when_closed, daemon=True).start()
