"""An instance of a user's class, as a snapshot of its code and the attributes that each run starts from."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from types import FunctionType, MemberDescriptorType
from typing import Any

import numpy as np

from fastrl.compilation.user_code import bytecode, callables, records
from fastrl.compilation.user_code.compiling import Compiler, result_type
from fastrl.compilation.user_code.explanations import explained
from fastrl.compilation.user_code.hooks import functions_of
from fastrl.compilation.user_code.snapshot import Function, Refused, Snapshot
from fastrl.compilation.user_code.walk import Walk
from fastrl.core.errors import ModelError

_CACHING_GETTER = """
def call(self):
    if not self._has_{name}:
        self._value_{name} = compute(self)
        self._has_{name} = True
    return self._value_{name}
"""


@dataclass(eq=False)
class Members:
    """The part of an instance that all runs share. The last two are as in `RecordClass`."""

    name: str
    methods: dict[str, Any] = field(default_factory=dict)
    properties: dict[str, Any] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    aliased: dict[str, str] = field(default_factory=dict)
    fixed: dict[str, str] = field(default_factory=dict)


@dataclass(eq=False)
class Instance:
    code: Snapshot  # of its `Members`
    fields: dict[str, Any]  # numbers and arrays. They are no part of the fingerprint, so a sweep compiles once

    @property
    def name(self) -> str:
        return self.code.root.name

    @property
    def marker(self) -> str:
        return f"_class_{self.code.fingerprint}"

    def has(self, method: str) -> bool:
        return method in self.code.root.methods

    def new_record(self) -> Any:
        """An array of one record, which compiled methods take as `self`."""
        arrays = {name: np.asarray(value) for name, value in self.fields.items()}
        layout = [(name, array.dtype, array.shape) for name, array in arrays.items()]
        record = np.zeros(1, np.dtype([*layout, (self.marker, np.int8)], align=True))
        for name, array in arrays.items():
            record[name] = array
        return record

    def compiled(self) -> records.RecordClass:
        if self.marker not in records.classes:
            members: Members = self.code.root
            compiler = Compiler()
            methods, properties, constants = (
                {name: compiler(node) for name, node in nodes.items()}
                for nodes in (members.methods, members.properties, members.constants)
            )
            compiled = records.RecordClass(self.name, methods, properties, constants, members.aliased, members.fixed)
            records.register(self.marker, compiled)
        return records.classes[self.marker]

    def result_type(self, method: str, *arguments: Any) -> Any:
        """Compile a method for arguments like these now, so that a fault is reported before any work."""
        try:
            return self._compile(self.compiled().methods[method], arguments)
        except ModelError as error:
            for name, constant in self.code.root.constants.items():
                if isinstance(constant, str | None) and f"self.{name}" in str(error):
                    raise ModelError(
                        f"{error}. Perhaps {self.name}.{name} must be a number, not {constant!r}"
                    ) from None
            raise

    def compiles(self, name: str) -> bool:
        """Whether this property does."""
        try:
            self._compile(self.compiled().properties[name], ())
        except ModelError:
            return False
        return True

    def _compile(self, dispatcher: Any, arguments: tuple[Any, ...]) -> Any:
        if isinstance(dispatcher, Refused):
            raise ModelError(f"{self.name} cannot be compiled: {dispatcher.reason}")
        with explained(self.name):
            return result_type(dispatcher, (self.new_record()[0], *arguments))


def freeze_instance(instance: Any, methods: Mapping[str, Any], originals: Mapping[str, Any] | None = None) -> Instance:
    """Take what `methods` can reach. If `instance` is a copy, `originals` has the arrays that its own came from."""
    frozen = _Freezer(instance, (), originals or {}).freeze(methods)
    if computed_once := [name for name in frozen.code.root.properties if not frozen.compiles(name)]:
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
        for name in sorted(self.walk.assigned - self.fields.keys()):
            if name in members.properties or name in self.computed_once:
                raise ModelError(f"{members.name}.{name} is a property, which compiled code cannot assign to")
            if name in members.constants:
                raise ModelError(
                    f"{members.name}.{name} must be a number or an array of numbers, since it is assigned to; "
                    f"it starts as {getattr(self.instance, name)!r:.60}"
                )
        self._find_aliases()
        return Instance(code, copy.deepcopy(self.fields))

    def _take(self, name: str) -> None:
        members = self.members
        path = f"{members.name}.{name}"
        held = inspect.getattr_static(self.instance, name, members)
        if held is members or name in members.methods or name.startswith("__"):
            return
        is_own = name in getattr(self.instance, "__dict__", ())
        if isinstance(held, property | functools.cached_property):
            self._take_property(name, held)
        elif is_own or isinstance(held, MemberDescriptorType) or not hasattr(held, "__get__"):
            self._take_value(name)
        elif isinstance(held, staticmethod | classmethod):
            members.constants[name] = self.walk.read(self.instance, name, path)
        elif isinstance(node := self.walk.take(held, path), Function):
            members.methods[name] = node
        else:
            members.constants[name] = node if isinstance(node, Refused) else Refused(f"{path} is no plain method")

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
        if name not in self.computed_once and isinstance(held, property):
            members.properties[name] = self.walk.take(getter, path)
            return
        if name not in self.computed_once:
            with contextlib.suppress(Exception):  # it is computed again below, where a fault is named
                if _is_field(sample := getter(copy.copy(self.instance))):
                    self.fields[f"_value_{name}"] = _as_field(sample)
                    self.fields[f"_has_{name}"] = False
                    caching = callables.written(_CACHING_GETTER.format(name=name), compute=getter)
                    members.properties[name] = self.walk.take(caching, path)
                    return
        members.constants[name] = self.walk.read(copy.copy(self.instance), name, path)
        for used in _attributes_behind(getter, type(self.instance)):
            members.fixed[used] = f"{used} changes here, but {path} depends on it and cannot be compiled"

    def _find_aliases(self) -> None:
        """Each field is a separate copy, so a write to one would not show in another that shared its memory."""
        arrays = {name: value for name, value in self.fields.items() if isinstance(value, np.ndarray | list)}
        others = [(f"self.{name}", array) for name, array in arrays.items()] + list(self.walk.arrays.items())
        for (name, array), (path, other) in itertools.product(arrays.items(), others):
            if path != f"self.{name}" and (_overlap(array, other) or _overlap(self.originals.get(name), other)):
                self.members.aliased[name] = (
                    f"self.{name} is written to, but shares its memory with {path}, which compiled code cannot follow; "
                    "use one name for it, or a copy if they are meant to be separate"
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
    return array.dtype.kind in "iuf" or (array.dtype.kind == "b" and array.ndim == 0)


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
    for name in names:
        if name in functions:
            names.extend(sorted(set(bytecode.attributes_read(functions[name].__code__)) - set(names)))
    return names
