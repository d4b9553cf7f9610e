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
import warnings
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import is_jitted

from fastrl.compilation import numba_internals
from fastrl.compilation.user_code import bytecode, callables, unseeded
from fastrl.compilation.user_code.explanations import is_installed, is_ours
from fastrl.compilation.user_code.snapshot import EnumClass, Function, Library, Object, Refused, Snapshot, TupleClass

_SCALARS = {type(None), bool, int, float, complex, str, bytes, range, slice, type(...)}
# Packages whose calls numba knows, and those whose objects are never looked into.
_NUMERICAL = {"numpy", "numba", "scipy", "math", "cmath", "builtins", "_operator", "_heapq"}
_OPAQUE = _NUMERICAL | {"pandas", "matplotlib"} | (sys.stdlib_module_names - {"types", "argparse"})
_UNREAD = _OPAQUE - sys.stdlib_module_names  # nor is the Python code of their functions
_OPERATORS = ("__len__", "__getitem__", "__iter__", "__contains__", "__bool__", "__add__", "__mul__")
_DEEPEST = 12  # data within data; a list may hold itself, and a property may make new objects without end
_MOST_LIBRARY_FUNCTIONS = 30
_C_FUNCTION: Any = ctypes.CFUNCTYPE(None).__base__
_MISSING = object()


def snapshot_of(function: Any, name: str) -> Snapshot:
    """`name` is what messages should call it."""
    walk = Walk()
    return walk.finish(walk.take(function, name))


class _Follower(NamedTuple):
    """An object that has been reached, and whose attributes are taken as the code names them."""

    take_attribute: Callable[[str], None]
    names_done: set[str]


class Walk:
    """Call `take` or `read` for each root, and then `finish`.

    Throughout, `path` is how the code reaches a value, for messages, and `depth` is how deep it lies in data.
    """

    def __init__(self, rewrite: Callable[[FunctionType], FunctionType] = lambda function: function) -> None:
        self._rewrite = rewrite
        self.assigned: set[str] = set()  # the attributes that the code assigns to
        self.arrays: dict[str, Any] = {}  # the live arrays that were copied, by path
        self._named: set[str] = set()  # the attributes that the code reads or assigns to
        self._followers: list[_Follower] = []
        self._nodes: dict[Hashable, Any] = {}  # by the id of the live value, so that each is copied once
        self._live_values: list[Any] = []  # held, so that no id is used again
        self._runs_in_python = True
        self._library_functions = 0

    def follow(self, take_attribute: Callable[[str], None]) -> None:
        """Have `take_attribute` called once for each attribute that the code names."""
        self._followers.append(_Follower(take_attribute, set()))

    def finish(self, root: Any) -> Snapshot:
        """An attribute may lead to more code, which names more attributes, so go on until none is new."""
        while any(follower.names_done != self._named for follower in self._followers):
            for follower in list(self._followers):
                for name in sorted(self._named - follower.names_done):
                    follower.names_done.add(name)
                    follower.take_attribute(name)
        return Snapshot(root, self._runs_in_python)

    def take(self, value: Any, path: str, depth: int = 0) -> Any:
        """The node for `value`."""
        if type(value) in _SCALARS:
            return value
        if depth > _DEEPEST:
            return Refused(f"{path} is nested too deeply")
        if isinstance(value, callables.Receiver):
            return self._receiver(value.owner, path, depth)
        if id(value) not in self._nodes:
            self._remember(value, self._copy(value, path, depth))
        return self._nodes[id(value)]

    def read(self, owner: Any, name: str, path: str, depth: int = 0) -> Any:
        """The node for an attribute. A property is computed now, once, so it must not be random."""
        held = inspect.getattr_static(owner, name, None)
        getter = held.fget if isinstance(held, property) else None
        within_reach = []
        if isinstance(getter, FunctionType):
            within_reach = [*getattr(owner, "__dict__", {}).values(), *references_of(getter).values()]

        def generator_states() -> bytes:
            return unseeded.global_states() + unseeded.states_among(within_reach) if getter else b""

        before = generator_states()
        try:
            with warnings.catch_warnings(action="ignore"):  # it may be a name that the code never uses on this owner
                value = getattr(owner, name, _MISSING)
        except Exception as error:
            return Refused(f"reading {path} raised {error!r}")
        if generator_states() != before:
            return self._random(f"{path} draws random numbers that no seed can fix")
        if value is _MISSING:
            return _MISSING
        return self.take(value, path, depth)

    def _remember(self, value: Any, node: Any, key: Hashable = None) -> None:
        self._live_values.append(value)
        self._nodes[key or id(value)] = node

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
        if value is sys:
            return self._unknown(value, path)
        if isinstance(value, ModuleType):
            return self._object(value, Object(value.__name__), path=value.__name__, depth=0)
        if isinstance(value, type):
            return self._class(value, path, depth)
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return self._named_tuple(value, path, depth)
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
        key = "receiver", id(owner)  # under its plain id, a callable object stands for a function
        if key not in self._nodes:
            self._remember(owner, self._object(owner, Object(type(owner).__name__), path, depth), key)
        return self._nodes[key]

    def _named_tuple(self, value: Any, path: str, depth: int) -> Object:
        kind = type(value)
        fields = {name: self.read(value, name, f"{path}.{name}", depth + 1) for name in kind._fields}
        node = Object(kind.__name__, kind=self.take(kind, path), attributes=fields)
        return self._object(value, node, path, depth)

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
        key = "enumeration", id(kind)
        if key not in self._nodes:
            values = {member.name: self.take(member.value, path, depth + 1) for member in kind}
            self._remember(kind, EnumClass(kind.__name__, isinstance(value, int), values), key)
        enumeration = self._nodes[key]
        attributes = {"value": enumeration.values[value.name]}
        node = Object(kind.__name__, is_plain=True, kind=enumeration, member=value.name, attributes=attributes)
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
        """`node`, which is filled with attributes when the walk is finished."""

        home = value if isinstance(value, ModuleType) else sys.modules.get(getattr(value, "__module__", ""))
        is_from_package = _is_package(getattr(home, "__file__", None) or "")

        def take_attribute(name: str) -> None:
            if name in node.attributes or name.startswith("__"):
                return
            if self._library_functions > _MOST_LIBRARY_FUNCTIONS and is_from_package:
                return
            if isinstance(node.kind, TupleClass) and hasattr(tuple, name):
                return
            if isinstance(node.kind, EnumClass) and (hasattr(int, name) or name in node.kind.values):
                return
            item = self.read(value, name, f"{path}.{name}", depth + 1)
            if item is not _MISSING:
                node.attributes[name] = item

        self.follow(take_attribute)
        return node

    def _callable(self, value: Any, path: str, depth: int) -> Any:
        if isinstance(value, FunctionType) and vars(value).get("reads_no_users_data"):
            return Library(value)
        if isinstance(value, FunctionType) and not _is_from(value, _UNREAD):
            if _is_stub(value):
                return self._compiled_only(value)
            return self._function(value, value, path)
        if numba_internals.is_intrinsic(value):
            return self._compiled_only(value)
        if _is_distribution(value):
            return self._unknown(value, path)
        inner = callables.unwrapped(value)
        if inner is not None:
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
        file = function.__code__.co_filename
        if _is_package(file) and not is_jitted(value) and self._leads_astray():
            return Refused(f"{path} leads deep into a library, which cannot be compiled")
        function = self._rewrite(function)
        code = function.__code__
        if shared := bytecode.outer_variables_assigned(code):
            return Refused(f"{code.co_name} assigns to {shared[0]}, which all calls and runs would share")
        if code.co_flags & inspect.CO_VARKEYWORDS:
            return Refused(f"{path} takes **keywords, which cannot be compiled")
        if modules := bytecode.imports(code):
            return Refused(f"{code.co_name} imports {modules[0]}, which cannot be compiled; import outside it")
        node = Function(code, callables.is_vectorized(value), numba_internals.divides_as_numpy(value))
        self._remember(value, node)  # before what it refers to, which may lead back to it
        self._named.update(bytecode.attributes_read(code), bytecode.attributes_assigned(code))
        self.assigned.update(bytecode.attributes_assigned(code))

        def take(name: str, item: Any) -> Any:
            is_our_wrapper = code.co_filename == callables.SOURCE  # whose names mean nothing to the user
            return self.take(item, path if is_our_wrapper else name)

        defaults = function.__defaults__ or ()
        parameters = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        node.defaults = tuple(map(take, parameters, defaults))
        node.keyword_defaults = {name: take(name, item) for name, item in (function.__kwdefaults__ or {}).items()}
        references = {name: take(name, item) for name, item in references_of(function).items()}
        node.closure = [references.pop(name, Refused(f"{name} has no value yet")) for name in code.co_freevars]
        node.globals = references
        return node

    def _leads_astray(self) -> bool:
        """Each function of a library names attributes that lead to more, and soon to all that is imported."""
        self._library_functions += 1
        return self._library_functions > _MOST_LIBRARY_FUNCTIONS

    def _compiled_only(self, value: Any) -> Library:
        """A function that the interpreter cannot run."""
        self._runs_in_python = False
        return Library(value)

    def _random(self, cause: str) -> Refused:
        return Refused(f"{cause}; {unseeded.ADVICE}")

    def _unknown(self, value: Any, path: str) -> Refused:
        if _is_distribution(value):
            return Refused(
                f"{path} is a SciPy distribution; put its probabilities in an array first, "
                "and in an agent or a simulator, replace rvs, which no seed can fix, by a draw from the rng passed in"
            )
        return Refused(
            f"{path} is a {type(value).__name__}, which compiled code cannot use; "
            "give it numbers, plain NumPy arrays, or tuples, lists, dicts or plain objects of those"
        )


def references_of(function: FunctionType) -> dict[str, Any]:
    """The global and enclosed variables that a function reads."""
    code = function.__code__
    found = {name: function.__globals__[name] for name in bytecode.globals_read(code) if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            found[name] = cell.cell_contents
    return found


def _is_package(file: str) -> bool:
    return is_installed(file) and not is_ours(file)


def _is_from(thing: Any, packages: Collection[str]) -> bool:
    return str(thing.__module__).partition(".")[0] in packages


def _is_distribution(value: Any) -> bool:
    """One of SciPy's, or a method of one."""
    return hasattr(type(value.__self__ if inspect.ismethod(value) else value), "rvs")


def _is_stub(function: FunctionType) -> bool:
    """Whether it only stands for code given to `numba.extending.overload`: its own body ignores the arguments."""
    return bytecode.ignores_arguments(function.__code__) and numba_internals.is_overloaded(function)


def _is_key(key: Any) -> bool:
    if isinstance(key, tuple):
        return all(map(_is_key, key))
    return isinstance(key, int | float | str | np.number)


def _plain_key(key: Any) -> Any:
    """An equal key of no class of the user's."""
    if isinstance(key, tuple):
        return tuple(map(_plain_key, key))
    return key.value if isinstance(key, enum.Enum) else key
