"""The one way in for users' classes: agents, arms, learners and simulators.

The interpreter is the general answer, and the compiler the fast path. An experiment is first rehearsed in the
interpreter. An object is compiled if it can be, and if it then repeats the rehearsal. Otherwise, or if compiled code
comes to something that it cannot do as Python does, the whole experiment runs in the interpreter.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from fastrl.compilation.user_code import unseeded
from fastrl.compilation.user_code.attributes import attributes_of
from fastrl.compilation.user_code.explanations import SHARED, NotCompilable, is_ours, located
from fastrl.compilation.user_code.freezing import freeze_instance
from fastrl.compilation.user_code.instances import Instance
from fastrl.core.errors import InterpreterNotice, ModelError
from fastrl.experiments.calls import Block, Driver, new_calls, release
from fastrl.experiments.interpreter import Interpreter
from fastrl.experiments.rehearsal import Rehearsal, are_alike
from fastrl.experiments.set_up import SetUp

T = TypeVar("T")

REHEARSED_STEPS = 100
_SEEDS = 4  # that are tried before a difference counts, since the last bit of a logarithm can decide a tie
_REPEATS = 30  # of a set-up that may be random: the chance that a hidden coin falls the same way in all is 2e-9
_UNSEEDED = "draw only from the rng passed in, such as in a method reset(self, rng), and keep all that changes in self"


class Adapter:
    """Until `run_with` has compiled it, it runs in the interpreter."""

    def __init__(self, set_up: SetUp, drivers: Sequence[Driver], message_length: int) -> None:
        self.name = set_up.name
        self.place = set_up.place
        self._interpreter = Interpreter(set_up, drivers, message_length)
        self._instance: Instance | None = None
        self._started: dict[str, Any] = {}  # the attributes of the object that was compiled
        self._rehearsal: Rehearsal | None = None
        self.is_settled = False  # whether it is known if it compiles

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(vars(self))  # plain pickle takes no class that was defined in a function

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    @property
    def is_compiled(self) -> bool:
        return self._instance is not None

    @property
    def bytes_per_run(self) -> int:
        return self._instance.n_bytes if self._instance else 0

    @contextlib.contextmanager
    def opened(self, slots: int) -> Iterator[Block]:
        """Room for the objects of this many runs."""
        instance = self._instance
        if instance is None:
            with self._interpreter.opened(slots, self._rehearsal.watch if self._rehearsal else None) as block:
                yield block
            return
        records = instance.new_records(slots)
        words = records.view(np.uint64).reshape(slots, -1)
        calls = new_calls(instance.address(), True, words, self._interpreter.message_length)
        try:
            yield Block(calls, lambda slot: self._started | instance.attributes(records[slot]))
        finally:
            release(calls)

    def settle(self, rehearse: Callable[[int], dict[Adapter, Rehearsal]]) -> Instance | NotCompilable:
        """The compiled instance, or why there is none. `rehearse(seed)` plays in the interpreter."""
        rehearsal = rehearse(0)[self]
        try:
            own = self._the_only_start()
            instance = freeze_instance(own, self._interpreter.drivers, rehearsal.types)
            instance.address()
            self._started = attributes_of(own)
            differences = (self._difference(instance, rehearse(seed)[self]) for seed in range(_SEEDS))
            first = next(differences)
            if first and all(differences):
                raise NotCompilable(first)
        except NotCompilable as error:
            if not rehearsal.is_same(rehearse(_SEEDS)[self]):
                raise ModelError(f"{self.name} does not repeat itself from the same seed; {_UNSEEDED}") from None
            return error
        return instance

    def _difference(self, instance: Instance, rehearsal: Rehearsal) -> str:
        self._instance = instance
        try:
            with self.opened(1) as block:
                return rehearsal.difference(block)
        except Exception as error:
            return _cause(error)
        finally:
            self._instance = None

    def _the_only_start(self) -> Any:
        """Compiled runs share one set-up, which must therefore be the same for every seed."""
        interpreter = self._interpreter
        surroundings = interpreter.surroundings
        with interpreter.trying():
            surroundings.seed(0)
            states = pickle.dumps(surroundings.generator_states())
            own = interpreter.set_up.started()
            has_drawn = pickle.dumps(surroundings.generator_states()) != states
            for seed in range(_REPEATS if surroundings.may_be_random else 0):
                if not are_alike(interpreter.started(seed), interpreter.started(seed)):
                    raise ModelError(f"{self.name}.start draws random numbers that no seed can fix; {_UNSEEDED}")
                has_drawn |= not are_alike(own, interpreter.started(seed))
        if has_drawn:
            raise NotCompilable("its start draws random numbers; to compile it, draw them in a method reset(self, rng)")
        return own


def run_with(adapters: Sequence[Adapter], rehearse: Callable[[int], object], work: Callable[[], T]) -> T:
    """Do `work()`, with the adapters compiled where that means the same.

    `rehearse(seed)` must play `REHEARSED_STEPS` of one run, on this thread.
    """

    @functools.cache
    def rehearsals(number: int) -> dict[Adapter, Rehearsal]:
        """The last number repeats the first seed."""
        recorded = {adapter: Rehearsal() for adapter in adapters}
        with contextlib.ExitStack() as stack:
            for adapter, rehearsal in recorded.items():
                stack.enter_context(adapter._interpreter.trying())
                stack.callback(setattr, adapter, "_rehearsal", None)
                adapter._rehearsal = rehearsal
            rehearse(number % _SEEDS)
        return recorded

    outcomes = {adapter: adapter.settle(rehearsals) for adapter in adapters if not adapter.is_settled}
    for adapter, outcome in outcomes.items():
        adapter.is_settled = True
        if isinstance(outcome, Instance):
            adapter._instance = outcome
        else:
            _give_notice([adapter], outcome)

    compiled = [adapter for adapter in adapters if adapter.is_compiled]
    try:
        result = work()
    except Exception as error:
        is_not_the_compilers = type(error) is ModelError or isinstance(
            error, MemoryError | CancelledError | BrokenExecutor
        )
        if is_not_the_compilers or not compiled:
            raise
        _give_notice(compiled, error)
        for adapter in compiled:
            adapter._instance = None
            adapter._interpreter.suspects_helpers = isinstance(error, IndexError)
    else:
        for adapter in set(adapters) - set(compiled):
            adapter._interpreter.surroundings.require_unchanged()
        return result
    return run_with(adapters, rehearse, work)


def _cause(error: Exception) -> str:
    """In words for an object that can do without compiling, as a model's function cannot."""
    if not isinstance(error, NotCompilable):
        return f"compiled, it raised {error!r}"
    cause = str(error).replace(SHARED, "cannot be changed in compiled code").replace(", which no seed can fix", "")
    return cause.replace(unseeded.ADVICE, "to compile it, draw from the rng passed in")


def _give_notice(adapters: list[Adapter], error: Exception) -> None:
    """It is raised at the user's call, and names a line of their class."""
    cause = _cause(error)
    place = adapters[-1].place
    if place and ", line " not in cause:
        cause = located(*place, cause)
    frame = inspect.currentframe()
    level = 1
    while frame and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
        level += 1
    names = " with ".join(adapter.name for adapter in adapters)
    warnings.warn(f"{names} runs in the interpreter, which is much slower: {cause}", InterpreterNotice, level)
