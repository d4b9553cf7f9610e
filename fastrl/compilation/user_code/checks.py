"""Checks compiled into users' code, wherever numba would otherwise go on with a value that Python would not give.

They are added as numba lowers each statement to machine code, when the type of every value is known.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import compiler, compiler_machinery, ir, ir_utils, lowering, typed_passes
from numba.core.cgutils import if_unlikely

from fastrl.compilation.user_code.explanations import SHARED, located, refusal
from fastrl.compilation.user_code.records import class_of
from fastrl.core.errors import ModelError

STAND_IN = "_is_stand_in"  # marks a tuple that holds only some attributes of an object
_WITH_OVERFLOW = {
    operator.add: "sadd_with_overflow",
    operator.sub: "ssub_with_overflow",
    operator.mul: "smul_with_overflow",
}
_WITH_DOMAIN = (math.log, math.log2, math.log10, math.log1p, math.sqrt, math.asin, math.acos, math.acosh, math.atanh)
_CHANGING_METHODS = ("fill", "sort")
_OVERFLOW = "a whole number outgrows 64 bits; compute with floats, as in 2.0 ** n"


class _CheckedLower(lowering.Lower):  # type: ignore[misc]
    def lower_inst(self, statement: Any) -> Any:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            self._check_change(statement.target, statement.value)
        elif isinstance(statement, ir.SetAttr) and (members := class_of(self.typeof(statement.target.name))):
            if statement.attr in members.fixed:
                raise self._error(members.fixed[statement.attr])
            held = self.typeof(statement.target.name).typeof(statement.attr)
            self._check_fit(held, statement.value, True)
            if isinstance(held, types.Array):
                return self._replace_array(statement, held)
        elif isinstance(statement, ir.SetAttr) and isinstance(self.typeof(statement.target.name), types.BaseTuple):
            raise self._error(f"this object {SHARED}")
        return super().lower_inst(statement)

    def lower_expr(self, result_type: Any, expression: Any) -> Any:
        if expression.op == "getattr":
            owner = self.typeof(expression.value.name)
            members = class_of(owner)
            if members and expression.attr in members.constants:
                constant = members.constants[expression.attr]
                return self._kept(result_type, self.context.get_constant_generic(self.builder, result_type, constant))
            if members and expression.attr in members.properties:
                getter = self.context.typing_context.resolve_value_type(members.properties[expression.attr])
                signature = getter.get_call_type(self.context.typing_context, (owner,), {})
                return self.context.get_function(getter, signature)(self.builder, [self.loadvar(expression.value.name)])
            if expression.attr in _CHANGING_METHODS:
                self._check_change(expression.value, None)
        elif expression.op == "inplace_binop":
            self._check_change(expression.lhs, expression.rhs)
            self._check_arithmetic(expression.immutable_fn, expression, result_type)
        elif expression.op == "binop":
            self._check_comparison(expression)
            self._check_arithmetic(expression.fn, expression, result_type)
        result = super().lower_expr(result_type, expression)
        if expression.op == "call":
            self._check_domain(expression, result, result_type)
        return result

    def _kept(self, kind: Any, value: Any) -> Any:
        self.incref(kind, value)
        return value

    def _error(self, cause: str) -> ModelError:
        return ModelError(located(self.loc.filename, self.loc.line, cause))

    def _raise_if(self, condition: Any, cause: str) -> None:
        with if_unlikely(self.builder, condition):
            self.return_exception(ModelError, self._error(cause).args, self.loc)

    def _load(self, variable: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)

    def _holds(self, test: Any, kind: Any, *values: Any) -> Any:
        return self.context.compile_internal(self.builder, test, types.boolean(*[kind] * len(values)), values)

    def _check_comparison(self, expression: Any) -> None:
        kinds = [self.typeof(operand.name) for operand in (expression.lhs, expression.rhs)]
        if types.none not in kinds and any(hasattr(getattr(kind, "instance_class", None), STAND_IN) for kind in kinds):
            raise self._error("compiled code can only read an object's attributes; compare or combine those")

    def _check_arithmetic(self, operation: Any, expression: Any, result_type: Any) -> None:
        operands = expression.lhs, expression.rhs
        if result_type != types.int64 or not all(isinstance(self.typeof(x.name), types.Integer) for x in operands):
            return
        left, right = (self._load(operand, types.int64) for operand in operands)
        if operation in _WITH_OVERFLOW:
            outcome = getattr(self.builder, _WITH_OVERFLOW[operation])(left, right)
            self._raise_if(self.builder.extract_value(outcome, 1), _OVERFLOW)
        elif operation is operator.lshift:
            self._raise_if(self._holds(_shift_overflows, types.int64, left, right), _OVERFLOW)
        elif operation is operator.pow:
            cause = "compiled, a negative power of a whole number is 0; make it a float, as in 2.0 ** -n"
            self._raise_if(self._holds(_power_is_fraction, types.int64, left, right), cause)
            self._raise_if(self._holds(_power_overflows, types.int64, left, right), _OVERFLOW)

    def _check_domain(self, call: Any, result: Any, result_type: Any) -> None:
        function = getattr(self.typeof(call.func.name), "typing_key", None)
        if function in _WITH_DOMAIN and isinstance(result_type, types.Float) and len(call.args) == 1:
            argument = self._load(call.args[0], types.float64)
            result = self.context.cast(self.builder, result, result_type, types.float64)
            cause = f"math.{function.__name__} is given a number outside its domain; treat that case apart"
            self._raise_if(self._holds(_left_the_reals, types.float64, argument, result), cause)

    def _check_change(self, target: Any, value: Any) -> None:
        """Of an array, in place."""
        held = self.typeof(target.name)
        if not isinstance(held, types.Array):
            return
        if not held.mutable:
            raise self._error(f"this array {SHARED}")
        members, name = self._attribute_behind(target)
        if members and (cause := members.aliased.get(name) or members.fixed.get(name)):
            raise self._error(cause)
        if value is not None:
            self._check_fit(held, value, bool(members) or isinstance(held, types.NestedArray))

    def _attribute_behind(self, variable: Any) -> tuple[Any, str]:
        """The class and the name of the attribute of `self` that a variable is, or is a view of."""
        source = ir_utils.guard(ir_utils.get_definition, self.func_ir, variable)
        if isinstance(source, ir.Expr) and source.op in ("getattr", "getitem", "static_getitem"):
            if members := class_of(self.typeof(source.value.name)):
                return members, source.attr if source.op == "getattr" else ""
            index = source.index_var if source.op == "static_getitem" else getattr(source, "index", None)
            if index is None or not isinstance(self.typeof(index.name), types.Array):  # an array of indices copies
                return self._attribute_behind(source.value)
        return None, ""

    def _check_fit(self, held: Any, value: Any, is_attribute: bool) -> None:
        """That a place for whole numbers loses nothing of `value`."""
        given = self.typeof(value.name)
        room = getattr(held, "dtype", held)
        if not isinstance(room, types.Integer | types.Boolean):
            return
        if is_attribute and isinstance(getattr(given, "dtype", given), types.Float):
            raise self._error(
                "a fraction is stored in an attribute that began as whole numbers; start it as 0.0, not 0"
            )
        is_narrow = isinstance(room, types.Integer) and room.bitwidth < 64
        if isinstance(given, types.Integer) and (is_narrow or held == types.boolean):
            number = self._load(value, types.int64)
            stored = self.context.cast(self.builder, number, types.int64, room)
            changed = self.builder.icmp_signed("!=", number, self.context.cast(self.builder, stored, room, types.int64))
            self._raise_if(changed, f"the number does not fit in {room}; start with plain whole numbers, or int64")

    def _replace_array(self, statement: Any, held: Any) -> None:
        """numba would copy the bytes, whatever the new array's shape, order or type."""
        owner = self.typeof(statement.target.name)
        given = self.typeof(statement.value.name)
        cause = f"{statement.attr} must stay an array of shape {held.shape}"
        if not isinstance(given, types.Array) or given.ndim != held.ndim:
            raise self._error(cause)
        get = self.context.get_getattr(owner, statement.attr)
        place = get(self.context, self.builder, owner, self.loadvar(statement.target.name), statement.attr)
        values = place, self.loadvar(statement.value.name)
        misfit = self.context.compile_internal(self.builder, _copy_unless_misfit, types.boolean(held, given), values)
        self._raise_if(misfit, cause)


def _shift_overflows(number: int, places: int) -> bool:
    return number != 0 and (places >= 64 or (number << places) >> places != number)


def _power_is_fraction(base: int, exponent: int) -> bool:
    return exponent < 0 and abs(base) != 1


def _power_overflows(base: int, exponent: int) -> bool:
    return exponent > 0 and abs(float(base)) ** exponent >= 2.0**63


def _left_the_reals(argument: float, result: float) -> bool:
    return math.isfinite(argument) and not math.isfinite(result)


def _copy_unless_misfit(place: Any, given: Any) -> bool:
    if place.shape != given.shape:
        return True
    entries = given.copy()  # it may be a view of the same place
    for index in np.ndindex(entries.shape):
        place[index] = entries[index]
    return False


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _CheckedLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "fastrl_checked_lowering"
    lowering_class = _CheckedLower


class CheckedCompiler(compiler.CompilerBase):  # type: ignore[misc]
    """numba's own passes, with these checks."""

    def compile_extra(self, function: Any) -> Any:
        try:
            return super().compile_extra(function)
        except (AttributeError, AssertionError, NotImplementedError, TypeError) as error:
            hint = "known causes are `+=` on an array shared by all calls, and making a named tuple with defaults"
            raise refusal(f"numba itself fails on {function.__name__} with {error!r:.80}; {hint}") from error

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_CheckedLowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
