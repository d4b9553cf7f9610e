"""A net under the compiler: a few calls are made in the interpreter too, and the results must agree.

The two round differently, and the last bit can decide a tie or a threshold. So a difference counts
only if the interpreter's result stands firm when the last bits of what it computes with are moved.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.user_code.compiling import compile_function
from fastrl.compilation.user_code.interpreting import Interpreter, NudgingInterpreter
from fastrl.compilation.user_code.snapshot import Snapshot
from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError

CALLS = 100  # a few milliseconds of ordinary code
MOST_SECONDS = 1.0  # of the processor's time: code that is slow even when compiled is given fewer calls
_NUDGES = 12  # each tips a tie with a chance of about a half
_COMPARABLE = 1e-4  # rounding explains a difference if a nudge moves the result by at least this share of it
_RELATIVE = 1e-5  # well above the rounding of float32, in which NumPy stays where numba widens
_ABSOLUTE = 1e-13  # what is left of 1 - sum(probabilities), summed in another order


class Inconclusive(Exception):
    """The two ways have parted, through no fault of the compiler."""


class Outcome(NamedTuple):
    """What a call returned, or else what it raised."""

    result: Any = None
    error: Exception | None = None

    def __str__(self) -> str:
        return f"raises {self.error!r}" if self.error else f"gives {shown(self.result)}"


class Call(NamedTuple):
    text: str  # as a message should show it
    compiled_arguments: tuple[Any, ...]
    python_arguments: tuple[Any, ...]


def rehearse_function(snapshot: Snapshot, calls: Iterable[tuple[str, tuple[Any, ...], tuple[Any, ...]]]) -> None:
    """Raise `ModelError` if compiling changes what a function does. Each call has the fields of a `Call`."""
    if not snapshot.runs_in_python:
        return
    compiled = compile_function(snapshot, True)
    interpreted = Interpreter()(snapshot.root)
    deadline = time.thread_time() + MOST_SECONDS
    for call in map(Call._make, calls):
        with contextlib.suppress(Inconclusive):
            require_agreement(
                call.text,
                compiled=outcome_of(compiled, *call.compiled_arguments),
                python=outcome_of(interpreted, *call.python_arguments),
                repeat=functools.partial(_interpret, snapshot, call.python_arguments),
            )
        if time.thread_time() > deadline:
            return


def in_python(snapshot: Snapshot, *arguments: Any) -> str:
    """What a function does with these arguments in the interpreter, in words."""
    return str(_interpret(snapshot, arguments, Interpreter()))


def _interpret(snapshot: Snapshot, arguments: tuple[Any, ...], interpreter: Interpreter) -> Outcome:
    return outcome_of(interpreter(snapshot.root), *arguments)


def outcome_of(function: Callable[..., Any], *arguments: Any) -> Outcome:
    try:
        with np.errstate(all="ignore"):
            return Outcome(function(*arguments))
    except Exception as error:
        return Outcome(error=error)


def shown(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(shown, value))})"
    if isinstance(value, np.ndarray | list):
        return np.array2string(np.asarray(value), threshold=12, separator=", ")
    return str(value)


def require_agreement(
    call: str, compiled: Outcome, python: Outcome, repeat: Callable[[NudgingInterpreter], Outcome]
) -> None:
    """Raise `ModelError` if the outcomes differ, or `Inconclusive` if the compiler is not to blame.

    `repeat` makes the call in Python again, with the interpreter that it is given.
    """
    if isinstance(python.error, Warning | OverflowError):  # such as math.exp(1000), where compiled code has infinity
        raise Inconclusive
    if compiled.error:
        if python.error or not isinstance(compiled.error, ModelError):
            raise Inconclusive  # if this call is ever made in earnest, it will raise then
        raise ModelError(f"{call} {python} in Python, but cannot be compiled faithfully: {compiled.error}")

    gaps = _gaps(compiled, python)
    if gaps is not None:
        if not gaps.any():
            return
        is_too_wide = gaps > _allowances(compiled.result)
        if not is_too_wide.any():
            return
        for seed in range(_NUDGES):
            moves = _gaps(repeat(NudgingInterpreter(seed)), python)
            if moves is not None and (is_too_wide & (moves >= _COMPARABLE * gaps)).any():
                raise Inconclusive
    raise ModelError(
        f"{call} {python} in Python, but {compiled} when compiled. "
        "Look for a list used as an array, two names for one array, or an array of narrow whole numbers"
    )


def _parts(result: Any) -> list[Any]:
    """The numbers in a result, as flat arrays."""
    if result is None:
        return []
    if isinstance(result, enum.Enum):  # each side has a class of its own
        return _parts(result.value)
    if isinstance(result, tuple):
        return [part for item in result for part in _parts(item)]
    return [np.ravel(result)]


def _gaps(first: Outcome, second: Outcome) -> Floats | None:
    """How far apart two results are, number by number, or None if they are not alike in form."""
    if first.error or second.error:
        return None
    try:
        firsts = np.concatenate([[], *_parts(first.result)]).astype(complex)
        seconds = np.concatenate([[], *_parts(second.result)]).astype(complex)
    except (TypeError, ValueError, OverflowError):
        return None
    if firsts.shape != seconds.shape:
        return None
    are_same = (firsts == seconds) | (np.isnan(firsts) & np.isnan(seconds))
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(abs(firsts - seconds), nan=np.inf, posinf=np.inf)
    return np.where(are_same, 0.0, distances)


def _allowances(result: Any) -> Floats:
    """What rounding may add to each number in a result. Whole numbers must be exact."""
    allowances = [np.zeros(0)]
    for part in _parts(result):
        if part.dtype.kind == "f":
            allowances.append(_RELATIVE * np.nan_to_num(abs(part), posinf=0) + _ABSOLUTE)
        else:
            allowances.append(np.zeros(len(part)))
    return np.concatenate(allowances)
