"""A net under the compiler: a few calls are made in the interpreter too, and the results must agree.

The two round differently, and the last bit can decide a tie or a threshold. So a difference counts
only if the interpreter's result stands firm when the last bits of what it computes with are moved.
"""

from __future__ import annotations

import contextlib
import copy
import enum
import functools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.compilation.user_code.compiling import compile_function
from fastrl.compilation.user_code.instances import Instance, Members
from fastrl.compilation.user_code.interpreting import Interpreter, NudgingInterpreter
from fastrl.compilation.user_code.snapshot import Snapshot
from fastrl.core.errors import ModelError
from fastrl.experiments.random import Stream, new_generators

CALLS = 100  # a few milliseconds of ordinary code
_MOST_SECONDS = 1.0  # of the processor's time: code that is slow even when compiled is given fewer calls
_NUDGES = 12  # each tips a tie with a chance of about a half
_COMPARABLE = 1e-4  # rounding explains a difference if a nudge moves the result by at least this share of it
_RELATIVE = 1e-5  # well above the rounding of float32, in which NumPy stays where numba widens
_ABSOLUTE = 1e-13  # what is left of 1 - sum(probabilities), summed in another order


class _Inconclusive(Exception):
    """The two ways have parted, through no fault of the compiler."""


class _Outcome(NamedTuple):
    result: Any = None
    error: Exception | None = None

    def __str__(self) -> str:
        return f"raises {self.error!r}" if self.error else f"gives {_shown(self.result)}"


def _outcome(function: Callable[..., Any], *arguments: Any) -> _Outcome:
    try:
        with np.errstate(all="ignore"):
            return _Outcome(function(*arguments))
    except Exception as error:
        return _Outcome(error=error)


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_shown, value))})"
    if isinstance(value, np.ndarray | list):
        return np.array2string(np.asarray(value), threshold=12, separator=", ")
    return str(value)


def _parts(result: Any) -> list[Any]:
    """The numbers in a result, as flat arrays."""
    if isinstance(result, enum.Enum):  # a class of its own on each side
        return _parts(result.value)
    if isinstance(result, tuple):
        return [part for item in result for part in _parts(item)]
    return [] if result is None else [np.ravel(result)]


def _gaps(first: Any, second: Any) -> Any:
    """How far apart two results are, number by number, or None if they are not alike in form."""
    try:
        firsts, seconds = (np.concatenate([[], *_parts(result)]).astype(complex) for result in (first, second))
    except (TypeError, ValueError, OverflowError):
        return None
    if firsts.shape != seconds.shape:
        return None
    same = (firsts == seconds) | (np.isnan(firsts) & np.isnan(seconds))
    with np.errstate(all="ignore"):
        return np.where(same, 0.0, np.nan_to_num(abs(firsts - seconds), nan=np.inf, posinf=np.inf))


def _allowances(result: Any) -> Any:
    """What rounding may add to each number in a result."""
    allowances = [
        (_RELATIVE * np.nan_to_num(abs(part), posinf=0) + _ABSOLUTE) if part.dtype.kind == "f" else np.zeros(len(part))
        for part in _parts(result)
    ]
    return np.concatenate([[], *allowances])


def _judge(call: str, compiled: _Outcome, python: _Outcome, again: Callable[[NudgingInterpreter], _Outcome]) -> None:
    """Raise unless the outcomes agree. `again` repeats the call in Python."""
    if isinstance(python.error, Warning | OverflowError):  # such as math.exp(1000), where compiled code has infinity
        raise _Inconclusive
    if compiled.error:
        if python.error or not isinstance(compiled.error, ModelError):
            raise _Inconclusive  # if this call is ever made in earnest, it will raise then
        raise ModelError(f"{call} {python} in Python, but cannot be compiled faithfully: {compiled.error}")
    if not python.error and (gaps := _gaps(compiled.result, python.result)) is not None:
        if not gaps.any() or not (apart := gaps > _allowances(compiled.result)).any():
            return
        for seed in range(_NUDGES):
            nudged = again(NudgingInterpreter(seed))
            moves = None if nudged.error else _gaps(nudged.result, python.result)
            if moves is not None and (apart & (moves >= _COMPARABLE * gaps)).any():
                raise _Inconclusive
    raise ModelError(
        f"{call} {python} in Python, but {compiled} when compiled. "
        "Look for a list used as an array, two names for one array, or an array of narrow whole numbers"
    )


def in_python(snapshot: Snapshot, *arguments: Any) -> str:
    """What a function does with these arguments in the interpreter, in words."""
    return str(_outcome(Interpreter()(snapshot.root), *arguments))


def rehearse_function(snapshot: Snapshot, calls: Iterable[tuple[str, tuple[Any, ...], tuple[Any, ...]]]) -> None:
    """Each call is given as its name, its arguments for compiled code, and its arguments for Python."""
    if not snapshot.runs_in_python:
        return
    compiled = compile_function(snapshot, True)
    interpreted = Interpreter()(snapshot.root)
    deadline = time.thread_time() + _MOST_SECONDS
    for call, typed, plain in calls:

        def again(interpreter: Interpreter, plain: tuple[Any, ...] = plain) -> _Outcome:
            return _outcome(interpreter(snapshot.root), *plain)

        with contextlib.suppress(_Inconclusive):
            _judge(call, _outcome(compiled, *typed), _outcome(interpreted, *plain), again)
        if time.thread_time() > deadline:
            return


def new_stream() -> Stream:
    """The same random numbers every time. Only compiled code can draw from it."""
    stream = Stream(new_generators(1), 0)
    stream.generators.words[:, 0] = np.random.SFC64(0).state["state"]["state"]
    return stream


class _PythonStream:
    """A stream that the interpreter can draw from."""

    def __init__(self, stream: Stream) -> None:
        self._stream = copy.deepcopy(stream)

    def bits(self) -> Any:
        return np.uint64(_bits(self._stream))

    def random(self) -> float:
        return _uniform(self._stream)

    def integers(self, count: int) -> int:
        return int(self.random() * count)

    def normal(self) -> float:
        return _normal(self._stream)

    def gamma(self, shape: float) -> float:
        return _gamma(self._stream, float(shape))

    def beta(self, a: float, b: float) -> float:
        return _beta(self._stream, float(a), float(b))


@kernel
def _bits(rng: Stream) -> int:
    return rng.bits()


@kernel
def _uniform(rng: Stream) -> float:
    return rng.random()


@kernel
def _normal(rng: Stream) -> float:
    return rng.normal()


@kernel
def _gamma(rng: Stream, shape: float) -> float:
    return rng.gamma(shape)


@kernel
def _beta(rng: Stream, a: float, b: float) -> float:
    return rng.beta(a, b)


def _draws_loaded() -> int:
    return sum(len(vars(draw)["overloads"]) for draw in (_bits, _uniform, _normal, _gamma, _beta))


class Rehearsal:
    """An instance compiled and in the interpreter, side by side on the same random numbers."""

    def __init__(self, instance: Instance) -> None:
        self.rng = new_stream()
        self._instance = instance
        self._record = instance.new_record()
        self._twin = _twin(instance, Interpreter(), copy.deepcopy(instance.fields))
        self._seconds = 0.0

    def call(self, method: str, *arguments: Any) -> Any:
        """The compiled method's result, once it and the attributes that it leaves are those of Python."""
        if not self._instance.code.runs_in_python or self._seconds > _MOST_SECONDS:
            raise _Inconclusive
        started = time.thread_time()
        loaded = _draws_loaded()
        result = self._compare(method, arguments)
        if _draws_loaded() == loaded:  # or the time went on compiling
            self._seconds += time.thread_time() - started
        return result

    def _compare(self, method: str, arguments: tuple[Any, ...]) -> Any:
        before = copy.deepcopy(vars(self._twin))
        stream = copy.deepcopy(self.rng)

        def in_twin(twin: Any) -> _Outcome:
            given = [_PythonStream(stream) if item is self.rng else item for item in arguments]
            return _outcome(getattr(twin, method), *given)

        def nudged_twin(interpreter: NudgingInterpreter) -> Any:
            fields = {name: interpreter.nudged(value) for name, value in copy.deepcopy(before).items()}
            return _twin(self._instance, interpreter, fields)

        def attribute_after(name: str, interpreter: NudgingInterpreter) -> _Outcome:
            twin = nudged_twin(interpreter)
            error = in_twin(twin).error
            return _Outcome(getattr(twin, name), error)

        python = in_twin(self._twin)
        compiled = _outcome(self._instance.compiled().methods[method], self._record[0], *arguments)
        shown = ", ".join("rng" if item is self.rng else _shown(item) for item in arguments)
        call = f"{self._instance.name}.{method}({shown})"
        _judge(call, compiled, python, lambda interpreter: in_twin(nudged_twin(interpreter)))
        for name in self._instance.fields:
            held = self._record[name][0]
            if np.array_equal(held, getattr(self._twin, name)):
                continue
            again = functools.partial(attribute_after, name)
            _judge(f"after {call}, self.{name}", _Outcome(held), _Outcome(getattr(self._twin, name)), again)
            self._align(name, held)
        return compiled.result

    def _align(self, name: str, held: Any) -> None:
        """Drop the difference in rounding, before it can grow. Arrays stay the same objects, with the same aliases."""
        value = getattr(self._twin, name)
        if isinstance(value, float):
            setattr(self._twin, name, type(value)(held))
        elif isinstance(value, np.ndarray) and value.flags.writeable:
            value[...] = held


def _twin(instance: Instance, interpreter: Interpreter, fields: dict[str, Any]) -> Any:
    members: Members = instance.code.root
    body = {name: interpreter(node) for name, node in members.methods.items()}
    body |= {name: property(interpreter(node)) for name, node in members.properties.items()}
    body |= {name: staticmethod(interpreter(node)) for name, node in members.constants.items()}
    twin = type(members.name, (), body)()
    vars(twin).update(fields)
    return twin


@contextlib.contextmanager
def rehearsing(instance: Instance) -> Iterator[Rehearsal]:
    """The block ends early, with no error, if the comparison can go no further."""
    with contextlib.suppress(_Inconclusive):
        yield Rehearsal(instance)
