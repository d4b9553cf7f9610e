"""Taking a live instance of a user's class apart, into its code and its changing attributes."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Collection, Mapping
from types import FunctionType, MemberDescriptorType
from typing import Any

import numpy as np

from fastrl.compilation.user_code import bytecode, callables
from fastrl.compilation.user_code.hooks import functions_of
from fastrl.compilation.user_code.instances import Instance, Members
from fastrl.compilation.user_code.snapshot import Function, Refused
from fastrl.compilation.user_code.walk import Walk
from fastrl.core.errors import ModelError

_ABSENT = object()

# A cached property that is computed when each run first reads it, as in Python.
_CACHING_GETTER = """
def call(self):
    if not self._has_{name}:
        self._value_{name} = compute(self)
        self._has_{name} = True
    return self._value_{name}
"""


def freeze_instance(instance: Any, methods: Mapping[str, Any], originals: Mapping[str, Any] | None = None) -> Instance:
    """Take what `methods` can reach. If `instance` is a copy, `originals` has the arrays that its own came from.

    A property that cannot be compiled is computed once, now, and what it reads may then not change.
    """
    frozen = _Freezer(instance, (), originals or {}).freeze(methods)
    computed_once = [name for name in frozen.code.root.properties if not frozen.property_compiles(name)]
    if computed_once:
        frozen = _Freezer(instance, computed_once, originals or {}).freeze(methods)
    return frozen


class _Freezer:
    """Sorts the attributes that the code names into fields, methods, properties and constants."""

    def __init__(self, instance: Any, computed_once: Collection[str], originals: Mapping[str, Any]) -> None:
        self.instance = instance
        self.computed_once = computed_once
        self.originals = originals
        self.members = Members(type(instance).__name__)
        self.fields: dict[str, Any] = {}
        self.walk = Walk()

    def freeze(self, methods: Mapping[str, Any]) -> Instance:
        members = self.members
        for name, function in methods.items():
            members.methods[name] = self.walk.take(function, f"{members.name}.{name}")
        self.walk.follow(self._take)
        code = self.walk.finish(members)
        self._refuse_assignments()
        self._find_aliases()
        return Instance(code, copy.deepcopy(self.fields))

    def _refuse_assignments(self) -> None:
        """Only fields can be assigned to."""
        members = self.members
        for name in sorted(self.walk.assigned - self.fields.keys()):
            if name in members.properties or name in self.computed_once:
                raise ModelError(f"{members.name}.{name} is a property, which compiled code cannot assign to")
            if name in members.constants:
                raise ModelError(
                    f"{members.name}.{name} must be a number or an array of numbers, since it is assigned to; "
                    f"it starts as {getattr(self.instance, name)!r:.60}"
                )

    def _take(self, name: str) -> None:
        members = self.members
        path = f"{members.name}.{name}"
        held = inspect.getattr_static(self.instance, name, _ABSENT)
        if held is _ABSENT or name in members.methods or name.startswith("__"):
            return
        is_own = name in getattr(self.instance, "__dict__", ())
        if isinstance(held, property | functools.cached_property):
            self._take_property(name, held)
        elif is_own or isinstance(held, MemberDescriptorType) or not hasattr(held, "__get__"):
            self._take_value(name)
        elif isinstance(held, staticmethod | classmethod):
            members.constants[name] = self.walk.read(self.instance, name, path)
        else:
            self._take_method(name, held)

    def _take_method(self, name: str, held: Any) -> None:
        path = f"{self.members.name}.{name}"
        node = self.walk.take(held, path)
        if isinstance(node, Function):
            self.members.methods[name] = node
        elif isinstance(node, Refused):
            self.members.constants[name] = node
        else:
            self.members.constants[name] = Refused(f"{path} is no plain method")

    def _take_value(self, name: str) -> None:
        path = f"{self.members.name}.{name}"
        value = getattr(self.instance, name, Refused(f"{path} has no value yet"))
        if _is_field(value):
            self.fields[name] = _as_field(value)
        elif isinstance(value, Refused):
            self.members.constants[name] = value
        else:
            self.members.constants[name] = self.walk.take(value, path)

    def _take_property(self, name: str, held: Any) -> None:
        members = self.members
        path = f"{members.name}.{name}"
        getter: Any = held.fget if isinstance(held, property) else held.func
        if name not in self.computed_once:
            if isinstance(held, property):
                members.properties[name] = self.walk.take(getter, path)
                return
            if self._reserve_cache(name, getter):
                caching = callables.written(_CACHING_GETTER.format(name=name), compute=getter)
                members.properties[name] = self.walk.take(caching, path)
                return
        members.constants[name] = self.walk.read(copy.copy(self.instance), name, path)
        for used in _attributes_behind(getter, type(self.instance)):
            members.fixed[used] = f"{used} changes here, but {path} depends on it and cannot be compiled"

    def _reserve_cache(self, name: str, getter: FunctionType) -> bool:
        """Add the fields that a cached property is kept in, if its value can be a field."""
        try:
            sample = getter(copy.copy(self.instance))
        except Exception:  # it is computed again as a constant, and the fault is named then
            return False
        if not _is_field(sample):
            return False
        self.fields[f"_value_{name}"] = _as_field(sample)
        self.fields[f"_has_{name}"] = False
        return True

    def _find_aliases(self) -> None:
        """Each field is a separate copy, so a write to one would not show in another that shared its memory."""
        arrays = {name: value for name, value in self.fields.items() if isinstance(value, np.ndarray | list)}
        reachable = [(f"self.{name}", array) for name, array in arrays.items()]
        reachable += self.walk.arrays.items()
        for name, array in arrays.items():
            original = self.originals.get(name)
            for path, other in reachable:
                if path != f"self.{name}" and (_overlap(array, other) or _overlap(original, other)):
                    self.members.aliased[name] = (
                        f"self.{name} is written to, but shares its memory with {path}, which compiled code "
                        "cannot follow; use one name for it, or a copy if they are meant to be separate"
                    )


def _is_field(value: Any) -> bool:
    """Whether it is a number or a regular array of numbers. numba cannot hold an array of booleans in a record."""
    if not isinstance(value, int | float | np.generic | range) and type(value) not in (np.ndarray, list, tuple):
        return False
    if isinstance(value, list | tuple) and any(hasattr(item, "_fields") for item in value):
        return False
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        return False
    is_one_flag = array.dtype.kind == "b" and array.ndim == 0
    return array.dtype.kind in "iuf" or is_one_flag


def _as_field(value: Any) -> Any:
    """A lone number is given room for what Python could assign to it, and none of the user's classes."""
    if isinstance(value, np.floating):
        return np.float64(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return int(value)
    return value


def _overlap(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.shares_memory(first, second)
    return first is second


def _attributes_behind(getter: FunctionType, kind: type) -> list[str]:
    """Those that a property reads, itself or through the other methods and properties of its class."""
    functions = functions_of(kind)
    names = bytecode.attributes_read(getter.__code__)
    for name in names:  # the list grows as it is read
        if name in functions:
            names.extend(sorted(set(bytecode.attributes_read(functions[name].__code__)) - set(names)))
    return names
