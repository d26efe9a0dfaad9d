"""Running a program, and what it cost."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gnsswatch.core.cores import pinnable_cores
from gnsswatch.core.errors import InputError, ToolError


@dataclass(frozen=True, kw_only=True)
class Finished:
    status: int
    output: str
    cpu_s: float
    wall_s: float
    peak_memory_mb: float

    @property
    def last_words(self) -> str:
        return (self.output.strip().splitlines() or ["it printed nothing"])[-1]


def which(program: str) -> str | None:
    """By its path or from PATH, as an absolute path."""
    found = shutil.which(program)
    return found and str(Path(found).absolute())


def find_peer(name: str, given: str | None) -> str | None:
    """The one `given` with the flag of that name, which has to exist, or else the one on PATH, if any."""
    found = which(given or name)
    if given and not found:
        raise InputError(f"--{name.replace('_', '-')} {given}: there is no such program.")
    return found


@contextmanager
def pinned(core_count: int) -> Iterator[None]:
    """Holds this thread, and so each program that it starts, to so many of the `pinnable_cores`."""
    cores = pinnable_cores()
    os.sched_setaffinity(0, cores[:core_count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def run_gnsswatch(folder: Path, *arguments: str, statuses: Sequence[int] = (0,)) -> Finished:
    return run_python(folder, f"gnsswatch {arguments[0]}", "-m", "gnsswatch", *arguments, statuses=statuses)


def run_python(
    folder: Path,
    name: str,
    *arguments: str,
    statuses: Sequence[int] = (0,),
    env: Mapping[str, str] | None = None,
) -> Finished:
    """Raises `ToolError` unless it ends with one of the `statuses`."""
    process = run_timed([sys.executable, *arguments], folder, env)
    if process.status not in statuses:
        raise ToolError(f"{name} ended with status {process.status}: {process.last_words}")
    return process


def run_timed(command: Sequence[str], folder: Path, env: Mapping[str, str] | None = None) -> Finished:
    """The whole process counts: every thread, user and system time, from start-up to exit."""
    began_s = time.perf_counter()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, env=env, text=True, errors="replace", **pipes) as process:  # type: ignore[call-overload]
        output = process.stdout.read()
        _, wait_status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(wait_status)
    return Finished(
        status=process.returncode,
        output=output,
        cpu_s=usage.ru_utime + usage.ru_stime,
        wall_s=time.perf_counter() - began_s,
        peak_memory_mb=usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
    )
