"""The one place that says how code is compiled and cached.

Kernels release the GIL, never allocate (so numba's reference counting is off), and keep IEEE
semantics for NaN and infinity. They compile on first use. numba mistypes `:=`, so they avoid it.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, serialize

from fastrl.core.files import replacing

F = TypeVar("F", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (fastrl[\w.]*) import", re.MULTILINE)
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code on disk."""
    return cast(F, _cached(numba.njit(function, fastmath=False, **_OPTIONS)))


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be reordered and fused. Rounding allowances hold for any order."""
    return cast(F, _cached(numba.njit(function, fastmath={"reassoc", "contract"}, **_OPTIONS)))


def inline(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, numba.njit(function, forceinline=True, no_cpython_wrapper=True, fastmath=False, **_OPTIONS))


def _cached(dispatcher: Any) -> Any:
    with contextlib.suppress(RuntimeError, OSError):  # no writable cache folder: compile in every process
        cache: Any = caching.FunctionCache(dispatcher.py_func)
        cache._cache_file = _CodeStore(Path(cache.cache_path), dispatcher.py_func)
        dispatcher._cache = cache
    return dispatcher


class _CodeStore:
    """One file of machine code per signature, valid while the sources behind it are unchanged.

    numba's own store watches only the kernel's file, so it runs old code after a callee changes,
    and two processes that update its shared index at once can pair a signature with the wrong code.
    """

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder, self._module, self._name = folder, function.__module__, function.__qualname__
        self._sources = _fingerprint(self._module)  # now, before an edit can get ahead of the import

    def _path(self, key: Any) -> Path:
        signature, machine = key[:2]
        digest = hashlib.sha256(repr((self._module, signature, machine, numba.__version__)).encode())
        return self._folder / f"{self._name}-{digest.hexdigest()[:20]}.{sys.implementation.cache_tag}.nbc"

    def load(self, key: Any) -> Any:
        with contextlib.suppress(OSError):
            content = self._path(key).read_bytes()
            if content[:32] == self._seal(content[32:]):
                return pickle.loads(content[32:])
        return None

    def save(self, key: Any, code: Any) -> None:
        content = serialize.dumps(code)
        with contextlib.suppress(OSError), replacing(self._path(key)) as draft:
            draft.write_bytes(self._seal(content) + content)

    def _seal(self, content: bytes) -> bytes:
        return hashlib.sha256(self._sources + content).digest()


@functools.cache
def _source(module: str) -> bytes:
    path = _ROOT.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()


@functools.cache
def _fingerprint(module: str) -> bytes:
    """A hash of the module and of every fastrl module that it imports, directly or not."""
    modules = [module]
    for name in modules:
        modules.extend(sorted({found.decode() for found in _IMPORT.findall(_source(name))} - set(modules)))
    return hashlib.sha256(b"".join(map(_source, modules))).digest()
