"""Running a snapshot in the interpreter, where its lists are lists and its whole numbers have no limit."""

from __future__ import annotations

import functools
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from fastrl.compilation.user_code.snapshot import Function, Library, Object, Rebuilder

_NUDGE = 8  # in units of the last place: more than two good libraries of mathematical functions differ by


class Interpreter(Rebuilder):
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

    def nudged(self, value: Any, whole_too: bool = True) -> Any:
        """Whole numbers in the code and its data are exact, but one that was computed may not be."""
        if not isinstance(value, float | np.floating | np.ndarray) or np.asarray(value).dtype.kind != "f":
            return value
        steps = self._rng.choice([-_NUDGE, _NUDGE], np.shape(value)) * np.isfinite(value)
        dtype = np.asarray(value).dtype
        if dtype == np.float64 and not whole_too:
            steps = steps * (value != np.rint(value))
        moved = np.asarray(value + steps * np.nan_to_num(np.spacing(value)), dtype)
        return moved if isinstance(value, np.ndarray) else type(value)(moved)

    def function(self, function: FunctionType, node: Function) -> Any:
        function.__code__ = self._code(function.__code__)
        function.__globals__["round"] = lambda number, *digits: round(self.nudged(number, False), *digits)
        return super().function(function, node)

    def _code(self, code: CodeType) -> CodeType:
        constants = [
            self._code(constant) if isinstance(constant, CodeType) else self.nudged(constant, False)
            for constant in code.co_consts
        ]
        return code.replace(co_consts=tuple(constants))

    def value(self, node: Any) -> Any:
        if isinstance(node, Library) and callable(node.value) and not isinstance(node.value, type):
            return lambda *arguments, **options: self.nudged(node.value(*arguments, **options))
        return super().value(self.nudged(node, False))


def _elementwise(function: FunctionType) -> Any:
    on_arrays = np.vectorize(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if any(isinstance(argument, np.ndarray) for argument in arguments):
            return on_arrays(*arguments)
        return function(*(np.float64(number) if isinstance(number, float) else number for number in arguments))

    return call
