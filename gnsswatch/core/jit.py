"""The numba decorators, with a disk cache that is keyed on the sources."""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

_F = TypeVar("_F", bound=Callable[..., Any])

_PACKAGE_PARENT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(rb"^from (gnsswatch\.\w+\.\w+) import", re.MULTILINE)
# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}
# Where a callee is not inlined, the linker picks one of several differently optimised copies of it, and
# freshly compiled code then rounds otherwise than cached code.
_OPTIONS = {"error_model": "numpy", "forceinline": True}
# Steps keep no reference counts, which would cost an atomic operation for every slice.
_STEP_OPTIONS = _OPTIONS | {"_nrt": False, "no_cfunc_wrapper": True}


@functools.cache
def _source_digest(module: str) -> str:
    """Hash a module and all that it imports from the package: numba itself watches only one file."""
    source = _PACKAGE_PARENT.joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    imported = "".join(_source_digest(name.decode()) for name in _OWN_IMPORT.findall(source))
    return hashlib.sha256(source + imported.encode()).hexdigest()[:16]


def _cache_root() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache) / "gnsswatch"


class _LoadingContext:
    """numba's context, for loading machine code.

    Its own `refresh` imports all that a compilation may need, which takes as long as 30 s of tracking.
    """

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def refresh(self) -> None:
        rtsys.initialize(self._context)


class _Contents(CompileResultCacheImpl):  # type: ignore[misc]
    def reduce(self, cres: Any) -> Any:
        """Without the callees' empty environments: to restore one, numba imports its module, and so SciPy."""
        *code, environments = super().reduce(cres)
        return *code, tuple(environment for environment in environments if environment.consts)


class _Cache(FunctionCache):  # type: ignore[misc]
    _impl_class = _Contents

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return super().load_overload(sig, _LoadingContext(target_context))


def kernel(function: _F) -> _F:
    """Compile a function that Python calls. It releases the GIL, and its machine code is cached."""
    compiled = numba.njit(nogil=True, fastmath=False, **_OPTIONS)(function)
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_root() / _source_digest(function.__module__))
    with contextlib.suppress(RuntimeError):  # there is nowhere to write, so it is compiled in each run
        compiled._cache = _Cache(function)
    numba.config.CACHE_DIR = previous
    return cast(_F, compiled)


def step(function: _F) -> _F:
    """Compile a function that kernels call. It cannot allocate."""
    return cast(_F, numba.njit(fastmath=False, **_STEP_OPTIONS)(function))


def vector_step(function: _F) -> _F:
    """A `step` that loops over samples, and is free to reorder its arithmetic."""
    return cast(_F, numba.njit(fastmath=_REORDER, **_STEP_OPTIONS)(function))


def inlined(function: _F) -> _F:
    """Leave a function to Python, and let kernels call it too."""
    return cast(_F, register_jitable(fastmath=False, **_OPTIONS)(function))
