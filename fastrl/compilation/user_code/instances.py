"""An instance of a user's class, as a snapshot of its code and the attributes that each run starts from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastrl.compilation.user_code import records
from fastrl.compilation.user_code.compiling import Compiler, result_type
from fastrl.compilation.user_code.explanations import explained
from fastrl.compilation.user_code.interpreting import Interpreter
from fastrl.compilation.user_code.snapshot import Refused, Snapshot
from fastrl.core.errors import ModelError


@dataclass(eq=False)
class Members:
    """The part of an instance that all runs share. The last two are as in `RecordClass`."""

    name: str
    methods: dict[str, Any] = field(default_factory=dict)
    properties: dict[str, Any] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    aliased: dict[str, str] = field(default_factory=dict)
    fixed: dict[str, str] = field(default_factory=dict)


@dataclass(eq=False)
class Instance:
    """`freezing.freeze_instance` makes one."""

    code: Snapshot  # of its `Members`
    fields: dict[str, Any]  # numbers and arrays. They are no part of the fingerprint, so a sweep compiles once

    @property
    def name(self) -> str:
        return self.code.root.name

    @property
    def marker(self) -> str:
        """The name of the field by which `records` knows its class."""
        return f"_class_{self.code.fingerprint}"

    def has(self, method: str) -> bool:
        return method in self.code.root.methods

    def new_record(self) -> Any:
        """An array of one record, which compiled methods take as `self`."""
        arrays = {name: np.asarray(value) for name, value in self.fields.items()}
        layout = [(name, array.dtype, array.shape) for name, array in arrays.items()]
        record = np.zeros(1, np.dtype([*layout, (self.marker, np.int8)], align=True))
        for name, array in arrays.items():
            record[name] = array
        return record

    def compiled(self) -> records.RecordClass:
        """Its members for numba. Each method is compiled when it is first called."""
        if self.marker not in records.classes:
            members: Members = self.code.root
            compiler = Compiler()
            compiled = records.RecordClass(
                self.name,
                methods={name: compiler(node) for name, node in members.methods.items()},
                properties={name: compiler(node) for name, node in members.properties.items()},
                constants={name: compiler(node) for name, node in members.constants.items()},
                aliased=members.aliased,
                fixed=members.fixed,
            )
            records.register(self.marker, compiled)
        return records.classes[self.marker]

    def interpreted(self, interpreter: Interpreter, fields: dict[str, Any]) -> Any:
        """A plain Python object with the same members, and with these attributes."""
        members: Members = self.code.root
        body = {name: interpreter(node) for name, node in members.methods.items()}
        body |= {name: property(interpreter(node)) for name, node in members.properties.items()}
        body |= {name: staticmethod(interpreter(node)) for name, node in members.constants.items()}
        twin = type(members.name, (), body)()
        vars(twin).update(fields)
        return twin

    def result_type(self, method: str, *arguments: Any) -> Any:
        """Compile a method for arguments like these now, so that a fault is reported before any work."""
        try:
            return self._compile(self.compiled().methods[method], arguments)
        except ModelError as error:
            for name, constant in self.code.root.constants.items():
                if isinstance(constant, str | None) and f"self.{name}" in str(error):
                    hint = f"Perhaps {self.name}.{name} must be a number, not {constant!r}"
                    raise ModelError(f"{error}. {hint}") from None
            raise

    def property_compiles(self, name: str) -> bool:
        try:
            self._compile(self.compiled().properties[name], ())
        except ModelError:
            return False
        return True

    def _compile(self, dispatcher: Any, arguments: tuple[Any, ...]) -> Any:
        if isinstance(dispatcher, Refused):
            raise ModelError(f"{self.name} cannot be compiled: {dispatcher.reason}")
        with explained(self.name):
            return result_type(dispatcher, (self.new_record()[0], *arguments))
