"""Checks compiled into users' code, wherever numba would go on with a value that Python would not give.

They are added as numba lowers each statement to machine code, when the type of every variable is
known. What the types already rule out is refused then, and the rest is tested as the code runs.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from numba import types

from fastrl.compilation import numba_internals
from fastrl.compilation.user_code.attributes import has_room
from fastrl.compilation.user_code.explanations import SHARED, NotCompilable, located, refusal
from fastrl.compilation.user_code.records import RELEASE, RecordClass, class_of

STAND_IN = "_is_stand_in"  # marks a tuple that holds only some attributes of an object
_WITH_DOMAIN = (math.log, math.log2, math.log10, math.log1p, math.sqrt, math.asin, math.acos, math.acosh, math.atanh)
_OVERFLOWING = (math.exp, math.expm1, math.pow, math.cosh, math.sinh, math.gamma)
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_CHANGING_METHODS = ("fill", "sort")  # of an array
_NO_ROOM = "{} began with another type than is stored here; if it will hold fractions, start it with 0.0, not 0"
_OVERFLOW = "a whole number outgrows 64 bits; compute with floats, as in 2.0 ** n"
_NEGATIVE_POWER = "compiled, a negative power of a whole number is 0; make it a float, as in 2.0 ** -n"


def checking_pipeline(is_strict: bool) -> type:
    """The `pipeline_class` that adds the checks."""
    return numba_internals.checking_pipeline(_StrictChecks if is_strict else _Checks, _explain_crash)


def _explain_crash(function: FunctionType, error: Exception) -> Exception:
    hint = "known causes are `+=` on an array shared by all calls, and making a named tuple with defaults"
    return refusal(f"numba itself fails on {function.__name__} with {type(error).__name__}; {hint}")


class _Checks:
    """See `numba_internals.Checks` for when each public method is called."""

    def __init__(self, code: numba_internals.Lowering) -> None:
        self._code = code

    def set_item(self, target: Any, given: Any) -> None:
        held = self._code.type_of(target)
        given_type = self._code.type_of(given)
        if isinstance(held, types.List) and not has_room(held.dtype, given_type) and not has_room(held, given_type):
            raise self._error(_NO_ROOM.format("this list"))
        self._check_array_change(target, given)

    def set_attribute(self, owner: Any, name: str, given: Any) -> bool:
        owner_type = self._code.type_of(owner)
        if isinstance(owner_type, types.BaseTuple):
            raise self._error(f"this object {SHARED}")
        members = class_of(owner_type)
        if members is None:
            return False
        if name == RELEASE:
            for slot in members.slots.values():
                self._code.store_slot(owner, slot.offset, slot.kind, None)
        elif name in members.setters:
            self._code.call(members.setters[name], owner, given)
        elif name not in members.slots:
            raise self._error(f"{name} changes, but is not always a number, an array or a list of one type")
        elif has_room(members.slots[name].kind, self._code.type_of(given)):
            self._code.store_slot(owner, members.slots[name].offset, members.slots[name].kind, given)
        else:
            raise self._error(_NO_ROOM.format(name))
        return True

    def get_attribute(self, owner: Any, name: str, result_type: Any) -> Any:
        members = class_of(self._code.type_of(owner))
        if members and name in members.slots:
            kind, offset, is_fixed = members.slots[name]
            return self._code.cast(self._code.load_slot(owner, offset, kind, is_fixed), kind, result_type)
        if members and name in members.constants:
            return self._code.constant(result_type, members.constants[name])
        if members and name in members.getters:
            return self._code.call(members.getters[name], owner)
        if name in _CHANGING_METHODS:
            self._check_array_change(owner, None)
        return None

    def operate(self, operation: Any, left: Any, right: Any, result_type: Any, in_place: bool) -> None:
        operand_types = self._code.type_of(left), self._code.type_of(right)
        if in_place:
            self._check_array_change(left, right)
        elif types.none not in operand_types and any(map(_is_stand_in, operand_types)):
            raise self._error("compiled code can only read an object's attributes; compare or combine those")
        if result_type == types.int64 and all(isinstance(kind, types.Integer) for kind in operand_types):
            self._check_whole_arithmetic(operation, left, right)

    def after_call(self, function: Any, arguments: Sequence[Any], result: Any, result_type: Any) -> None:
        if function not in _WITH_DOMAIN or not isinstance(result_type, types.Float) or len(arguments) != 1:
            return
        argument = self._code.load(arguments[0], types.float64)
        result = self._code.cast(result, result_type, types.float64)
        is_outside = self._code.test(_left_the_reals, [types.float64] * 2, [argument, result])
        cause = f"math.{function.__name__} is given a number outside its domain; treat that case apart"
        self._raise_if(is_outside, cause)

    def _error(self, cause: str) -> NotCompilable:
        return NotCompilable(located(*self._code.place, cause))

    def _raise_if(self, condition: Any, cause: str) -> None:
        self._code.raise_if(condition, self._error(cause))

    def _check_whole_arithmetic(self, operation: Any, left: Any, right: Any) -> None:
        operands = [self._code.load(operand, types.int64) for operand in (left, right)]
        operand_types = [types.int64] * 2
        if operation in (operator.add, operator.sub, operator.mul):
            self._raise_if(self._code.overflows(operation, *operands), _OVERFLOW)
        elif operation is operator.lshift:
            self._raise_if(self._code.test(_shift_overflows, operand_types, operands), _OVERFLOW)
        elif operation is operator.pow:
            self._raise_if(self._code.test(_power_is_fraction, operand_types, operands), _NEGATIVE_POWER)
            self._raise_if(self._code.test(_power_overflows, operand_types, operands), _OVERFLOW)

    def _check_array_change(self, target: Any, given: Any) -> None:
        """That `target`, if it is an array, may be changed in place, and has room for `given`."""
        held = self._code.type_of(target)
        if not isinstance(held, types.Array):
            return
        if not held.mutable:
            raise self._error(f"this array {SHARED}")
        members, name = self._attribute_behind(target)
        if members and name in members.aliased:
            raise self._error(members.aliased[name])
        if given is not None:
            self._check_fit(held.dtype, given)

    def _attribute_behind(self, variable: Any) -> tuple[RecordClass | None, str]:
        """The class and the name of the attribute of `self` that a variable is, or is a view of."""
        origin = self._code.origin(variable)
        if origin is None:
            return None, ""
        members = class_of(self._code.type_of(origin.owner))
        if members:
            return members, origin.attribute
        is_copy = origin.index is not None and isinstance(self._code.type_of(origin.index), types.Array)
        if is_copy:
            return None, ""
        return self._attribute_behind(origin.owner)

    def _check_fit(self, room: Any, given: Any) -> None:
        """NumPy raises or warns where a narrow array has no room for a whole number."""
        if (
            isinstance(self._code.type_of(given), types.Integer)
            and isinstance(room, types.Integer)
            and room.bitwidth < 64
        ):
            number = self._code.load(given, types.int64)
            stored = self._code.cast(number, types.int64, room)
            read_back = self._code.cast(stored, room, types.int64)
            cause = f"the number does not fit in {room}; start with plain whole numbers, or int64"
            self._raise_if(self._code.differ(number, read_back), cause)


class _StrictChecks(_Checks):
    """For code that the interpreter can take over: it also stops wherever Python might raise, and names the line."""

    def operate(self, operation: Any, left: Any, right: Any, result_type: Any, in_place: bool) -> None:
        super().operate(operation, left, right, result_type, in_place)
        if not isinstance(result_type, types.Float | types.Integer):
            return
        if operation in _DIVISIONS:
            is_zero = self._code.is_zero(self._code.load(right, types.float64))
            self._raise_if(is_zero, "a number is divided by 0, which NumPy allows and plain Python does not")
        elif operation is operator.pow:
            operands = [self._code.load(operand, types.float64) for operand in (left, right)]
            is_lost = self._code.test(_power_is_not_real, [types.float64] * 2, operands)
            self._raise_if(is_lost, "a power overflows, or is not a real number")

    def after_call(self, function: Any, arguments: Sequence[Any], result: Any, result_type: Any) -> None:
        super().after_call(function, arguments, result, result_type)
        if function in _OVERFLOWING and result_type == types.float64:
            operands = [self._code.load(arguments[0], types.float64), result]
            self._raise_if(self._code.test(_left_the_reals, [types.float64] * 2, operands), "the result overflows")


def _is_stand_in(kind: Any) -> bool:
    return hasattr(getattr(kind, "instance_class", None), STAND_IN)


# These are compiled into the user's code.


def _shift_overflows(number: int, places: int) -> bool:
    return number != 0 and (places >= 64 or (number << places) >> places != number)


def _power_is_fraction(base: int, exponent: int) -> bool:
    return exponent < 0 and abs(base) != 1


def _power_overflows(base: int, exponent: int) -> bool:
    return exponent > 0 and abs(float(base)) ** exponent >= 2.0**63


def _power_is_not_real(base: float, exponent: float) -> bool:
    is_plainly_real = 1e-15 < base < 1e15 and abs(exponent) < 20  # which spares computing it twice
    return not is_plainly_real and math.isfinite(base) and not math.isfinite(base**exponent)


def _left_the_reals(argument: float, result: float) -> bool:
    return math.isfinite(argument) and not math.isfinite(result)
