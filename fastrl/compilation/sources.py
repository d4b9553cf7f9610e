"""The source files behind a module: which they are, and a hash of each as this process imported it.

A file is read only when it is asked about, and by then it may have been edited. So the size and
time of every file are noted when fastrl is imported, and a file that no longer has them raises
`UnknownSource`: nobody can tell which of its versions is running.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class UnknownSource(Exception):
    """The module is no part of fastrl, or its file has changed since fastrl was imported."""


class _File(NamedTuple):
    path: str
    package: str  # what its relative imports start from
    stamp: tuple[int, ...]


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _list_files(folder: str, package: str) -> dict[str, _File]:
    """The Python files in and below a folder, by module name."""
    modules = {}
    subpackages = {}
    with contextlib.suppress(OSError):  # fastrl may be in a zip file
        for entry in list(os.scandir(folder)):
            name, extension = os.path.splitext(entry.name)
            if extension == ".py" and name.isidentifier():
                module = package if name == "__init__" else f"{package}.{name}"
                modules[module] = _File(entry.path, package, _stamp(os.stat(entry.path)))
            elif entry.name != "__pycache__" and entry.is_dir():
                subpackages.update(_list_files(entry.path, f"{package}.{entry.name}"))
    return modules | subpackages  # as in Python, a package hides a file of the same name


_FILES = _list_files(os.path.dirname(os.path.dirname(__file__)), "fastrl")


def _read(module: str) -> bytes:
    if module not in _FILES:
        raise UnknownSource(module)
    file = _FILES[module]
    try:
        with open(file.path, "rb") as opened:
            source = opened.read()
            stamp = _stamp(os.fstat(opened.fileno()))
    except OSError as error:
        raise UnknownSource(module) from error
    if stamp != file.stamp:
        raise UnknownSource(module)
    return source


@functools.cache
def source_hash(module: str) -> bytes:
    return hashlib.sha256(_read(module)).digest()


def look_again() -> None:
    """Have `source_hash` check each file afresh, because a module may have been reloaded."""
    source_hash.cache_clear()


def dependencies(modules: Iterable[str]) -> list[str]:
    """These modules, and all those of fastrl that they import, directly or not."""
    found = set(modules)
    waiting = list(found)
    while waiting:
        new = _imports(waiting.pop()) - found
        found |= new
        waiting += new
    return sorted(found)


@functools.cache
def _imports(module: str) -> frozenset[str]:
    tree = ast.parse(_read(module))
    names = imported_names(tree, _FILES[module].package)
    return frozenset(name for name in names if name in _FILES or _is_new_module(name))


def _is_new_module(name: str) -> bool:
    """Whether its file was made after fastrl was imported. Reading it will raise."""
    return name.startswith("fastrl.") and name in sys.modules


def imported_names(node: ast.AST, package: str) -> Iterator[str]:
    """The full name of all that the import statements under `node` make reachable, modules or not.

    Those in functions count too, as a function may compute a constant that a kernel uses.
    """
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield alias.name
            if alias.asname is None:  # `import a.b.c` binds `a`, which leads to `a.b` too
                parts = alias.name.split(".")
                yield from (".".join(parts[:length]) for length in range(1, len(parts)))
    elif isinstance(node, ast.ImportFrom):
        origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield origin
        yield from (f"{origin}.{alias.name}" for alias in node.names)
    else:
        for child in _statements_that_run(node):
            yield from imported_names(child, package)


def _statements_that_run(node: ast.AST) -> Iterable[ast.AST]:
    if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
        return node.orelse
    return (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
