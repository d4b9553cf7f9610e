"""Running a user's objects in Python, when a kernel calls them."""

from __future__ import annotations

import contextlib
import ctypes
import threading
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastrl.compilation.user_code import generator
from fastrl.compilation.user_code.attributes import attributes_of
from fastrl.compilation.user_code.explanations import is_installed, is_ours, located
from fastrl.compilation.user_code.instances import BEGIN, N_GENERATORS
from fastrl.core.errors import ModelError
from fastrl.experiments.calls import (
    GENERATOR_WORDS,
    REQUESTS_PER_SLOT,
    SEED_WORDS,
    Block,
    Calls,
    Driver,
    InterpreterFailed,
    new_calls,
)
from fastrl.experiments.set_up import SetUp
from fastrl.experiments.surroundings import Surroundings

# Told of each call once it is made: the driver, the `Calls` before and after, and the object.
Watcher: TypeAlias = Callable[[int, Calls, Calls, Any], None]

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_one_at_a_time = threading.RLock()  # the global generators are seeded for the present run


class Interpreter:
    """One run must end before the next begins."""

    def __init__(self, set_up: SetUp, drivers: Sequence[Driver], message_length: int) -> None:
        self.set_up = set_up
        self.drivers = drivers
        self.message_length = message_length
        self.surroundings = Surroundings(set_up.prototype, set_up.generators)
        self.suspects_helpers = False  # of an index out of range

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process has other surroundings."""
        return (
            Interpreter,
            (self.set_up, self.drivers, self.message_length),
            {"suspects_helpers": self.suspects_helpers},
        )

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Users' code is called only inside this."""
        with _one_at_a_time:
            states = self.surroundings.generator_states()
            try:
                yield
            finally:
                self.surroundings.put_back_generators(states)

    @contextlib.contextmanager
    def trying(self) -> Iterator[None]:
        """For calls that are no part of the experiment, and must leave no trace."""
        with self.running(), self.surroundings.checking_helpers(), warnings.catch_warnings(action="ignore"):
            try:
                yield
            finally:
                self.surroundings.put_back_containers()
                self.surroundings.require_unchanged()

    def started(self, seed: int) -> Any:
        """`start` may seed a generator or make one, which must not leave all runs with the same draws."""
        self.surroundings.seed(seed)
        own = self.set_up.started()
        self.surroundings.seed(seed + 1, attributes_of(own).values())
        return own

    @contextlib.contextmanager
    def opened(self, slots: int, watcher: Watcher | None = None) -> Iterator[Block]:
        records = np.zeros((slots, N_GENERATORS * GENERATOR_WORDS), np.uint64)
        calls = new_calls(0, False, records, self.message_length)
        objects = [None] * slots
        failures: list[BaseException] = []
        server = self._serve(calls, objects, watcher, failures)
        next(server)
        callback = _CALLBACK(server.send)
        calls = calls._replace(address=ctypes.cast(callback, ctypes.c_void_p).value or 0)
        checking = self.surroundings.checking_helpers() if self.suspects_helpers else contextlib.nullcontext()
        with self.running(), checking:
            try:
                yield Block(calls, lambda slot: attributes_of(objects[slot]))
            except InterpreterFailed:
                if not failures:  # another block's object failed
                    raise
        for failure in failures:
            raise self.explanation(failure) from failure

    def _serve(
        self, calls: Calls, objects: list[Any], watcher: Watcher | None, failures: list[BaseException]
    ) -> Generator[int, int, None]:
        """It is sent requests, and answers whether each went well. Unlike a function, it resumes inside its `try`."""
        try:
            while True:
                slot, driver = divmod((yield 1), REQUESTS_PER_SLOT)
                driver += BEGIN
                given = _copied(calls, slot) if watcher else calls
                if driver == BEGIN:
                    seeds = calls.records[slot].reshape(N_GENERATORS, -1)[:, :SEED_WORDS]
                    rngs = list(map(generator.in_python, seeds))
                    objects[slot] = self.started(int(seeds[0, 0]))
                else:
                    function, rng = self.drivers[driver]
                    function(objects[slot], rngs[rng], calls.message, calls.wholes)
                if watcher:
                    watcher(driver, given, _copied(calls, slot), objects[slot])
        except GeneratorExit:
            raise
        except BaseException as error:
            failures.append(error)
            yield 0

    def explanation(self, error: BaseException) -> BaseException:
        if not isinstance(error, Exception) or isinstance(error, ModelError):
            return type(error)(*error.args)
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_ours(frame.filename)]
        if not frames:
            examples = "such as None or an array in place of a number"
            return ModelError(f"{self.set_up.name} returned something that fastrl cannot use, {examples} ({error})")
        last = next((frame for frame in reversed(frames) if not is_installed(frame.filename)), frames[0])
        return ModelError(located(last.filename, last.lineno or 0, f"{self.set_up.name} raised {error!r}"))


def _copied(calls: Calls, slot: int) -> Calls:
    return calls._replace(records=calls.records[slot].copy(), message=calls.message.copy(), wholes=calls.wholes.copy())


def peek(set_up: SetUp, look: Callable[[Any], Any]) -> Any:
    """What `look` finds in a started copy of the object."""
    interpreter = Interpreter(set_up, [], 0)
    with interpreter.trying():
        try:
            return look(interpreter.started(0))
        except Exception as error:
            raise interpreter.explanation(error) from error
