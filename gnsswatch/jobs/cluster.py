"""The workers of a Dask cluster. docs/cluster.md describes its use."""

import contextlib
import logging
import pickle
import re
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Any

from gnsswatch.core.errors import InputError, ToolError
from gnsswatch.jobs.crew import Crew
from gnsswatch.jobs.parcels import pack, pack_files, portable_serve
from gnsswatch.store.digests import code_version

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5})")
_LAST_PORT = 65535
_COUNT_EVERY_S = 0.5


@contextlib.contextmanager
def cluster(address: str, most_workers: int | None, files: Iterable[Path]) -> Iterator[Crew]:
    """Leaving withdraws the jobs that wait. Dask cannot end one that has begun."""
    if not (match := _ADDRESS.fullmatch(address)) or not 0 < int(match[1]) <= _LAST_PORT:
        raise InputError(f"--scheduler takes tcp://HOST:PORT or tls://HOST:PORT, not {address!r}.")
    try:
        import dask
        import distributed
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install the cluster extra: "
            "pip install '.[cluster]' in gnsswatch's folder."
        ) from None
    patience_s = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    with _quiet_client():
        try:
            client = distributed.Client(address, timeout=patience_s, set_as_default=False)
        except (OSError, RuntimeError, TypeError) as error:  # the last two are for TLS without its keys
            cause = str(error.__cause__ or error).rpartition(">: ")[2].rstrip(".")
            raise ToolError(
                f"No Dask scheduler answers at {address} ({cause}). Check the address, and that it runs."
            ) from None
        try:
            workers = _Workers(client, address, most_workers, patience_s, pack_files(files))
            workers.inspect()
            yield Crew(submit=workers.submit, size=workers.size, check=workers.check)
        except distributed.KilledWorker:
            raise ToolError("One job ended several workers in turn, perhaps for want of memory.") from None
        finally:
            client.close()


@contextlib.contextmanager
def _quiet_client() -> Iterator[None]:
    """The client logs tracebacks for failures that are reported here in a line."""
    logger = logging.getLogger("distributed.client")
    previous, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = previous


class _Workers:
    def __init__(self, client: Any, address: str, most: int | None, patience_s: float, files: bytes) -> None:
        self._client, self._address, self._most, self._patience_s = client, address, most, patience_s
        self._executor = client.get_executor(pure=False)
        self._serve, self._terms = portable_serve(), (code_version(), files)
        self._slots, self._counted_at_s, self._staffed_at_s = 0, 0.0, time.monotonic()

    def inspect(self) -> None:
        """Wait for a worker, and try an empty job on each, so that no long work precedes a refusal."""
        self._count()
        while not self._slots:
            time.sleep(_COUNT_EVERY_S)
            self._count()
        with self._reaching():
            answers = self._client.run(self._serve, *self._terms, pack(bool), pack(()), on_error="return")
        for answer in answers.values():
            # Any other error is that of a worker which has just died, and the scheduler sees to those.
            if isinstance(answer, InputError | ImportError):
                raise self._explained(answer)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        # The function goes with every job. With one shared copy, Dask would favour the worker that held it.
        parcels = pack(function), pack(arguments)
        with self._reaching(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            sent = self._executor.submit(self._serve, *self._terms, *parcels)
        unpacked: Future[Any] = Future()

        def unpack(done: Future[bytes]) -> None:
            try:
                unpacked.set_result(pickle.loads(done.result()))
            except Exception as error:
                unpacked.set_exception(self._explained(error))

        sent.add_done_callback(unpack)
        return unpacked

    def size(self) -> int:
        self.check()
        return max(min(self._slots, self._most or self._slots), 1)

    def check(self) -> None:
        if time.monotonic() - self._counted_at_s >= _COUNT_EVERY_S:
            self._count()

    def _count(self) -> None:
        with self._reaching():
            had_slots, self._slots = self._slots, sum(self._client.nthreads().values())
        self._counted_at_s = time.monotonic()
        if had_slots or self._slots:
            self._staffed_at_s = self._counted_at_s
        elif self._counted_at_s - self._staffed_at_s >= self._patience_s:
            raise ToolError(
                f"The Dask scheduler at {self._address} has had no workers for {self._patience_s:g} s. "
                f"Start some: dask worker {self._address} --nworkers CORES --nthreads 1"
            )

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # which one Dask raises depends on how far it is with reconnecting
            if isinstance(error, OSError) or self._client.status != "running":
                raise self._lost() from None
            raise

    def _explained(self, error: BaseException) -> BaseException:
        if isinstance(error, CancelledError):
            return self._lost()
        return InputError(str(error)) if isinstance(error, ImportError) else error

    def _lost(self) -> ToolError:
        return ToolError(f"The Dask scheduler at {self._address} has stopped answering.")
