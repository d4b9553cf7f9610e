"""Compiling a snapshot. The machine code is reused while the fingerprint is the same, and never kept on disk."""

from __future__ import annotations

import collections
import enum
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, NoReturn, TypeAlias

import numba
import numpy as np
from numba.extending import overload, typeof_impl

from fastrl.compilation import numba_internals
from fastrl.compilation.user_code import callables, idioms
from fastrl.compilation.user_code.checks import STAND_IN, checking_pipeline
from fastrl.compilation.user_code.explanations import is_ours, refusal, users_files
from fastrl.compilation.user_code.lookups import Lookup
from fastrl.compilation.user_code.snapshot import Function, Library, Object, Rebuilder, Refused, Snapshot, TupleClass

PlaceTable: TypeAlias = Callable[[Any], Any]  # copies an array to the device that will run the code

_MOST_IN_TUPLES = 256  # numba spells a tuple out, so it takes long to compile one of more numbers


def compile_function(snapshot: Snapshot, checked: bool, place_table: PlaceTable | None = None) -> Any:
    """A numba dispatcher. Checks may be left off only for arguments that the checked version has passed."""
    return _compile_once(snapshot, checked, place_table)


@functools.cache  # it tells a default from the same value given, so it gets every argument
def _compile_once(snapshot: Snapshot, checked: bool, place_table: PlaceTable | None) -> Any:
    return Compiler(checked, place_table=place_table)(snapshot.root)


def result_type(dispatcher: Any, arguments: tuple[Any, ...]) -> Any:
    """Compile for arguments like these, with any others left at their defaults."""
    return numba_internals.result_type(dispatcher, tuple(map(numba.typeof, arguments)))


class Compiler(Rebuilder):
    """Gives each node a form that numba takes as a constant."""

    def __init__(self, checked: bool = True, is_strict: bool = False, place_table: PlaceTable | None = None) -> None:
        super().__init__()
        self._place_table = place_table
        self._checked = checked
        self._is_strict = is_strict

    def build(self, node: Any) -> Any:
        built = super().build(node)
        if self._place_table and isinstance(built, np.ndarray):
            return self._place_table(built)
        return built

    def function(self, function: FunctionType, node: Function) -> Any:
        idioms.teach_numba()
        if not is_ours(node.code.co_filename):
            users_files.add(node.code.co_filename)
        _allow_keywords_by_position(function)
        dispatcher = numba.njit(function, **self._options(node))
        return _elementwise(dispatcher) if node.elementwise else dispatcher

    def _options(self, node: Function) -> dict[str, Any]:
        raises_on_zero_division = self._checked and not node.divides_by_zero and not node.elementwise
        options: dict[str, Any] = {
            "nogil": True,
            "forceinline": True,
            "fastmath": False,
            "boundscheck": self._checked,
            "error_model": "python" if raises_on_zero_division else "numpy",
        }
        if self._checked:
            options["pipeline_class"] = checking_pipeline(self._is_strict)
        return options | numba_internals.allocating_options()

    def value(self, node: Any) -> Any:
        match node:
            case Library():
                return node.value
            case Object() if _is_data(node):
                stand_in = _stand_in_class(node.name, tuple(node.attributes))
                return stand_in(*map(self, node.attributes.values()))
            case Object():
                return self.filled(ModuleType(node.name), node)  # numba reads a module's attributes while compiling
            case list():
                return _as_sequence(list(map(self, node)))
            case range():
                return np.array(node, np.int64)
            case dict():
                return Lookup({key: self(item) for key, item in node.items()}, _as_sequence)
            case frozenset():
                return Lookup(dict.fromkeys(node, True), _as_sequence)
        return node


@typeof_impl.register(Refused)  # type: ignore[untyped-decorator]
def _refuse(node: Refused, context: Any) -> NoReturn:
    """numba asks for the type of a constant only if the code uses it."""
    raise refusal(node.reason)


def _is_data(node: Any, enclosing: tuple[Object, ...] = ()) -> bool:
    """Whether it can be held in a tuple. Such objects can be chosen at run time, as in `firms[i].price`."""
    if isinstance(node, list | tuple):
        return all(_is_data(item, enclosing) for item in node)
    if not isinstance(node, Object):
        return not isinstance(node, Function | Library | Refused | TupleClass | range | slice)
    if not node.is_plain or not node.attributes or node in enclosing:
        return False
    if any(name.startswith("_") for name in node.attributes):  # a named tuple cannot have such fields
        return False
    return all(_is_data(item, (*enclosing, node)) for item in node.attributes.values())


@functools.cache
def _stand_in_class(name: str, fields: tuple[str, ...]) -> Any:
    kind = collections.namedtuple(name if name.isidentifier() else "Object", fields)  # type: ignore[misc]
    setattr(kind, STAND_IN, True)
    return kind


def _as_sequence(items: list[Any]) -> Any:
    """numba takes no global lists. Regular numbers become an array, and the rest a tuple.

    A short list of like tuples stays so, since an array would make floats of the whole numbers in them.
    """
    try:
        array = np.array(items)
    except (ValueError, TypeError):  # it is ragged
        return tuple(items)
    if array.dtype.kind not in "biufc" or any(map(_has_named_parts, items)):
        return tuple(items)
    are_tuples = bool(items) and all(isinstance(item, tuple) for item in items)
    if are_tuples and array.size <= _MOST_IN_TUPLES and len(set(map(numba.typeof, items))) == 1:
        return tuple(items)
    return array


def _has_named_parts(item: Any) -> bool:
    """An array would lose the names."""
    return hasattr(item, "_fields") or isinstance(item, enum.Enum)


def _allow_keywords_by_position(function: FunctionType) -> None:
    """numba ignores the defaults of keyword-only parameters, so make those ordinary ones."""
    code = function.__code__
    if not code.co_kwonlyargcount or code.co_flags & inspect.CO_VARARGS:
        return
    count = code.co_argcount + code.co_kwonlyargcount
    keywords = code.co_varnames[code.co_argcount : count]
    given = function.__kwdefaults__ or {}
    defaults = [given.get(name, Refused(f"{name} is not given")) for name in keywords]
    function.__code__ = code.replace(co_argcount=count, co_kwonlyargcount=0)
    function.__defaults__ = (*(function.__defaults__ or ()), *defaults)


_ON_NUMBERS = "def call({parameters}): return _scalar({parameters})"
_ON_ARRAYS = """
def call({parameters}):
    _arrays = _np.broadcast_arrays({arrays})
    return _np.array([_scalar({entries}) for _k in range(_arrays[0].size)]).reshape(_arrays[0].shape)
"""


def _elementwise(scalar: Any) -> FunctionType:
    """In place of `numba.vectorize`, whose loops ignore errors, such as an index out of range."""
    names = callables.parameter_names(scalar.py_func)
    blanks = {
        "parameters": ", ".join(names),
        "arrays": ", ".join(f"_np.asarray({name})" for name in names),
        "entries": ", ".join(f"_arrays[{position}].flat[_k]" for position in range(len(names))),
    }
    on_numbers = callables.written(_ON_NUMBERS.format_map(blanks), _scalar=scalar)
    on_arrays = callables.written(_ON_ARRAYS.format_map(blanks), _scalar=scalar, _np=np)

    def select(*argument_types: Any) -> FunctionType:
        has_array = any(isinstance(kind, numba.types.Array) for kind in argument_types)
        return on_arrays if has_array else on_numbers

    overload(on_numbers, strict=False)(select)
    return on_numbers
