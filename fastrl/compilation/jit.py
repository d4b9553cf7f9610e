"""The one place that says how code is compiled and cached.

Kernels release the GIL, never allocate (so numba's reference counting is off), and keep IEEE
semantics for NaN and infinity. They compile on first use. numba mistypes `:=`, so they avoid it.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple, TypeVar, cast

import numba
from numba.core import caching, serialize
from numba.core.runtime import rtsys
from numba.core.typing import templates
from numba.extending import overload

from fastrl.core.files import replacing

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (fastrl[\w.]*) import", re.MULTILINE)
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# The GPU simulator is Python, and calls what otherwise only kernels do.
_CALLED = _OPTIONS | {"fastmath": False, "no_cpython_wrapper": not numba.config.ENABLE_CUDASIM}
_serial = itertools.count()
_methods: dict[str, dict[type, Any]] = {}


class Target(NamedTuple):
    """A compiler's means of extension."""

    templates: Any
    overload: Any
    options: dict[str, str]


_CPU = Target(templates, overload, {"target": "cpu"})
_targets = [_CPU]


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code on disk."""
    return cast(F, _cached(numba.njit(function, fastmath=False, **_OPTIONS)))


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be reordered and fused. Rounding allowances hold for any order."""
    return cast(F, _cached(numba.njit(function, fastmath={"reassoc", "contract"}, **_OPTIONS)))


def inline(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, numba.njit(function, forceinline=True, **_CALLED))


def cold(function: F) -> F:
    """As `inline`, for a rare path that would only bloat its callers."""
    return cast(F, numba.njit(function, **_CALLED))


def compiled(cls: C, unique: bool = False) -> C:
    """Let kernels call the methods of a NamedTuple. Unlike a jitclass or a function argument, it can be cached.

    numba tells NamedTuples apart by name and shape alone, so one that is defined repeatedly must be `unique`.
    """
    if unique:
        cls.__name__ = f"{cls.__name__}{next(_serial)}"
    with contextlib.suppress(OSError):
        _fingerprint(cls.__module__)
    for name, method in vars(cls).items():
        if isinstance(method, FunctionType) and not name.startswith("_"):
            if name not in _methods:
                _methods[name] = {}
                for target in _targets:
                    _register_tuple_method(name, target)
            _methods[name][cls] = inline(method)
    return cls


def add_target(target: Target) -> None:
    """Make the methods of `compiled` classes, present and future, known to another compiler."""
    _targets.append(target)
    for name in _methods:
        _register_tuple_method(name, target)


def _register_tuple_method(name: str, target: Target) -> None:
    register_method(numba.types.BaseNamedTuple, name, functools.partial(_method_of, name), target)


def _method_of(name: str, owner: Any) -> Any:
    return _methods[name].get(owner.instance_class)


def register_method(kind: Any, name: str, find: Callable[[Any], Any], target: Target = _CPU) -> None:
    """Give the method `name` to each numba type of this kind for which `find` returns a dispatcher.

    Plain `overload_method` would claim the name on all of them, and hide their fields of that name.
    """

    def select(self: Any, *arguments: Any) -> Any:
        method = find(self)
        return lambda self, *arguments: method(self, *arguments)

    template = target.templates.make_overload_method_template(kind, name, select, inline="never", **target.options)
    resolve = template._resolve
    template._resolve = lambda self, owner, wanted: (
        resolve(self, owner, wanted) if wanted == name and find(owner) else None
    )
    target.templates.infer_getattr(template)
    target.overload(select, jit_options={"forceinline": True}, strict=False, **target.options)(select)


@functools.cache
def uncached(function: F) -> F:
    """A kernel's twin for arguments that carry users' code, which must never reach the disk cache."""
    return cast(F, numba.njit(vars(function)["py_func"], fastmath=False, **_OPTIONS))


def _cached(dispatcher: Any) -> Any:
    with contextlib.suppress(RuntimeError, OSError):  # no writable cache folder: compile in every process
        cache: Any = caching.FunctionCache(dispatcher.py_func)
        cache._cache_file = _CodeStore(Path(cache.cache_path), dispatcher.py_func)
        cache.load_overload = functools.partial(_load, cache)
        dispatcher._cache = cache
    return dispatcher


def _load(cache: Any, signature: Any, context: Any) -> Any:
    """numba would first import its whole compiler, and SciPy with it, which takes longer than a small solve."""
    rtsys.initialize(context)
    return cache._load_overload(signature, context)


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
        digest = hashlib.sha256(
            repr((self._module, signature, _class_modules(signature), machine, numba.__version__)).encode()
        )
        return self._folder / f"{self._name}-{digest.hexdigest()[:20]}.{sys.implementation.cache_tag}.nbc"

    def load(self, key: Any) -> Any:
        with contextlib.suppress(OSError):
            content = self._path(key).read_bytes()
            if content[:32] == self._seal(key, content[32:]):
                return pickle.loads(content[32:])
        return None

    def save(self, key: Any, code: Any) -> None:
        content = serialize.dumps(code)
        with contextlib.suppress(OSError), replacing(self._path(key)) as draft:
            draft.write_bytes(self._seal(key, content) + content)

    def _seal(self, key: Any, content: bytes) -> bytes:
        return hashlib.sha256(b"".join([self._sources, *map(_fingerprint, _class_modules(key[0])), content])).digest()


def _class_modules(kinds: Any) -> list[str]:
    """Where the NamedTuples among some types are defined. Their methods are part of the kernel too."""
    tuples = [kind for kind in kinds if isinstance(kind, numba.types.BaseTuple)]
    own = [kind.instance_class.__module__ for kind in tuples if hasattr(kind, "instance_class")]
    return own + [module for kind in tuples for module in _class_modules(kind)]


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
