"""What an experiment has finished so far, kept as plain arrays so that the same command resumes it."""

import contextlib
import hashlib
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.errors import InputError
from gnsswatch.core.version import __version__
from gnsswatch.store.files import pretty_json, read_versioned, require_unused, write_whole
from gnsswatch.store.model_folder import Arrays, pack_arrays, unpack_arrays

FORMAT_VERSION = 1
CHECKPOINTS = "checkpoints"

_IDENTITY = "experiment.json"


class _Identity(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    settings: dict[str, Any]


@dataclass(frozen=True)
class Checkpoints:
    """One step of an experiment: where it keeps its work, and where it tells its progress.

    `Checkpoints()` keeps nothing and says nothing.
    """

    folder: Path | None = None
    on_progress: Callable[[str], None] | None = None
    steps: tuple[str, ...] = ()

    def within(self, step: str) -> "Checkpoints":
        """`step` has to be fit for a file name."""
        return replace(self, steps=(*self.steps, step))

    def say(self, text: str) -> None:
        if self.on_progress:
            self.on_progress(f"{', '.join(self.steps)}: {text}" if self.steps else text)

    def load(self, name: str) -> Arrays | None:
        path = self._path(name)
        return unpack_arrays(path.read_bytes(), path) if path and path.exists() else None

    def save(self, name: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        if path := self._path(name):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, pack_arrays(arrays), durable=True)

    def arrays(self, name: str, make: Callable[[], Arrays]) -> Arrays:
        """What `make` gave before the interruption, or else what it gives now."""
        if (arrays := self.load(name)) is None:
            self.save(name, arrays := make())
        return arrays

    def array(self, name: str, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        return self.arrays(name, lambda: {"values": make()})["values"]

    def files(self, name: str, make: Callable[[], Mapping[str, bytes]]) -> dict[str, bytes]:
        kept = self.arrays(name, lambda: {key: np.frombuffer(file, np.uint8) for key, file in make().items()})
        return {key: array.tobytes() for key, array in kept.items()}

    def _path(self, name: str) -> Path | None:
        return self.folder.joinpath(*self.steps, f"{name}.npz") if self.folder else None


def require_unused_or_unfinished(out: Path) -> None:
    if not (out / CHECKPOINTS / _IDENTITY).is_file():
        require_unused(out)


@contextlib.contextmanager
def experiment(
    out: Path,
    settings: Mapping[str, Any],
    data: Sequence[NDArray[Any]],
    on_progress: Callable[[str], None] | None = None,
) -> Iterator[Checkpoints]:
    """Write the results into `out` inside this. The checkpoints go once it ends without an error.

    `out` has to be unused, or to hold an unfinished experiment with the same settings and data.
    """
    require_unused_or_unfinished(out)
    digest = hashlib.sha256()
    for array in data:
        digest.update(np.ascontiguousarray(array).data)
    given = msgspec.json.encode({**settings, "data": digest.hexdigest(), "gnsswatch": __version__})
    identity, folder = _Identity(settings=msgspec.json.decode(given)), out / CHECKPOINTS
    checkpoints = Checkpoints(folder, on_progress)
    if (folder / _IDENTITY).is_file():
        earlier = read_versioned(folder / _IDENTITY, _Identity, FORMAT_VERSION).settings
        if changed := [name for name, value in identity.settings.items() if earlier.get(name) != value]:
            raise InputError(
                f"{out} holds an unfinished experiment that differs in: {', '.join(changed)}. "
                "Repeat its command to resume it, or choose another --out."
            )
        checkpoints.say(f"Resuming the experiment in {out}.")
    else:
        folder.mkdir(parents=True)
        write_whole(folder / _IDENTITY, pretty_json(identity), durable=True)
    yield checkpoints
    (folder / _IDENTITY).unlink()
    shutil.rmtree(folder)
