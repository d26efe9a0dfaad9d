"""Many recordings, side by side, each into a run folder of its own."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from gnsswatch.capture.options import RecordingOptions
from gnsswatch.capture.site import DateLike, PositionLike, Site
from gnsswatch.core.cores import usable_cores
from gnsswatch.core.errors import InputError, ToolError
from gnsswatch.jobs.parallel import open_pool
from gnsswatch.monitor.run_names import run_names
from gnsswatch.receiver.workers import Workers
from gnsswatch.store.files import require_unused
from gnsswatch.store.run_folder import Run, Summary

_GO_ON = "go-on"
_Outcome: TypeAlias = tuple[Summary | None, InputError | ToolError | None]


@dataclass(frozen=True, kw_only=True)
class Replayed:
    """What became of one recording. With neither a summary nor an error, a stop came before its turn."""

    recording: Path
    folder: Path
    summary: Summary | None = None
    """There is one whenever the folder was made, also for a run that an error cut short."""
    error: InputError | ToolError | None = None


def replay_many(
    recordings: Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    options: RecordingOptions | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    position: PositionLike | None = None,
    nav: str | os.PathLike[str] | None = None,
    date: DateLike | None = None,
    threads: int | None = None,
    report: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    on_replayed: Callable[[Replayed], None] = lambda replayed: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[Replayed]:
    """Write a run folder under `out` for each recording, and return what became of each, in their order.

    A recording's error is in its result. What would spoil them all raises `InputError` or `ToolError`.
    `should_stop` or a first `KeyboardInterrupt` ends the runs in good order, and begins no more.
    """
    out = Path(out)
    results = {
        out.absolute() / name: Replayed(recording=path, folder=out / name)
        for path, name in run_names(_checked(recordings)).items()
    }
    require_unused(out)
    site, model_folder = Site.of(position, nav, date), None if model is None else Path(model).absolute()
    if model is not None:
        from gnsswatch.monitor.pipeline import load_model

        load_model(model)
    cores_each = 1 if scheduler else usable_cores() // min(workers or len(results), len(results))
    threads = min(Workers(threads).count, threads or max(cores_each, 1))
    jobs = [_Job(one.recording.absolute(), folder) for folder, one in results.items()]
    with _workshop(out.absolute()) as workshop:
        replayer = _Replayer(options or RecordingOptions(), site, model_folder, threads, report, workshop)
        files = [*(job.recording for job in jobs), *filter(None, [model_folder]), workshop]

        def record(job: _Job, outcome: _Outcome) -> None:
            results[job.folder] = replace(results[job.folder], summary=outcome[0], error=outcome[1])

        def tell(job: _Job) -> None:
            on_replayed(results[job.folder])

        _Batch(replayer, scheduler, files, record, tell, should_stop).run(jobs, workers)
    return list(results.values())


def _checked(recordings: Iterable[str | os.PathLike[str]]) -> list[Path]:
    if isinstance(recordings, str | os.PathLike):
        raise InputError(f"Give a list of recordings, not the one path {recordings}.")
    paths = [*map(Path, recordings)]
    if not paths:
        raise InputError("There are no recordings to replay.")
    if Path("-") in paths:
        raise InputError("Standard input can only be replayed alone, and by this process.")
    return paths


@contextlib.contextmanager
def _workshop(out: Path) -> Iterator[Path]:
    """Where runs are written until they end. Workers go on while it holds a file that says so.

    Each attempt has a folder of its own there, because a cluster repeats the job of a worker that it has
    lost, and that worker may still be writing.
    """
    workshop = out / f"unfinished-{uuid.uuid4().hex[:8]}"
    workshop.mkdir(parents=True)
    (workshop / _GO_ON).touch()
    try:
        yield workshop
    finally:
        (workshop / _GO_ON).unlink(missing_ok=True)
        for attempt in list(workshop.iterdir()):
            if all((out / run.name).exists() for run in attempt.glob("*")):
                shutil.rmtree(attempt, ignore_errors=True)
        with contextlib.suppress(OSError):  # what was measured of a run that never ended is kept
            workshop.rmdir()


@dataclass(frozen=True)
class _Job:
    recording: Path
    folder: Path


@dataclass(frozen=True)
class _Replayer:
    options: RecordingOptions
    site: Site
    model: Path | None
    threads: int
    report: bool
    workshop: Path

    def __call__(self, job: _Job) -> _Outcome:
        error: InputError | ToolError | None = None
        try:
            if (self.workshop / _GO_ON).exists():
                self._replay(job)
        except InputError as refusal:
            error = refusal
        except Exception as failure:  # not even a fault of ours may cost the other recordings their runs
            error = ToolError(f"{job.recording}: {type(failure).__name__}: {failure}")
        with contextlib.suppress(InputError):
            return Run(job.folder).summary, error
        return None, error

    def _replay(self, job: _Job) -> None:
        from gnsswatch.capture.stored import open_stored
        from gnsswatch.monitor.replay import replay_at

        if job.recording.exists() and not (job.recording.is_file() or job.recording.is_dir()):
            raise InputError(f"{job.recording}: a pipe or a device can only be replayed alone.")
        source = open_stored(str(job.recording), self.options)
        draft = self.workshop / uuid.uuid4().hex[:8] / job.folder.name
        try:
            replay_at(
                self.site,
                source,
                draft,
                model=self.model,
                threads=self.threads,
                report=self.report,
                on_block=self._heed_stop,
            )
        finally:
            if draft.exists() and not job.folder.exists():
                draft.rename(job.folder)

    def _heed_stop(self, block: object) -> None:
        if not (self.workshop / _GO_ON).exists():
            raise KeyboardInterrupt


@dataclass(frozen=True)
class _Batch:
    """Sees every job to an outcome, whatever becomes of the workers."""

    replayer: _Replayer
    scheduler: str | None
    files: list[Path]
    record: Callable[[_Job, _Outcome], None]
    tell: Callable[[_Job], None]
    should_stop: Callable[[], bool]

    def run(self, jobs: list[_Job], workers: int | None) -> None:
        """One local worker's death ends the others' jobs too, so each is tried again, alone."""
        waiting = iter(jobs)
        while lost := self._serve(waiting, workers):
            if self.scheduler:  # it has repeated them itself, or is gone
                lost |= dict.fromkeys(waiting, next(iter(lost.values())))
            for job, error in lost.items():
                if self.scheduler or self._serve(iter([job]), 1):
                    self.record(job, (None, ToolError(f"{job.recording}: {error}")))
                    self.tell(job)

    def _serve(self, jobs: Iterator[_Job], workers: int | None) -> dict[_Job, ToolError]:
        """Until the jobs are done, or the workers are lost. Returns the jobs that were lost with them."""
        go_on = self.replayer.workshop / _GO_ON
        begun: list[_Job] = []

        def drawn() -> Iterator[_Job]:
            while go_on.exists() and (job := next(jobs, None)):
                begun.append(job)
                yield job

        waiting = drawn()
        try:
            with open_pool(
                self.replayer, workers=workers, scheduler=self.scheduler, files=self.files
            ) as pool:
                while True:
                    try:
                        if self.should_stop():
                            go_on.unlink(missing_ok=True)
                        pool.fill(waiting)
                        if not pool.is_busy:
                            return {}
                        finished = pool.finished()
                        for job, outcome in finished:
                            begun.remove(job)
                            self.record(job, outcome)
                        for job, _ in finished:
                            self.tell(job)
                    except KeyboardInterrupt:
                        if not go_on.exists():
                            raise
                        go_on.unlink()
        except ToolError as error:
            if not begun:
                raise
            return dict.fromkeys(begun, error)
