"""What a function's code mentions, counting the functions and comprehensions inside it."""

from __future__ import annotations

import dis
import functools
from types import CodeType


@functools.lru_cache(maxsize=1024)
def _instructions(code: CodeType) -> tuple[dis.Instruction, ...]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return (*dis.get_instructions(code), *(instruction for part in inner for instruction in _instructions(part)))


def _operands(code: CodeType, *operations: str) -> list[str]:
    """The names that these operations are applied to."""
    operands = (instruction.argval for instruction in _instructions(code) if instruction.opname in operations)
    return sorted({operand for operand in operands if isinstance(operand, str)})


def globals_read(code: CodeType) -> list[str]:
    return _operands(code, "LOAD_GLOBAL")


def attributes_read(code: CodeType) -> list[str]:
    names = _operands(code, "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
    if {"getattr", "hasattr"}.intersection(globals_read(code)):  # any text may then be a name
        names += _operands(code, "LOAD_CONST")
    return names


def attributes_assigned(code: CodeType) -> list[str]:
    return _operands(code, "STORE_ATTR")


def outer_variables_assigned(code: CodeType) -> list[str]:
    """Those declared `global` or `nonlocal`, which outlive a call."""
    enclosed = [name for name in _operands(code, "STORE_DEREF") if name in code.co_freevars]
    return _operands(code, "STORE_GLOBAL") + enclosed


def imports(code: CodeType) -> list[str]:
    return _operands(code, "IMPORT_NAME")


def ignores_arguments(code: CodeType) -> bool:
    reads_a_variable = any(instruction.opname.startswith("LOAD_FAST") for instruction in _instructions(code))
    return code.co_argcount > 0 and not reads_a_variable


def makes_empty_list(code: CodeType) -> bool:
    return any(step.opname == "BUILD_LIST" and step.arg == 0 for step in _instructions(code))


def names_read(code: CodeType) -> list[str]:
    return globals_read(code) + attributes_read(code) + imports(code)
