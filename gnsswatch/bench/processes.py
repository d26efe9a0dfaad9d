"""Running a program, and what it cost."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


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


def run_timed(command: Sequence[str], folder: Path) -> Finished:
    """The whole process counts: every thread, user and system time, from start-up to exit."""
    began_s = time.perf_counter()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, text=True, errors="replace", **pipes) as process:  # type: ignore[call-overload]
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
