"""Short names for the content of files, which tell whether two results can be mixed."""

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path

from gnsswatch.core.version import __version__
from gnsswatch.store.files import read_limited

PACKAGE = Path(__file__).parents[1]


def digest(paths: Iterable[Path]) -> str:
    hashed = hashlib.sha256()
    for path in sorted(paths):
        hashed.update(read_limited(path))
    return hashed.hexdigest()[:12]


@functools.cache
def code_version() -> str:
    """It also tells apart two checkouts that have the same version number."""
    return f"{__version__} ({digest(path for path in PACKAGE.rglob('*') if path.suffix in ('.py', '.json'))})"
