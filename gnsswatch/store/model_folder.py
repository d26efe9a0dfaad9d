"""A model on disk: a card that names its features, and files that are only data.

They are XGBoost's own JSON, `.npz` arrays and skops archives. Nothing here ever unpickles.
"""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.errors import InputError
from gnsswatch.store.files import pretty_json, read_limited, read_versioned, write_whole

FORMAT_VERSION = 1

BOOSTER, KINDS = "booster.json", "kinds.json"
# A reader that knows of no scaler must not find a booster that needs one.
SCALED_BOOSTER, SCALER = "scaled_booster.json", "scaler.npz"
TREES, SCALED_TREES = "trees", "scaled-trees"

Arrays: TypeAlias = dict[str, NDArray[Any]]

_CARD = "model.json"
_MAX_UNPACKED_BYTES = 8 << 30
# skops trusts scikit-learn's estimators by itself. These are the parts inside the ones that we fit.
_TRUSTED_TYPES = (
    "numpy.dtype",
    "sklearn.tree._tree.Tree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
)
_DAMAGE = (ValueError, KeyError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)


class ModelCard(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    name: str
    version: str
    kind: str = TREES
    """Which files there are, and so which code runs them."""
    features: tuple[str, ...]
    classes: tuple[str, ...]
    pir_window_epochs: Annotated[int, msgspec.Meta(ge=1)] = 10
    training: dict[str, Any] = {}
    """How it was made and how it scored, for people to read."""


def read_card(folder: Path) -> ModelCard:
    return read_versioned(folder / _CARD, ModelCard, FORMAT_VERSION)


def write_model_folder(folder: Path, card: ModelCard, files: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_whole(folder / name, content)
    write_whole(folder / _CARD, pretty_json(card))


def version_of(files: Mapping[str, bytes]) -> str:
    return hashlib.sha256(b"".join(files.values())).hexdigest()[:8]


def pack_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """The content of an `.npz` file."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return content.getvalue()


def unpack_arrays(content: bytes, origin: Path | str) -> Arrays:
    """`origin` names the file in an error."""
    try:
        with np.load(_archive(content), allow_pickle=False) as archive:
            return {name: np.asarray(archive[name]) for name in archive.files}
    except (*_DAMAGE, MemoryError) as error:
        raise InputError(f"{origin} is not an archive of plain arrays: {error}.") from None


def read_arrays(path: Path) -> Arrays:
    return unpack_arrays(read_limited(path), path)


def pack_estimator(estimator: Any) -> bytes:
    """A fitted scikit-learn estimator, as the content of a `.skops` file."""
    import skops.io

    return bytes(skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1))


def unpack_estimator(content: bytes, origin: Path | str) -> Any:
    import skops.io

    try:
        _archive(content)
        return skops.io.loads(content, trusted=list(_TRUSTED_TYPES))
    except (*_DAMAGE, TypeError, AttributeError, ImportError) as error:
        raise InputError(f"{origin} is not an estimator that gnsswatch can open: {error}") from None


def _archive(content: bytes) -> io.BytesIO:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise ValueError("it unpacks to more than the limit of 8 GB")
    return io.BytesIO(content)
