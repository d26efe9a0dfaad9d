"""Writing files so that nothing is overwritten or left half written, and reading versioned JSON."""

import contextlib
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


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """A reader sees the old file or the new one. The leading dot hides the draft from Parquet readers."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None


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
