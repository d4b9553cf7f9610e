"""How compiled code sees `self`: as a NumPy record of the attributes that can change.

One more field, the marker, holds nothing. Its name is part of the record's type, and leads to the
rest of the class.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba

from fastrl.compilation import numba_internals
from fastrl.compilation.user_code.explanations import refusal


class RecordClass(NamedTuple):
    """The compiled members of a user's class."""

    name: str
    methods: dict[str, Any]  # dispatchers
    properties: dict[str, Any]  # dispatchers
    constants: dict[str, Any]
    aliased: dict[str, str]  # the arrays that may be replaced but not written to, and why
    fixed: dict[str, str]  # the attributes that may not change at all, and why


classes: dict[str, RecordClass] = {}  # by marker
_method_names: set[str] = set()  # those that numba has been told of


def register(marker: str, members: RecordClass) -> None:
    numba_internals.extend_record_attributes(_attribute_type)
    for name in members.methods.keys() - _method_names:
        numba_internals.register_method(numba.types.Record, name, functools.partial(_method_of, name))
        _method_names.add(name)
    classes[marker] = members


def class_of(kind: Any) -> RecordClass | None:
    """The class behind a numba type, if it is the type of a user's instance."""
    if isinstance(kind, numba.types.Record):
        for field in kind.fields:
            if field in classes:
                return classes[field]
    return None


def _method_of(name: str, kind: Any) -> Any:
    members = class_of(kind)
    return members.methods.get(name) if members else None


def _attribute_type(kind: Any, name: str, type_of_constant: Callable[[Any], Any]) -> Any:
    """The type of a property or a constant. `checks` writes the code that reads them."""
    members = class_of(kind)
    if members is None or name in kind.fields or name in members.methods:
        return None
    if name in members.properties:
        return numba_internals.result_type(members.properties[name], (kind,))
    if name in members.constants:
        return type_of_constant(members.constants[name])
    raise refusal(f"{members.name} has no attribute {name}; set it in __init__")
