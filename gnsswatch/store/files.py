"""Writing files so that nothing is overwritten or left half written, and reading versioned JSON."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from gnsswatch.core.errors import InputError

_T = TypeVar("_T")

MAX_JSON_BYTES = 1 << 30


class _Versioned(msgspec.Struct):
    format_version: int


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists, and is never overwritten. Choose another --out.")
    nearest = next(
        path for path in (folder, *folder.absolute().parents) if path.exists() or path.is_symlink()
    )
    if not nearest.is_dir():
        raise InputError(f"{folder} cannot be made: {nearest} is not a folder.")


def sync(path: Path) -> None:
    """Make a file's content, or a folder's names, outlast a power cut."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def drafted(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """A reader sees the old file or the new one. The leading dot hides the draft from Parquet readers."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        if durable:
            sync(draft)
        draft.replace(path)
        if durable:
            sync(path.parent)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def write_whole(path: Path, content: bytes | memoryview, *, durable: bool = False) -> None:
    with drafted(path, durable=durable) as draft:
        draft.write_bytes(content)


def pretty_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def read_limited(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise InputError(f"{path}: it is larger than the limit of 1 GB.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def read_versioned(path: Path, kind: type[_T], format_version: int) -> _T:
    content = read_limited(path)
    try:
        found = msgspec.json.decode(content, type=_Versioned).format_version
        if found != format_version:
            raise InputError(
                f"{path}: it has format version {found}, and this gnsswatch reads {format_version}."
            )
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}.") from None
