"""Taking a live instance of a user's class apart, into its code and its changing attributes."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from types import MemberDescriptorType
from typing import Any

import numpy as np
from numba import types

from fastrl.compilation.user_code import attributes, generator, rewriting
from fastrl.compilation.user_code.explanations import NotCompilable
from fastrl.compilation.user_code.instances import Instance, Members
from fastrl.compilation.user_code.snapshot import Function, Refused
from fastrl.compilation.user_code.walk import Walk

_ABSENT = object()


def freeze_instance(instance: Any, drivers: Sequence[tuple[Any, int]], seen: Mapping[str, set[Any]]) -> Instance:
    """Take what the drivers can reach. `seen` has the types that the attributes took on in the interpreter."""
    return _Freezer(instance, seen).freeze(drivers)


class _Freezer:
    """Sorts the attributes that the code names into slots, methods, properties and constants."""

    def __init__(self, instance: Any, seen: Mapping[str, set[Any]]) -> None:
        self.instance = instance
        self.seen = seen
        self.members = Members(type(instance).__name__)
        self.first_values: dict[str, Any] = {}
        self.walk = Walk(rewriting.rewritten)

    def freeze(self, drivers: Sequence[tuple[Any, int]]) -> Instance:
        members = self.members
        members.drivers = [(self.walk.take(function, members.name), rng) for function, rng in drivers]
        self.walk.follow(self._take)
        snapshot = self.walk.finish(members)
        members.assigned = sorted(self.walk.assigned)
        self._find_aliases()
        return Instance(snapshot, self.first_values)

    def _take(self, name: str) -> None:
        path = f"{self.members.name}.{name}"
        kind = type(self.instance)
        held = rewriting.parent_member(kind, name) or inspect.getattr_static(self.instance, name, _ABSENT)
        if name.startswith("__") or (held is _ABSENT and name not in self.seen):
            return
        is_own = name in getattr(self.instance, "__dict__", ())
        if isinstance(held, property):
            self.members.getters[name] = self.walk.take(held.fget, path)
            if held.fset:
                self.members.setters[name] = self.walk.take(held.fset, path)
        elif is_own or isinstance(held, MemberDescriptorType) or not hasattr(held, "__get__"):
            self._take_value(name, path)
        elif isinstance(held, staticmethod | classmethod):
            self.members.constants[name] = self.walk.take(held.__get__(None, kind), path)
        else:
            self._take_method(name, held, path)

    def _take_method(self, name: str, held: Any, path: str) -> None:
        node = self.walk.take(held, path) if callable(held) else Refused(f"{path} is a {type(held).__name__}")
        if isinstance(node, Function):
            self.members.methods[name] = node
        else:
            self.members.constants[name] = node if isinstance(node, Refused) else Refused(f"{path} is no plain method")

    def _take_value(self, name: str, path: str) -> None:
        value = getattr(self.instance, name, _ABSENT)
        kinds = self.seen.get(name, set()) | ({attributes.type_of(value)} if value is not _ABSENT else set())
        kind = attributes.settled(attributes.joined(kinds)) if kinds else None
        if kind == generator.TYPE and value is _ABSENT:  # the rng that was passed in, kept for later
            self.members.kinds[name] = kind
            return
        if isinstance(kind, types.BaseTuple) and len(kinds) == 1 and name not in self.walk.assigned:
            kind = types.UniTuple(attributes.joined(kind), len(kind))  # so that any index can read it
        first = (
            None if kind is None else attributes.as_array(attributes.blank(kind) if value is _ABSENT else value, kind)
        )
        if first is not None:
            self.members.kinds[name] = kind
            self.first_values[name] = first
        elif value is _ABSENT:
            self.members.constants[name] = Refused(f"{path} holds more than numbers, arrays or lists of one type")
        else:
            self.members.constants[name] = self.walk.take(value, path)

    def _find_aliases(self) -> None:
        """Each slot is a separate copy, so a write to one would not show in another that shared its memory."""
        held = {name: getattr(self.instance, name, None) for name in self.first_values}
        held = {name: value for name, value in held.items() if isinstance(value, np.ndarray | list)}
        reachable = [*((f"self.{name}", value) for name, value in held.items()), *self.walk.arrays.items()]
        for name, value in held.items():
            for path, other in reachable:
                if path != f"self.{name}" and _overlap(value, other):
                    self.members.aliased[name] = f"self.{name} shares its memory with {path}"
                    if isinstance(value, list):
                        raise NotCompilable(self.members.aliased[name])


def _overlap(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.shares_memory(first, second)
    return first is second
