"""An instance of a user's class, as a snapshot of its code and the attributes that each run starts from.

Compiled, it has one entry point, which kernels call through its address. So no kernel holds users' code.
"""

from __future__ import annotations

import functools
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numba
import numpy as np

from fastrl.compilation import numba_internals
from fastrl.compilation.user_code import attributes, callables, generator, records
from fastrl.compilation.user_code.compiling import Compiler
from fastrl.compilation.user_code.explanations import NotCompilable, summary
from fastrl.compilation.user_code.snapshot import Function, Refused, Snapshot
from fastrl.compilation.waiting import compiling

# What the entry point does besides the drivers, which count from 0.
BEGIN = -1  # give the attributes their first values
END = -2  # free them

N_GENERATORS = 2  # they lie first in a record
N_WHOLES = 3  # that go with each message
_WORD = 8  # bytes
_MESSAGE_TYPES = numba.types.CPointer(numba.float64), numba.intp, numba.types.CPointer(numba.int64)
_FIRST = "_first_"  # before a name, for the slot with the attribute's first value


@dataclass(eq=False)
class Members:
    """The part of an instance that all runs share.

    Attributes:
        drivers: Functions of (instance, rng, message, wholes), each with the number of the generator that it gets.
        kinds: The numba types of the attributes that can change.
    """

    name: str
    drivers: list[tuple[Any, int]] = field(default_factory=list)
    methods: dict[str, Any] = field(default_factory=dict)
    getters: dict[str, Any] = field(default_factory=dict)
    setters: dict[str, Any] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    kinds: dict[str, Any] = field(default_factory=dict)
    assigned: list[str] = field(default_factory=list)
    aliased: dict[str, str] = field(default_factory=dict)


class _Code(NamedTuple):
    dtype: np.dtype[Any]
    slots: dict[str, records.Slot]
    entry: Any  # the dispatcher, which keeps the machine code alive
    address: int
    read: Any


@dataclass(eq=False)
class Instance:
    """`freezing.freeze_instance` makes one."""

    snapshot: Snapshot  # of its `Members`
    first_values: dict[str, Any]  # as arrays. They are no part of the fingerprint, so a sweep compiles once

    def address(self) -> int:
        """Of entry(record, driver, message, the message's length, wholes). Raises `NotCompilable`."""
        return _compile(self.snapshot).address

    def new_records(self, count: int) -> Any:
        """Each is still to BEGIN. They point into this instance."""
        code = _compile(self.snapshot)
        made = np.zeros(count, code.dtype)
        for number in range(N_GENERATORS):
            generator.prepare(made[f"_rng{number}"])
        words = made.view(np.uint64).reshape(count, -1)
        for name, array in self.first_values.items():
            start = code.slots[_FIRST + name].offset // _WORD
            header = numba_internals.array_header(array)
            words[:, start : start + len(header)] = header
        return made

    def attributes(self, record: Any) -> dict[str, Any]:
        """Copies of those that can change."""
        values = _compile(self.snapshot).read(record)
        copies = (np.array(value) if isinstance(value, np.ndarray) else value for value in values)
        return dict(zip(self.first_values, copies, strict=True))

    @property
    def n_bytes(self) -> int:
        return sum(array.nbytes for array in self.first_values.values())


@functools.cache
def _compile(snapshot: Snapshot) -> _Code:
    members: Members = snapshot.root
    if generator.MARKER not in records.classes:
        records.register(generator.MARKER, records.RecordClass("rng", generator.methods()))
    compiler = Compiler(is_strict=True)
    slots, n_words = _lay_out(members)
    marker = f"_class_{snapshot.fingerprint}"
    generators = [(f"_rng{number}", generator.DTYPE) for number in range(N_GENERATORS)]
    dtype = np.dtype([*generators, ("_slots", np.uint64, (n_words,)), (marker, np.int64)], align=True)
    parts = (members.methods, members.getters, members.setters, members.constants)
    methods, getters, setters, constants = ({name: compiler(node) for name, node in part.items()} for part in parts)
    compiled = records.RecordClass(members.name, methods, getters, setters, constants, slots, members.aliased)
    records.register(marker, compiled)

    def dispatcher(source: str, **names: Any) -> Any:
        function = callables.written(source, **names)
        made = compiler.function(function, Function(function.__code__))
        numba_internals.wrap_compiling(made, compiling)
        return made

    drivers = {f"_driver{number}": compiler(node) for number, (node, _) in enumerate(members.drivers)}
    for driver in drivers.values():
        if isinstance(driver, Refused):
            raise NotCompilable(driver.reason)
    entry = dispatcher(_entry_source(members), _carray=numba.carray, **drivers)
    signature = numba.from_dtype(dtype), numba.intp, *_MESSAGE_TYPES
    try:
        with warnings.catch_warnings(action="ignore"):  # numba's advice is no use to someone who never chose it
            address = numba_internals.machine_address(entry, signature)
    except NotCompilable:
        raise
    except Exception as error:  # numba fails in many ways, and the interpreter is the answer to all
        raise NotCompilable(summary(error)) from error
    names = [name for name, kind in members.kinds.items() if kind != generator.TYPE]
    read = dispatcher(f"def call(self): return ({''.join(f'self.{name}, ' for name in names)})")
    return _Code(dtype, slots, entry, address, read)


def _lay_out(members: Members) -> tuple[dict[str, records.Slot], int]:
    """The slots, and how many words they take."""
    slots = {}
    start = offset = N_GENERATORS * generator.DTYPE.itemsize
    for name, kind in members.kinds.items():
        wanted = [(name, kind, name not in members.assigned)]
        if kind != generator.TYPE:
            wanted.append(
                (_FIRST + name, numba.typeof(attributes.as_array(attributes.blank(kind), kind)).copy(layout="C"), True)
            )
        for slot_name, slot_kind, is_fixed in wanted:
            slots[slot_name] = records.Slot(slot_kind, offset, is_fixed)
            offset += -(-numba_internals.size_of(slot_kind) // _WORD) * _WORD
    return slots, (offset - start) // _WORD + 1


def _entry_source(members: Members) -> str:
    lines = ["def call(self, driver, numbers, length, wholes):"]
    arrays = f"_carray(numbers, length), _carray(wholes, {N_WHOLES})"
    for number, (_, rng) in enumerate(members.drivers):
        lines += [
            f"    if driver == {number}:",
            f"        _driver{number}(self, self._rng{rng}, {arrays})",
            "        return 0",
        ]
    lines += [f"    if driver == {END}:", f"        self.{records.RELEASE} = True", "        return 0"]
    for name, kind in members.kinds.items():
        first = "self._rng0" if kind == generator.TYPE else attributes.copying(kind, f"self.{_FIRST}{name}[0]")
        lines.append(f"    self.{name} = {first}")
    return "\n".join([*lines, "    return 0"])
