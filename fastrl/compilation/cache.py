"""Kernels' machine code on disk: one file per signature, valid while its sources are unchanged.

numba's own cache watches only the kernel's file, so it runs old code after a callee changes. And
two processes that update its shared index at once can pair a signature with the wrong code.

A file holds a line with the names of the modules behind the code, a seal, and the code. The seal
is a hash of those modules' sources and of the code. So imports are traced only when code is saved,
and loading it takes just the hashes.
"""

from __future__ import annotations

import contextlib
import hashlib
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numba

from fastrl.compilation import sources
from fastrl.core.files import replacing

_SEAL_BYTES = hashlib.sha256().digest_size


class DiskCache:
    """The stored code of one kernel. What cannot be read or written is compiled afresh."""

    def __init__(self, function: Callable[..., Any], variant: str) -> None:
        """`variant` tells apart the ways in which one function is compiled."""
        self._module = function.__module__
        self._name = function.__qualname__
        self._variant = variant
        sources.look_again()

    def load(self, folder: Path, signature: tuple[Any, ...], machine: object) -> bytes | None:
        try:
            stored = self._path(folder, signature, machine).read_bytes()
            modules, _, rest = stored.partition(b"\n")
            code = rest[_SEAL_BYTES:]
            if rest[:_SEAL_BYTES] == _seal(modules, code):
                return code
        except (OSError, UnicodeError, sources.UnknownSource):
            pass
        return None

    def save(self, folder: Path, signature: tuple[Any, ...], machine: object, code: bytes) -> None:
        sources.look_again()
        with contextlib.suppress(OSError, sources.UnknownSource):
            behind = sources.dependencies([self._module, *_class_modules(signature)])
            modules = " ".join(behind).encode()
            stored = modules + b"\n" + _seal(modules, code) + code
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(self._path(folder, signature, machine)) as draft:
                draft.write_bytes(stored)

    def _path(self, folder: Path, signature: tuple[Any, ...], machine: object) -> Path:
        key = self._module, self._variant, signature, _class_modules(signature), machine, numba.__version__
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return folder / f"{self._name}-{digest[:20]}.{sys.implementation.cache_tag}.nbc"


def _seal(modules: bytes, code: bytes) -> bytes:
    hashes = map(sources.source_hash, modules.decode().split())
    return hashlib.sha256(b"".join([modules, *hashes, code])).digest()


def _class_modules(types: Iterable[Any]) -> list[str]:
    """Where the NamedTuples among some types are defined. Their methods are part of the kernel too."""
    modules = []
    for kind in types:
        if isinstance(kind, numba.types.BaseNamedTuple):
            modules.append(kind.instance_class.__module__)
        if isinstance(kind, numba.types.BaseTuple):
            modules += _class_modules(kind)
    return modules
