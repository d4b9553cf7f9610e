"""Dicts and sets that compiled code can read, which numba does not offer for global data.

A key that is written out, as in `parameters["beta"]`, is looked up while compiling, so the values
may be of any types. Any other key is searched for at run time, among values of one type.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import models, overload, overload_method, register_model, typeof_impl

from fastrl.compilation import numba_internals
from fastrl.compilation.user_code.explanations import SHARED, refusal

_ABSENT = -1


class Lookup:
    """A dict, or a set as a dict's keys. `as_sequence` gives a list a form that numba takes."""

    def __init__(self, entries: dict[Any, Any], as_sequence: Callable[[list[Any]], Any]) -> None:
        numba_internals.allow_opaque_constants(_LookupType)
        self.entries = entries
        self._as_sequence = as_sequence

    @functools.cached_property
    def searchable(self) -> tuple[Any, Any]:
        """The keys in order, and their values."""
        kinds_of_key = {"text" if isinstance(key, str) else np.shape(key) for key in self.entries}
        if len(kinds_of_key) != 1:
            raise refusal("a dict or set is searched here, so it needs keys, and all of one kind")
        keys = sorted(self.entries)
        values = self._as_sequence([self.entries[key] for key in keys])
        if isinstance(keys[0], str):
            return tuple(keys), values
        return np.array(keys), values


class _LookupType(types.Dummy):  # type: ignore[misc]
    """Each lookup has a numba type of its own, so that the compiler can see its entries."""

    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup
        super().__init__(f"dict{id(lookup)}")


register_model(_LookupType)(models.OpaqueModel)
typeof_impl.register(Lookup)(lambda lookup, context: _LookupType(lookup))


# The searches, which are compiled. Each gives the position of a key among the sorted keys.


def _text_position(keys: Any, key: Any) -> int:
    for position in range(len(keys)):
        if keys[position] == key:
            return position
    return _ABSENT


def _number_position(keys: Any, key: Any) -> int:
    number = key + 0  # it may be a bool or an IntEnum
    position = int(np.searchsorted(keys, number))
    is_found = position < len(keys) and keys[position] == number
    return position if is_found else _ABSENT


def _tuple_position(keys: Any, key: Any) -> int:
    """Bisection, in lexicographic order."""
    if len(key) != keys.shape[1]:
        return _ABSENT
    low = 0
    high = len(keys)
    while low < high:
        middle = (low + high) // 2
        axis = 0
        while axis < len(key) and keys[middle, axis] == key[axis]:
            axis += 1
        if axis == len(key):
            return middle
        if keys[middle, axis] < key[axis]:
            low = middle + 1
        else:
            high = middle
    return _ABSENT


_compiled = functools.cache(numba.njit)


def _search(kind: _LookupType) -> tuple[Any, Any, Any]:
    """The function that finds a key's position, the keys and the values."""
    keys, values = kind.lookup.searchable
    if isinstance(keys, tuple):
        return _compiled(_text_position), keys, values
    if keys.ndim == 1:
        return _compiled(_number_position), keys, values
    return _compiled(_tuple_position), keys, values


# numba calls each of these with the types of the operands. It returns the function to compile for
# them, or None if the first is no lookup.


def _getitem(table: Any, key: Any) -> Any:
    if not isinstance(table, _LookupType):
        return None
    if isinstance(key, types.Literal) and key.literal_value in table.lookup.entries:
        value = table.lookup.entries[key.literal_value]
        return lambda table, key: value
    if isinstance(key, types.StringLiteral):
        raise refusal(f"the dict has no key {key.literal_value!r}")
    position_of, keys, values = _search(table)

    def find(table: Any, key: Any) -> Any:
        position = position_of(keys, key)
        if position == _ABSENT:
            raise KeyError("a dict lacks the key asked for")
        return values[position]

    return find


def _get(table, key, default=None):  # type: ignore[no-untyped-def]  # numba compares it with the lambdas' signatures
    if isinstance(key, types.Literal):
        if key.literal_value in table.lookup.entries:
            value = table.lookup.entries[key.literal_value]
            return lambda table, key, default=None: value
        return lambda table, key, default=None: default
    return lambda table, key, default=None: table[key] if key in table else default  # noqa: SIM401


def _contains(table: Any, key: Any) -> Any:
    if not isinstance(table, _LookupType):
        return None
    if isinstance(key, types.Literal) or not table.lookup.entries:
        found = getattr(key, "literal_value", None) in table.lookup.entries
        return lambda table, key: found
    position_of, keys, _ = _search(table)
    return lambda table, key: position_of(keys, key) != _ABSENT


def _length(table: Any) -> Any:
    if not isinstance(table, _LookupType):
        return None
    length = len(table.lookup.entries)
    return lambda table: length


def _setitem(table: Any, key: Any, value: Any) -> None:
    if isinstance(table, _LookupType):
        raise refusal(f"this dict {SHARED}")


overload(operator.getitem, prefer_literal=True, strict=False)(_getitem)
overload(operator.contains, prefer_literal=True, strict=False)(_contains)
overload(operator.setitem, strict=False)(_setitem)
overload(len, strict=False)(_length)
overload_method(_LookupType, "get", prefer_literal=True)(_get)
