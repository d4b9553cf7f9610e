"""The one walk over everything that a user's code can reach, which copies it into a snapshot.

An object may be passed about under any name. So of each object reached, the walk takes every
attribute whose name any of the code reached mentions. That is sometimes too much, and never too little.
"""

from __future__ import annotations

import contextlib
import ctypes
import enum
import inspect
import sys
from collections import OrderedDict
from collections.abc import Callable, Collection
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any

import numba
import numpy as np

from fastrl.compilation import numba_internals
from fastrl.compilation.user_code import bytecode, callables, unseeded
from fastrl.compilation.user_code.snapshot import EnumClass, Function, Library, Object, Refused, Snapshot, TupleClass

_SCALARS = {type(None), bool, int, float, complex, str, bytes, range, slice, type(...)}
_NUMERICAL = {"numpy", "numba", "scipy", "math", "cmath", "builtins", "_operator", "_heapq"}  # numba knows their calls
_OPAQUE = _NUMERICAL | {"pandas", "matplotlib"} | (sys.stdlib_module_names - {"types", "argparse"})
_OPERATORS = ("__len__", "__getitem__", "__iter__", "__contains__", "__bool__", "__add__", "__mul__")
_DEEPEST = 12  # data within data; a list may hold itself, and a property may make new objects without end
_C_FUNCTION: Any = ctypes.CFUNCTYPE(None).__base__
_MISSING = object()


def snapshot_of(function: Any, name: str) -> Snapshot:
    walk = Walk()
    return walk.finish(walk.take(function, name))


class Walk:
    def __init__(self) -> None:
        self.assigned: set[str] = set()  # the attributes that the code assigns to
        self.arrays: dict[str, Any] = {}  # the live arrays that were copied, by how the code reaches them
        self.meets_randomness = False
        self._named: set[str] = set()
        self._followers: list[tuple[Callable[[str], None], set[str]]] = []
        self._taken: dict[int, tuple[Any, Any]] = {}  # each value is held, so that its id is not used again
        self._runs_in_python = True

    def follow(self, take_attribute: Callable[[str], None], *names: str) -> None:
        """Have `take_attribute` called once for each of `names`, and for each attribute that the code names."""
        self._named.update(names)
        self._followers.append((take_attribute, set()))

    def finish(self, root: Any) -> Snapshot:
        """An attribute may lead to more code, which names more attributes, so go on until none is new."""
        while any(done != self._named for _, done in self._followers):
            for take_attribute, done in list(self._followers):
                for name in sorted(self._named - done):
                    done.add(name)
                    take_attribute(name)
        return Snapshot(root, self._runs_in_python)

    def take(self, value: Any, path: str, depth: int = 0) -> Any:
        """The node for `value`, which the code reaches as `path`."""
        if type(value) in _SCALARS:
            return value
        if depth > _DEEPEST:
            return Refused(f"{path} is nested too deeply")
        if isinstance(value, callables.Receiver):
            return self._receiver(value.owner, path, depth)
        if id(value) not in self._taken:
            self._taken[id(value)] = value, self._copy(value, path, depth)
        return self._taken[id(value)][1]

    def read(self, owner: Any, name: str, path: str, depth: int = 0) -> Any:
        """The node for an attribute. A property is computed now, once, so it must not be random."""
        held = inspect.getattr_static(owner, name, None)
        getter = getattr(held, "fget", None) if isinstance(held, property) else None
        generators = []
        if isinstance(getter, FunctionType):
            generators = [*getattr(owner, "__dict__", {}).values(), *_references(getter).values()]
        before = getter and unseeded.generator_states(generators)
        try:
            value = getattr(owner, name, _MISSING)
        except Exception as error:
            return Refused(f"reading {path} raised {error!r}")
        if getter and unseeded.generator_states(generators) != before:
            return self._random(f"{path} draws random numbers that no seed can fix")
        return value if value is _MISSING else self.take(value, path, depth)

    def _copy(self, value: Any, path: str, depth: int) -> Any:
        kind = type(value)
        if source := unseeded.random_source(value):
            return self._random(f"{path} draws from {source}, which no seed can fix")
        if isinstance(value, np.ndarray | np.generic):
            return self._array(value, path)
        if kind in (list, tuple):
            return kind(self.take(item, f"{path}[{index}]", depth + 1) for index, item in enumerate(value))
        if kind in (dict, OrderedDict, MappingProxyType, set, frozenset):
            return self._keyed(value, path, depth)
        if isinstance(value, enum.Enum):
            return self._member(value, path, depth)
        if isinstance(value, ModuleType):
            return self._object(value, Object(value.__name__), value.__name__, 0)
        if isinstance(value, type):
            return self._class(value, path, depth)
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            fields = {name: self.read(value, name, f"{path}.{name}", depth + 1) for name in kind._fields}
            node = Object(kind.__name__, kind=self.take(kind, path), attributes=fields)
            return self._object(value, node, path, depth)
        if callable(value):
            return self._callable(value, path, depth)
        if isinstance(value, np.dtype):
            return value
        if _is_from(kind, _OPAQUE) or isinstance(value, int | float | str | list | tuple):
            return self._unknown(value, path)
        is_plain = not any(hasattr(kind, name) for name in _OPERATORS)
        return self._object(value, Object(kind.__name__, is_plain), path, depth)

    def _receiver(self, owner: Any, path: str, depth: int) -> Any:
        if not callable(owner) or isinstance(owner, type):
            return self.take(owner, path, depth)
        key = -id(owner)  # its own id is that of the function that it stands for
        if key not in self._taken:
            self._taken[key] = owner, self._object(owner, Object(type(owner).__name__), path, depth)
        return self._taken[key][1]

    def _array(self, value: Any, path: str) -> Any:
        if isinstance(value, np.ma.MaskedArray | np.matrix) or value.dtype.hasobject:
            return self._unknown(value, path)
        if isinstance(value, np.generic):
            return value.copy()
        self.arrays[path] = value
        return np.array(value, order="C")

    def _keyed(self, value: Any, path: str, depth: int) -> Any:
        """A dict or a set."""
        if not all(map(_is_key, value)):
            return Refused(f"the keys of {path} must be numbers, text, or tuples of numbers")
        if isinstance(value, set | frozenset):
            return frozenset(map(_plain_key, value))
        return {_plain_key(key): self.take(item, f"{path}[{key!r}]", depth + 1) for key, item in value.items()}

    def _member(self, value: enum.Enum, path: str, depth: int) -> Any:
        kind = type(value)
        if isinstance(value, str | float | enum.IntFlag):
            return value.value
        if isinstance(value, enum.Flag):
            return self._unknown(value, path)
        if id(kind._member_map_) not in self._taken:
            values = {member.name: self.take(member.value, path, depth + 1) for member in kind}
            self._taken[id(kind._member_map_)] = kind, EnumClass(kind.__name__, isinstance(value, int), values)
        enumeration = self._taken[id(kind._member_map_)][1]
        node = Object(kind.__name__, True, enumeration, value.name, {"value": enumeration.values[value.name]})
        return self._object(value, node, path, depth)

    def _class(self, kind: Any, path: str, depth: int) -> Any:
        if numba_internals.is_jitclass(kind):
            return Refused(f"{path} is a jitclass, whose indices cannot be checked; use plain functions")
        if _is_from(kind, _NUMERICAL) or issubclass(kind, BaseException):
            return Library(kind)
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return TupleClass(kind.__name__, kind._fields, self.take(tuple(kind._field_defaults.values()), path))
        return self._object(kind, Object(kind.__name__), path, depth)

    def _object(self, value: Any, node: Object, path: str, depth: int) -> Object:
        def take_attribute(name: str) -> None:
            if name in node.attributes or name.startswith("__"):
                return
            if isinstance(node.kind, TupleClass) and hasattr(tuple, name):
                return
            if isinstance(node.kind, EnumClass) and (hasattr(int, name) or name in node.kind.values):
                return
            if (item := self.read(value, name, f"{path}.{name}", depth + 1)) is not _MISSING:
                node.attributes[name] = item

        self.follow(take_attribute)
        return node

    def _callable(self, value: Any, path: str, depth: int) -> Any:
        if isinstance(value, FunctionType) and not _is_from(value, _OPAQUE - sys.stdlib_module_names):
            return self._compiled_only(value) if _is_stub(value) else self._function(value, value, path)
        if numba_internals.is_intrinsic(value):
            return self._compiled_only(value)
        if _is_distribution(value):
            return self._unknown(value, path)
        if (inner := callables.unwrapped(value)) is not None:
            if isinstance(inner, FunctionType) and not _is_from(inner, _NUMERICAL):
                return self._function(value, inner, path)
            return self.take(inner, path, depth + 1)
        owner = getattr(value, "__self__", None)
        if owner is not None and not isinstance(owner, ModuleType):  # such as `prices.get`, which holds live data
            return self._unknown(value, path)
        if isinstance(value, np.ufunc | _C_FUNCTION | numba.types.Type) or inspect.isroutine(value):
            return Library(value)
        if not _is_from(type(value), _OPAQUE) and isinstance(type(value).__call__, FunctionType):
            return self.take(value.__call__, path, depth + 1)
        return self._unknown(value, path)

    def _function(self, value: Any, function: FunctionType, path: str) -> Any:
        """`value` is `function` itself, or wraps it."""
        code = function.__code__
        if shared := bytecode.outer_variables_assigned(code):
            return Refused(f"{code.co_name} assigns to {shared[0]}, which all calls and runs would share")
        if code.co_flags & inspect.CO_VARKEYWORDS:
            return Refused(f"{path} takes **keywords, which cannot be compiled")
        if modules := bytecode.imports(code):
            self.meets_randomness = True  # it may, unseen
            return Refused(f"{code.co_name} imports {modules[0]}, which cannot be compiled; import outside it")
        node = Function(code, callables.is_vectorized(value), numba_internals.divides_as_numpy(value))
        self._taken[id(value)] = value, node  # before what it refers to, which may lead back to it
        self._named.update(bytecode.attributes_read(code), bytecode.attributes_assigned(code))
        self.assigned.update(bytecode.attributes_assigned(code))

        def take(name: str, item: Any) -> Any:
            return self.take(item, path if code.co_filename == callables.SOURCE else name)

        defaults = function.__defaults__ or ()
        parameters = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        node.defaults = tuple(map(take, parameters, defaults))
        node.keyword_defaults = {name: take(name, item) for name, item in (function.__kwdefaults__ or {}).items()}
        references = {name: take(name, item) for name, item in _references(function).items()}
        node.closure = [references.pop(name, Refused(f"{name} has no value yet")) for name in code.co_freevars]
        node.globals = references
        return node

    def _compiled_only(self, value: Any) -> Library:
        self._runs_in_python = False
        return Library(value)

    def _random(self, cause: str) -> Refused:
        self.meets_randomness = True
        return Refused(f"{cause}; {unseeded.ADVICE}")

    def _unknown(self, value: Any, path: str) -> Refused:
        if _is_distribution(value):
            return Refused(
                f"{path} is a SciPy distribution; put its probabilities in an array first, "
                "and in place of rvs, which no seed can fix, draw from the rng passed in"
            )
        return Refused(
            f"{path} is a {type(value).__name__}, which compiled code cannot use; "
            "give it numbers, plain NumPy arrays, or tuples, lists, dicts or plain objects of those"
        )


def _references(function: FunctionType) -> dict[str, Any]:
    """The global and enclosed variables that a function reads."""
    code = function.__code__
    found = {name: function.__globals__[name] for name in bytecode.globals_read(code) if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            found[name] = cell.cell_contents
    return found


def _is_from(thing: Any, packages: Collection[str]) -> bool:
    return str(thing.__module__).partition(".")[0] in packages


def _is_distribution(value: Any) -> bool:
    """One of SciPy's, or a method of one."""
    return hasattr(type(value.__self__ if inspect.ismethod(value) else value), "rvs")


def _is_stub(function: FunctionType) -> bool:
    """Whether it only stands for code given to `numba.extending.overload`: its own body ignores the arguments."""
    return bytecode.ignores_arguments(function.__code__) and numba_internals.is_overloaded(function)


def _is_key(key: Any) -> bool:
    return all(map(_is_key, key)) if isinstance(key, tuple) else isinstance(key, int | float | str | np.number)


def _plain_key(key: Any) -> Any:
    """An equal key of no class of the user's."""
    if isinstance(key, tuple):
        return tuple(map(_plain_key, key))
    return key.value if isinstance(key, enum.Enum) else key
