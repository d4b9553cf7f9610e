"""Running a snapshot in the interpreter, where its lists are lists and its whole numbers have no limit."""

from __future__ import annotations

import functools
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from fastrl.compilation.user_code.snapshot import Function, Library, Object, Rebuilder

_NUDGE = 8  # in units of the last place: more than two good libraries of mathematical functions differ by


class Interpreter(Rebuilder):
    """Gives each node the form that it had in Python, except that arrays are read-only."""

    def function(self, function: FunctionType, node: Function) -> Any:
        return _elementwise(function) if node.elementwise else function

    def value(self, node: Any) -> Any:
        match node:
            case Library():
                return node.value
            case Object():
                return self.filled(SimpleNamespace(), node)
            case list():
                return list(map(self, node))
            case dict():
                return {key: self(item) for key, item in node.items()}
            case np.ndarray():
                view = node.view(np.recarray if node.dtype.names else np.ndarray)  # numba gives fields as attributes
                view.flags.writeable = False
                return view
        return node


class NudgingInterpreter(Interpreter):
    """Moves fractions in their last bits, to find out whether a result hangs on rounding."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._rng = np.random.default_rng(seed)

    def nudged(self, value: Any, is_computed: bool = True) -> Any:
        """Move floats up or down at random. Whole ones in the code and its data are exact, and stay."""
        if not isinstance(value, float | np.floating | np.ndarray):
            return value
        dtype = np.asarray(value).dtype
        if dtype.kind != "f":
            return value
        may_move = np.isfinite(value)
        if dtype == np.float64 and not is_computed:
            may_move &= value != np.rint(value)
        steps = np.where(may_move, self._rng.choice([-_NUDGE, _NUDGE], np.shape(value)), 0)
        moved = np.asarray(value + steps * np.nan_to_num(np.spacing(value)), dtype)
        return moved if isinstance(value, np.ndarray) else type(value)(moved)

    def function(self, function: FunctionType, node: Function) -> Any:
        def nudged_round(number: Any, *digits: int) -> Any:
            return round(self.nudged(number, is_computed=False), *digits)

        function.__code__ = self._with_nudged_constants(function.__code__)
        function.__globals__["round"] = nudged_round
        return super().function(function, node)

    def _with_nudged_constants(self, code: CodeType) -> CodeType:
        constants = []
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                constants.append(self._with_nudged_constants(constant))
            else:
                constants.append(self.nudged(constant, is_computed=False))
        return code.replace(co_consts=tuple(constants))

    def value(self, node: Any) -> Any:
        if isinstance(node, Library) and callable(node.value) and not isinstance(node.value, type):
            return lambda *arguments, **options: self.nudged(node.value(*arguments, **options))
        return super().value(self.nudged(node, is_computed=False))


def _elementwise(function: FunctionType) -> Any:
    """As a ufunc: it takes arrays too, and its floats are NumPy's, so that x / 0 does not raise."""
    on_arrays = np.vectorize(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if any(isinstance(argument, np.ndarray) for argument in arguments):
            return on_arrays(*arguments)
        return function(*(np.float64(number) if isinstance(number, float) else number for number in arguments))

    return call
