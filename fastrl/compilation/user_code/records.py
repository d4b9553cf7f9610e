"""How compiled code sees `self`: as a NumPy record, with a marker field that leads to the rest of its class."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numba
from numba.core.typing import templates

from fastrl.compilation.jit import register_method
from fastrl.compilation.user_code.explanations import refusal


class RecordClass(NamedTuple):
    name: str
    methods: dict[str, Any]  # dispatchers
    properties: dict[str, Any]  # dispatchers
    constants: dict[str, Any]
    aliased: dict[str, str]  # the arrays that may be replaced but not written to, and why
    fixed: dict[str, str]  # the attributes that may not change at all, and why


classes: dict[str, RecordClass] = {}  # by marker
_method_names: set[str] = set()


def register(marker: str, members: RecordClass) -> None:
    classes[marker] = members
    for name in members.methods.keys() - _method_names:
        _method_names.add(name)
        register_method(numba.types.Record, name, functools.partial(_method_of, name))


def class_of(kind: Any) -> RecordClass | None:
    """Of a numba type, if it is that of a user's instance."""
    if not isinstance(kind, numba.types.Record):
        return None
    return next((classes[field] for field in kind.fields if field in classes), None)


def _method_of(name: str, kind: Any) -> Any:
    members = class_of(kind)
    return members and members.methods.get(name)


@templates.infer_getattr
class _OtherAttributes(templates.AttributeTemplate):  # type: ignore[misc]
    """The types of properties and constants. `checks` writes the code for them."""

    key = numba.types.Record
    metadata = {"target": "cpu"}  # noqa: RUF012  # so that it comes before numba's own, which knows only fields

    def generic_resolve(self, kind: Any, name: str) -> Any:
        members = class_of(kind)
        if members is None or name in kind.fields or name in members.methods:
            return None
        if name in members.properties:
            return numba.typeof(members.properties[name]).get_call_type(self.context, (kind,), {}).return_type
        if name in members.constants:
            return self.context.resolve_value_type(members.constants[name])
        raise refusal(f"{members.name} has no attribute {name}; set it in __init__")
