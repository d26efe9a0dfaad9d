"""What travels to a cluster's worker, and what the worker does with it.

It travels as bytes. Dask therefore leaves it as it is, and the scheduler needs no gnsswatch.
"""

import functools
import io
import pickle
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from gnsswatch.core.errors import InputError
from gnsswatch.store.digests import PACKAGE, code_version


class _Packer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A shipped model lies wherever the worker has gnsswatch installed."""
        if isinstance(value, Path) and value.is_relative_to(PACKAGE):
            return _in_package, (value.relative_to(PACKAGE),)
        return NotImplemented


def _in_package(path: Path) -> Path:
    return PACKAGE / path


def pack(value: object) -> bytes:
    stream = io.BytesIO()
    _Packer(stream).dump(value)
    return stream.getvalue()


def pack_files(paths: Iterable[Path]) -> bytes:
    """A SigMF recording may be named without its suffix. What is missing here too is left to its job."""
    found: list[Path] = []
    for path in map(Path.absolute, paths):
        pair = (Path(f"{path}.sigmf-{part}") for part in ("meta", "data"))
        found += [one for one in (path, *pair) if _size_bytes(one) is not None]
    # The token makes a worker look again, though an earlier command gave it the same files.
    return pack((uuid.uuid4(), {path: _size_bytes(path) for path in found}))


def _size_bytes(path: Path) -> int | None:
    """0 for a folder, and None for what cannot be seen."""
    try:
        return 0 if path.is_dir() else path.stat().st_size
    except OSError:
        return None


@functools.lru_cache(maxsize=4)
def _unseen(files: bytes) -> Path | None:
    _, sizes_bytes = pickle.loads(files)
    return next((path for path, size_bytes in sizes_bytes.items() if _size_bytes(path) != size_bytes), None)


@functools.lru_cache(maxsize=4)
def _kept(function: bytes) -> Any:
    """So that what a function prepares for one job serves the next."""
    return pickle.loads(function)


def serve(worker: str, version: str, files: bytes, function: bytes, arguments: bytes) -> bytes:
    """Each job checks its worker, because one may join at any time."""
    if code_version() != version:
        raise InputError(
            f"Worker {worker} has gnsswatch {code_version()}, and this is {version}. "
            "Install the same one there, and restart the worker."
        )
    if path := _unseen(files):
        raise InputError(
            f"Worker {worker} cannot see {path}, or has another file there. "
            "Every worker needs the files under the same paths, on a shared file system."
        )
    return pack(_kept(function)(*pickle.loads(arguments)))


def portable_serve() -> Callable[..., bytes]:
    """`serve`, as a nested function. Dask sends its code, so it can also say that gnsswatch is missing."""

    def run(version: str, *parcels: bytes, dask_worker: Any = None) -> bytes:
        from distributed import get_worker

        worker = (dask_worker or get_worker()).address
        try:
            from gnsswatch.jobs.parcels import serve
        except ImportError as error:
            raise ImportError(
                f"Worker {worker} lacks gnsswatch {version}: {error}. "
                "Install it there, and restart the worker."
            ) from None
        return serve(worker, version, *parcels)

    return run
