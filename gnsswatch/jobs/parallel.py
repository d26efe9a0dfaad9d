"""The one way to run jobs side by side, wherever the workers are."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Generic, TypeVar

from gnsswatch.core.cores import usable_cores
from gnsswatch.core.errors import InputError
from gnsswatch.jobs.crew import Crew
from gnsswatch.jobs.local import processes, threads

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

_POLL_S = 0.2


class Pool(Generic[_Job, _Result]):
    """For a caller that chooses each job by the results so far. Others use `run_jobs`."""

    def __init__(self, crew: Crew, function: Callable[[_Job], _Result]) -> None:
        self._crew, self._function = crew, function
        self._running: dict[Future[_Result], _Job] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def run_aside(self, task: Callable[[], object]) -> None:
        """On one worker, and wait for it."""
        future = self._crew.submit(task)
        while not self._done([future]):
            pass
        future.result()

    def fill(self, jobs: Iterator[_Job], *, spare: int = 0) -> None:
        """Draw and start jobs until every worker has one, and `spare` more wait."""
        for job in itertools.islice(jobs, max(self._crew.size() + spare - len(self._running), 0)):
            self._running[self._crew.submit(self._function, job)] = job

    def finished(self) -> list[tuple[_Job, _Result]]:
        """Waits only a moment, so there may be none. Raises what a job raised."""
        return [(self._running.pop(future), future.result()) for future in self._done(self._running)]

    def _done(self, futures: Iterable[Future[_Result]]) -> set[Future[_Result]]:
        done = wait(futures, _POLL_S, FIRST_COMPLETED).done
        if not done:
            self._crew.check()
        return done


@contextlib.contextmanager
def open_pool(
    function: Callable[[_Job], _Result],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    files: Iterable[Path] = (),
    releases_gil: bool = False,
) -> Iterator[Pool[_Job, _Result]]:
    """A worker for each local core, or those of the Dask `scheduler`. `workers` is the most to use.

    A cluster repeats the job of a worker that dies, and its workers have to see `files`. Local workers are
    processes, or threads if the function `releases_gil`. Raises `InputError` or `ToolError`.
    """
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be 1 or more, not {workers}.")
    if scheduler is None:
        opening = (threads if releases_gil else processes)(workers or usable_cores())
    else:
        from gnsswatch.jobs.cluster import cluster

        opening = cluster(scheduler, workers, files)
    with opening as crew:
        yield Pool(crew, function)


def run_jobs(
    function: Callable[[_Job], _Result],
    jobs: Iterable[_Job],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    files: Iterable[Path] = (),
    warm_up: Callable[[], object] | None = None,
) -> Generator[tuple[_Job, _Result], None, None]:
    """Yield each job with its result as it finishes. Jobs are drawn only as workers are about to need them.

    `warm_up`, or else the first job, runs alone, so that one worker compiles the kernels and the others
    find them cached. An error, Ctrl-C, closing the generator or the death of this process ends local workers.
    """
    waiting = iter(jobs)
    with open_pool(function, workers=workers, scheduler=scheduler, files=files) as pool:
        if warm_up:
            pool.run_aside(warm_up)
        pool.fill(waiting if warm_up else itertools.islice(waiting, 1))
        while pool.is_busy:
            if results := pool.finished():
                # One job more than workers, so that none waits while the caller is busy with a result.
                pool.fill(waiting, spare=1)
                yield from results
