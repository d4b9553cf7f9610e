"""Parameters as compiled code takes them. They are arguments and not constants, so new values compile nothing."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import operator
from typing import Any

from numba import types
from numba.extending import overload

from fastrl.compilation.user_code.explanations import refusal

_serial_numbers = itertools.count()


def compiled_form(parameters: Any) -> Any:
    """A dict or a dataclass becomes a named tuple, which is read as the original is."""
    if isinstance(parameters, dict):
        return _record(tuple(parameters), True, *map(compiled_form, parameters.values()))
    if hasattr(parameters, "_fields"):
        return _record(parameters._fields, False, *map(compiled_form, parameters))
    if isinstance(parameters, tuple):
        return tuple(map(compiled_form, parameters))
    if dataclasses.is_dataclass(parameters):
        names = tuple(field.name for field in dataclasses.fields(parameters))
        return _record(names, False, *(compiled_form(getattr(parameters, name)) for name in names))
    return parameters


def _record(names: tuple[str, ...], has_keys: bool, *items: Any) -> Any:
    return _record_class(names, has_keys)(*items)


@functools.cache
def _record_class(names: tuple[str, ...], has_keys: bool) -> Any:
    """numba tells named tuples apart by their class's name, so each has its own."""
    fields = [f"item{place}" for place in range(len(names))] if has_keys else names
    new_class: Any = collections.namedtuple
    kind = new_class(f"Parameters{next(_serial_numbers)}", fields, rename=True)
    kind.parameter_keys = names if has_keys else ()
    kind.__reduce__ = lambda record: (_record, (names, has_keys, *record))
    return kind


def look_up(record, key):  # type: ignore[no-untyped-def]
    """numba wants its signature to be that of what it returns, annotations included."""
    keys = getattr(getattr(record, "instance_class", None), "parameter_keys", ())
    if not (keys and isinstance(key, types.StringLiteral)):
        return None
    if key.literal_value not in keys:
        raise refusal(f"the parameters have no key {key.literal_value!r}, only {list(keys)}")
    place = keys.index(key.literal_value)
    return lambda record, key: record[place]


overload(operator.getitem, prefer_literal=True, jit_options={"forceinline": True})(look_up)
