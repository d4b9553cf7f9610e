"""How compiled code sees `self`: as a NumPy record, whose slots hold the attributes that can change.

One more field, the marker, holds nothing. Its name is part of the record's type, and leads to the
rest of the class.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numba

from fastrl.compilation import numba_internals
from fastrl.compilation.user_code.explanations import refusal

RELEASE = "_release"  # assigning to it frees what the slots hold


class Slot(NamedTuple):
    kind: Any  # the numba type
    offset: int  # in bytes, within the record
    is_fixed: bool  # it is never assigned to within a run, so references to it need no counting


@dataclass
class RecordClass:
    """The compiled members of a user's class. Methods and properties are dispatchers."""

    name: str
    methods: dict[str, Any]
    getters: dict[str, Any] = field(default_factory=dict)
    setters: dict[str, Any] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    slots: dict[str, Slot] = field(default_factory=dict)
    aliased: dict[str, str] = field(default_factory=dict)  # the arrays that may not be written to, and why


classes: dict[str, RecordClass] = {}  # by marker
_method_names: set[str] = set()  # those that numba has been told of


def register(marker: str, members: RecordClass) -> None:
    numba_internals.extend_record_attributes(_attribute_type)
    for name in members.methods.keys() - _method_names:
        numba_internals.register_method(numba.types.Record, name, functools.partial(_method_of, name))
        _method_names.add(name)
    classes[marker] = members


def class_of(kind: Any) -> RecordClass | None:
    """The class behind a numba type, if it is the type of a user's instance or of its generator."""
    if isinstance(kind, numba.types.Record):
        for name in kind.fields:
            if name in classes:
                return classes[name]
    return None


def _method_of(name: str, kind: Any) -> Any:
    members = class_of(kind)
    return members.methods.get(name) if members else None


def _attribute_type(kind: Any, name: str, type_of_constant: Callable[[Any], Any]) -> Any:
    """The type of a slot, a property or a constant. `checks` writes the code that reads them."""
    members = class_of(kind)
    if members is None or name in kind.fields or name in members.methods:
        return None
    if name in members.slots:
        return members.slots[name].kind
    if name in members.getters:
        return numba_internals.result_type(members.getters[name], (kind,))
    if name in members.constants:
        try:
            return type_of_constant(members.constants[name])
        except ValueError:
            raise refusal(f"{members.name}.{name} holds more than numbers, text and arrays") from None
    if name == RELEASE:
        return numba.types.boolean
    raise refusal(f"compiled code has no {members.name}.{name}")
