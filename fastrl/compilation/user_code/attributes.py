"""The attributes of a user's object that compiled code can change, and their numba types.

A type holds no size, so that another number of arms compiles nothing again.
"""

from __future__ import annotations

from collections.abc import Iterable
from types import MemberDescriptorType
from typing import Any

import numpy as np
from numba import types

from fastrl.compilation.user_code import generator

_LONGEST_TUPLE = 8  # a longer one is data, and is held as an array
_UNKNOWN = types.undefined  # the items of an empty list
_NUMBERS = (types.boolean, types.int64, types.float64)  # each has room for those before it


def attributes_of(instance: Any) -> dict[str, Any]:
    """Its own, whether they are in a dict or in slots."""
    found = dict(getattr(instance, "__dict__", {}))
    for kind in type(instance).__mro__:
        for name, member in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(member, MemberDescriptorType) and hasattr(instance, name):
                found[name] = getattr(instance, name)
    return found


def type_of(value: Any) -> Any:
    """None if compiled code cannot hold such a value."""
    kind = type(value)
    if kind is np.ndarray:
        if value.dtype.kind not in "biuf" or value.dtype == np.float16 or not value.ndim:
            return None
        return types.Array(getattr(types, value.dtype.name), value.ndim, "C" if value.flags.c_contiguous else "A")
    if isinstance(value, bool | np.bool_):
        return types.boolean
    if kind is int or isinstance(value, np.integer):
        return types.int64 if -(2**63) <= value < 2**63 else None
    if kind is float or isinstance(value, np.floating):
        return types.float64
    if kind is list:
        item = _common_type(value)
        return item and types.List(item)
    if kind is tuple and 0 < len(value) <= _LONGEST_TUPLE:
        items = list(map(type_of, value))
        return types.Tuple.from_types(items) if all(item in _NUMBERS for item in items) else None
    if kind is np.random.Generator:
        return generator.TYPE
    return None


def _common_type(items: list[Any]) -> Any:
    numbers = {type(item): item for item in items}
    are_plain = numbers.keys() <= {bool, float, np.float64}
    return joined(map(type_of, numbers.values() if are_plain else items))


def joined(kinds: Iterable[Any]) -> Any:
    """The type with room for all of these, or None."""
    whole = _UNKNOWN
    for kind in set(kinds):
        whole = whole and kind and _join(whole, kind)
    return whole


def _join(one: Any, other: Any) -> Any:
    if one == other or other == _UNKNOWN:
        return one
    if one == _UNKNOWN:
        return other
    if one in _NUMBERS and other in _NUMBERS:
        return max(one, other, key=_NUMBERS.index)
    if isinstance(one, types.List) and isinstance(other, types.List):
        item = _join(one.dtype, other.dtype)
        return item and types.List(item)
    if isinstance(one, types.BaseTuple) and isinstance(other, types.BaseTuple) and len(one) == len(other):
        return types.Tuple.from_types(list(map(_join, one, other)))
    if isinstance(one, types.Array) and isinstance(other, types.Array) and one.copy(layout=other.layout) == other:
        return one.copy(layout="A")
    return None


def settled(kind: Any) -> Any:
    """A list that was never seen with items is taken to hold floats."""
    if isinstance(kind, types.List):
        return types.List(settled(kind.dtype))
    return types.float64 if kind == _UNKNOWN else kind


def has_room(held: Any, given: Any) -> bool:
    """Whether storing a `given` where a `held` is kept loses nothing."""
    given = types.unliteral(given)
    if isinstance(given, types.Integer):
        return held in _NUMBERS[1:]
    if isinstance(given, types.Float):
        return bool(held == types.float64)
    if isinstance(given, types.BaseTuple) and isinstance(held, types.BaseTuple):
        return len(held) == len(given) and all(map(has_room, held, given))
    if isinstance(given, types.List) and isinstance(held, types.List):
        return bool(held.dtype == given.dtype)
    if isinstance(given, types.Array) and isinstance(held, types.Array):
        return (
            given.mutable
            and (given.dtype, given.ndim) == (held.dtype, held.ndim)
            and held.layout in ("A", given.layout)
        )
    return bool(held == given or (given == types.boolean and held in _NUMBERS))


def as_array(value: Any, kind: Any) -> Any:
    """The first value of an attribute, in the form that `copying` reads. None if it has no such form."""
    depth = 0
    while isinstance(kind, types.List):
        kind = kind.dtype
        depth += 1
    if kind == generator.TYPE:
        return None
    if isinstance(kind, types.BaseTuple):
        depth += 1
        kind = joined(kind)
    try:
        array = np.array([value], str(getattr(kind, "dtype", kind)), order="C")
    except ValueError:  # it is ragged
        return None
    missing_axes = 1 + depth + getattr(kind, "ndim", 0) - array.ndim  # beneath an empty list
    return array.reshape(array.shape + (0,) * missing_axes)


def copying(kind: Any, source: str) -> str:
    """Source code for a fresh value of this type, from that for an item of the array."""
    if isinstance(kind, types.Array):
        return f"{source}.copy()"
    if isinstance(kind, types.List):
        item = f"item{len(str(kind))}"  # a name for each depth
        return f"[{copying(kind.dtype, item)} for {item} in {source}]"
    if isinstance(kind, types.BaseTuple):
        casts = {types.boolean: "bool", types.int64: "int", types.float64: "float"}
        return "(" + "".join(f"{casts[item]}({source}[{place}]), " for place, item in enumerate(kind)) + ")"
    return source


def blank(kind: Any) -> Any:
    """What stands for an attribute that a run has yet to set."""
    if isinstance(kind, types.Array):
        return np.zeros((0,) * kind.ndim)
    if isinstance(kind, types.BaseTuple):
        return (0,) * len(kind)
    return [] if isinstance(kind, types.List) else 0
