"""Machine instructions that numba does not offer.

Each is a function that gives numba a signature, and the code that writes the instruction.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_BIT = ir.IntType(1)
_WORD = ir.IntType(32)
_ADDRESS = ir.IntType(8).as_pointer()


def _call_llvm(builder: Any, name: str, result_type: Any, arguments: list[Any]) -> Any:
    function = builder.module.globals.get(name)
    if function is None:
        function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
        function = ir.Function(builder.module, function_type, name)
    return builder.call(function, arguments)


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, types.intp)
        address = builder.bitcast(builder.gep(data, [offset]), _ADDRESS)
        for_reading = _WORD(0)
        in_every_level = _WORD(3)
        as_data = _WORD(1)
        _call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [address, for_reading, in_every_level, as_data])
        return context.get_dummy_value()

    return types.void(array, index), generate


# prefetch(array, index) starts loading that entry into the cache. An index out of range is harmless.
prefetch: Any = intrinsic(_prefetch)


def _rarely(typing_context: Any, condition: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call_llvm(builder, "llvm.expect.i1", _BIT, [arguments[0], _BIT(0)])

    return types.boolean(types.boolean), generate


# `if rarely(condition):` keeps the registers for the usual path.
rarely: Any = intrinsic(_rarely)


def _unfused(typing_context: Any, product: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not builder.module.triple.startswith("nvptx"):  # only a GPU's compiler fuses unasked
            return arguments[0]
        return builder.fadd(arguments[0], ir.DoubleType()(0.0))  # it fuses with this sum, which changes nothing

    return types.float64(types.float64), generate


# In `a + unfused(b * c)` the product is rounded before it is added, so that every device gets the same bits.
unfused: Any = intrinsic(_unfused)


def _call_c(typing_context: Any, address: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = ir.IntType(64)
        function = builder.inttoptr(arguments[0], ir.FunctionType(whole, [whole]).as_pointer())
        return builder.call(function, [arguments[1]])

    return types.int64(types.intp, types.int64), generate


# call_c(address, number) calls a C function from one int64 to another.
call_c: Any = intrinsic(_call_c)


def _floats_at(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(types.intp), generate


# floats_at(address)[index] reads memory that someone else keeps alive.
floats_at: Any = intrinsic(_floats_at)
