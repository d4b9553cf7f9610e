"""Compiling users' plain functions and classes.

Each is compiled from a snapshot of its code and of everything that it refers to, with index checks
on, and is never cached on disk. A snapshot is reused only while its fingerprint is the same, so an
edit, or a notebook cell run again, never runs stale code.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import hashlib
import inspect
import itertools
import linecache
import pickle
import re
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import is_jitted

from fastrl.core.errors import ModelError
from fastrl.core.jit import register_method

_functions: dict[str, Any] = {}
_classes: dict[str, dict[str, Any]] = {}  # methods, by the marker field of the class's record
_method_names: set[str] = set()
_files: set[str] = set()


def compile_function(function: Any, checked: bool = True) -> Any:
    """A numba dispatcher for a plain function and the plain functions that it calls.

    Checks may be left off only for arguments on which the checked version has already run.
    """
    function = function.py_func if is_jitted(function) else function
    if not isinstance(function, FunctionType):
        raise ModelError(f"expected a plain function, written with def or lambda, not {function!r}")
    key = hashlib.sha256(repr((_describe(function, ()), checked)).encode()).hexdigest()
    if key not in _functions:
        _functions[key] = _snapshot(function, {}, checked)
    return _functions[key]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _references(function: FunctionType) -> dict[str, Any]:
    names = {step.argval for step in _instructions(function.__code__) if step.opname == "LOAD_GLOBAL"}
    found = {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())}
    return found | dict(
        zip(function.__code__.co_freevars, (c.cell_contents for c in function.__closure__ or ()), strict=True)
    )


def _is_plain(value: Any) -> bool:
    return isinstance(value, FunctionType) and value.__module__.partition(".")[0] not in ("numpy", "numba", "scipy")


def _describe(value: Any, within: tuple[Any, ...], attributes: tuple[str, ...] = ()) -> Any:
    if any(value is outer for outer in within):
        return None
    if _is_plain(value):
        code = value.__code__
        names = tuple(
            sorted({step.argval for step in _instructions(code) if step.opname in ("LOAD_ATTR", "LOAD_METHOD")})
        )
        steps = [(step.opname, step.arg, step.argrepr.partition(" at 0x")[0]) for step in _instructions(code)]
        used = {name: _describe(item, (*within, value), names) for name, item in _references(value).items()}
        return (
            code.co_filename,
            code.co_firstlineno,
            code.co_argcount,
            steps,
            used,
            _describe(value.__defaults__, within),
        )
    if isinstance(value, ModuleType):  # numba freezes `module.name` too
        return value.__name__, [_describe(vars(value).get(name), (*within, value), attributes) for name in attributes]
    if isinstance(value, np.ndarray | tuple):
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
            return hashlib.sha256(pickle.dumps(value)).hexdigest()
    return repr(value)


def _snapshot(function: FunctionType, made: dict[FunctionType, Any], checked: bool) -> Any:
    def frozen(value: Any) -> Any:
        if _is_plain(value):
            return made[value] if value in made else _snapshot(value, made, checked)
        if isinstance(value, list | range) and np.asarray(value, object).ndim:  # numba takes no global lists
            with contextlib.suppress(ValueError):
                return np.array(value)
        return value.copy() if isinstance(value, np.ndarray) else value

    code, references = function.__code__, _references(function)
    _refuse_global_randomness(function, references)
    _files.add(code.co_filename)
    names, cells = (
        {"__builtins__": __builtins__, "__name__": function.__module__},
        tuple(CellType() for _ in code.co_freevars),
    )
    copy = FunctionType(code, names, function.__name__, function.__defaults__, cells)
    made[function] = numba.njit(
        copy,
        nogil=True,
        boundscheck=checked,
        forceinline=True,
        fastmath=False,
        error_model="python" if checked else "numpy",
    )
    names.update({name: frozen(value) for name, value in references.items()})
    for name, cell in zip(code.co_freevars, cells, strict=True):
        cell.cell_contents = names[name]
    return made[function]


def _refuse_global_randomness(function: FunctionType, references: dict[str, Any]) -> None:
    for step, following in itertools.pairwise(_instructions(function.__code__)):
        module = references.get(step.argval) if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else None
        name = f"{module.__name__}.{following.argval}" if isinstance(module, ModuleType) else ""
        if name.startswith(("numpy.random", "random.")):
            raise ModelError(
                f"{function.__qualname__} uses {name}, which no seed can fix; draw only from the rng passed in"
            )


class Record(NamedTuple):
    """An instance's attributes as a NumPy record, and its methods compiled to take such a record as `self`."""

    value: Any  # an array of one record
    methods: dict[str, Any]


def compile_instance(instance: Any, required: dict[str, str], python_only: tuple[str, ...] = ()) -> Record:
    """`required` gives each method that must exist, with its parameters."""
    kind = type(instance)
    if inspect.isclass(instance):
        raise ModelError(f"pass an instance, {instance.__name__}(), and not the class")
    functions = {
        name: f
        for name, f in inspect.getmembers(kind, inspect.isfunction)
        if name[:2] != "__" and name not in python_only
    }
    for name, parameters in required.items():
        if name not in functions or functions[name].__code__.co_argcount != parameters.count(",") + 1:
            raise ModelError(f"{kind.__name__} needs a method {name}({parameters})")
    methods = {name: compile_function(function) for name, function in functions.items()}
    marker = f"_class{hash(tuple(methods.items())) % 2**64}"
    _classes[marker] = methods
    for name in methods.keys() - _method_names:
        _method_names.add(name)
        register_method(numba.types.Record, name, functools.partial(_method_of, name))
    used = {step.argval for function in functions.values() for step in _instructions(function.__code__)}
    fields = {}
    for name in dir(instance):
        if name in used | {"means"} and not callable(value := getattr(instance, name)):
            with contextlib.suppress(ValueError):
                if (array := np.asarray(value)).dtype.kind in "biuf":
                    fields[name] = array
            if name in fields and fields[name].dtype == np.bool_ and fields[name].ndim:
                raise ModelError(
                    f"{kind.__name__}.{name} is an array of booleans, which numba cannot hold there; use 0 and 1"
                )
            if name not in fields:
                raise ModelError(f"{kind.__name__}.{name} must be a number or an array of numbers, not {value!r}")
    record = np.zeros(
        1, np.dtype([*((name, a.dtype, a.shape) for name, a in fields.items()), (marker, np.int8)], align=True)
    )
    for name, array in fields.items():
        record[name] = array
    return Record(record, methods)


def _method_of(name: str, record: Any) -> Any:
    return next((_classes[field].get(name) for field in record.fields if field in _classes), None)


def refuse_truncation(dispatchers: Any) -> None:
    """numba would silently drop the fraction of a float stored in an attribute that began as whole numbers."""
    for dispatcher in dispatchers:
        for result in dispatcher.overloads.values():
            notes = result.type_annotation
            for statement in (line for block in notes.blocks.values() for line in block.body):
                kind = type(statement).__name__
                if kind in ("SetAttr", "SetItem", "StaticSetItem"):
                    target = notes.typemap[statement.target.name]
                    held = target.typeof(statement.attr) if kind == "SetAttr" else target
                    stored = notes.typemap[statement.value.name]
                    held, stored = (getattr(side, "dtype", side) for side in (held, stored))
                    whole = isinstance(held, numba.types.Integer | numba.types.Boolean)
                    if (
                        whole
                        and isinstance(stored, numba.types.Float)
                        and (kind == "SetAttr" or isinstance(target, numba.types.NestedArray))
                    ):
                        cause = (
                            "a fraction is stored in an attribute that began as whole numbers; start it as 0.0, not 0"
                        )
                        raise ModelError(_located(statement.loc.filename, statement.loc.line, cause))


@contextlib.contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn numba's pages of compiler output, and faults while users' code runs, into one `ModelError`."""
    try:
        yield
    except (NumbaError, UnsupportedBytecodeError) as error:
        text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
        boilerplate = r"Failed in |No implem|During:|File |>>>|There are \d|- Of which|Overload |With arg|Rejected as"
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        causes = [line for line in lines if not re.match(boilerplate, line)] or lines
        missing = re.findall(r">>> (.*)", text)
        cause = f"numba cannot do {missing[-1]}" if missing and "No match" in text else causes[0]
        cause = re.sub(r"Record\(.*?;(True|False)\)", "self", cause)[:200]
        for file, line in re.findall(r'File "(.*?)", line (\d+)', text):
            if file := next((known for known in _files if known.endswith(file.lstrip("./"))), ""):
                raise ModelError(f"{what} cannot be compiled: {_located(file, int(line), cause)}") from None
        raise ModelError(f"{what} cannot be compiled: {cause}") from None
    except (IndexError, ZeroDivisionError) as error:
        raise ModelError(f"{what} raised {error!r}") from error


def _located(file: str, line: int, cause: str) -> str:
    source = linecache.getline(file, line).strip()
    return f"{file}, line {line}{f' (`{source}`)' if source else ''}: {cause}"


def check_methods(record: Record, what: str, calls: dict[str, tuple[Any, ...]]) -> None:
    """Compile each method for these sample arguments now, so that a fault is reported before any work."""
    with explained(what):
        for name, arguments in calls.items():
            if name in record.methods:
                record.methods[name].compile(tuple(map(numba.typeof, (record.value[0], *arguments))))
    refuse_truncation(record.methods.values())
