"""Writing a live run to a disk that may be slow or full, or under a quota. Nothing is ever deleted."""

import errno
import os
import re
import shutil
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from gnsswatch.core.errors import InputError

RECORDING_SHARE, QUIET_SHARE, ALARM_SHARE = 0.7, 0.9, 1.0
"""How full a quota may be for each to be stored: all the IQ, quiet rows, and an alarm's rows and clip."""

_LEFT_FREE_BYTES, _LEFT_FREE_SHARE = 200_000_000, 0.02
_RESERVE, _RESERVE_BYTES = ".reserve", 1 << 18
_LEAST_QUOTA_BYTES = 1_000_000
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def parse_size(text: str) -> int:
    """Read `20G`, `500 MB` or `1.5GiB`."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d*)?) *(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a size. Write it as 500M or 20G.")
    unit = 1024 ** list(_UNITS).index(match[2]) if match[3] else _UNITS[match[2] or ""]
    return round(float(match[1]) * unit)


def size_text(size_bytes: float) -> str:
    letter = next((letter for letter in "tgm" if size_bytes >= _UNITS[letter]), "k")
    return f"{size_bytes / _UNITS[letter]:.3g} {letter.upper().replace('K', 'k')}B"


class Disk:
    """Any thread may call it."""

    def __init__(self, folder: Path, quota_bytes: int | None) -> None:
        if quota_bytes is not None and quota_bytes < _LEAST_QUOTA_BYTES:
            raise InputError(f"--quota must be 1M or more, not {quota_bytes} bytes.")
        self.folder, self.quota_bytes = folder, quota_bytes
        self.used_bytes = self.free_bytes = self._left_free_bytes = 0
        self.failure: OSError | None = None
        """The first that cost any data."""
        self.news: deque[str] = deque()
        self._quota_reason = f"the quota of {size_text(quota_bytes or 0)} has no more room for it"
        self._reasons: dict[str, str] = {}
        self._lock = threading.Lock()
        self.measure()

    @property
    def is_storing(self) -> bool:
        return not self._reasons

    def measure(self) -> None:
        nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        usage = shutil.disk_usage(nearest)
        self.free_bytes = usage.free
        self._left_free_bytes = min(_LEFT_FREE_BYTES, round(_LEFT_FREE_SHARE * usage.total))

    def has_room(self, size_bytes: int) -> bool:
        self.measure()
        return self.free_bytes - size_bytes >= self._left_free_bytes

    def count(self, size_bytes: int) -> None:
        with self._lock:
            self.used_bytes += size_bytes

    def store(self, what: str, size_bytes: int, write: Callable[[], int], *, share: float) -> bool:
        """Call `write`, which returns the bytes that it added, if about `size_bytes` are allowed."""
        if self.quota_bytes and self.used_bytes + size_bytes > share * self.quota_bytes:
            self.note(what, self._quota_reason)
            return False
        try:
            if not self.has_room(size_bytes):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self.count(write())
        except OSError as error:
            self.fail(what, error)
            return False
        if not (share == ALARM_SHARE and self._reasons.get(what) == self._quota_reason):
            self.note(what, "")
        return True

    def fail(self, what: str, error: OSError) -> None:
        reason = error.strerror or str(error)
        self.failure = self.failure or OSError(error.errno, reason, str(self.folder))
        self.note(what, reason)

    def note(self, what: str, reason: str) -> None:
        """Why something is not being stored, or nothing when it is. Only a change is news."""
        with self._lock:
            if reason and self._reasons.get(what) != reason:
                self._reasons[what] = reason
                self.news.append(f"storing {what} has stopped: {reason}. The sky is still being watched")
            elif not reason and what in self._reasons:
                del self._reasons[what]
                self.news.append(f"storing {what} has resumed")

    def keep_reserve(self) -> None:
        """Room for the events and the summary, should another program fill the disk."""
        try:
            (self.folder / _RESERVE).write_bytes(os.urandom(_RESERVE_BYTES))
        except OSError:
            self.release_reserve()

    def release_reserve(self) -> None:
        (self.folder / _RESERVE).unlink(missing_ok=True)

    def insist(self, write: Callable[[], None]) -> None:
        """For what is small and must not be lost. Raises `OSError` if the reserve does not help."""
        try:
            write()
        except OSError:
            self.release_reserve()
            write()


class Lane:
    """A thread that does jobs in order, with a bound on the bytes that wait for it."""

    def __init__(self, name: str, max_bytes: int, *, is_patient: bool) -> None:
        """A patient lane makes its caller wait, where another refuses."""
        self._pool = ThreadPoolExecutor(1, name)
        self._max_bytes, self._is_patient = max_bytes, is_patient
        self._jobs: deque[tuple[Future[object], int]] = deque()
        self._waiting_bytes = 0

    def has_room(self, size_bytes: int) -> bool:
        """Raises whatever a job has raised."""
        while self._jobs:
            is_over = self._waiting_bytes + size_bytes > self._max_bytes
            if not (self._jobs[0][0].done() or (is_over and self._is_patient)):
                return not is_over
            job, job_bytes = self._jobs.popleft()
            self._waiting_bytes -= job_bytes
            job.result()
        return True

    def submit(self, job: Callable[[], object], size_bytes: int = 0) -> Future[object]:
        self.has_room(0)
        self._jobs.append((future := self._pool.submit(job), size_bytes))
        self._waiting_bytes += size_bytes
        return future

    def close(self) -> None:
        self._pool.shutdown()
        self.has_room(0)
