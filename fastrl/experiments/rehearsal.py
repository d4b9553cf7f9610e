"""A short run of a user's object in the interpreter, recorded. It shows the types, and compiled code must repeat it."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.user_code import attributes
from fastrl.compilation.user_code.instances import BEGIN
from fastrl.compilation.user_code.rehearsal import shown
from fastrl.core.arrays import Floats
from fastrl.experiments.calls import GENERATOR_WORDS, SEED_WORDS, Block, Calls, call_slots

_RELATIVE = 1e-5  # well above the rounding of float32, in which NumPy stays where numba widens
_ABSOLUTE = 1e-13  # what is left of 1 - sum(probabilities), summed in another order
_LONG_LIST = 64  # items; the type of a longer one is looked at only now and then
_EVERY = 32  # calls


class _Call(NamedTuple):
    driver: int
    given: Calls
    reply: Calls


class Rehearsal:
    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self.types: dict[str, set[Any]] = collections.defaultdict(set)
        self.object: Any = None

    def watch(self, driver: int, given: Calls, reply: Calls, own: Any) -> None:
        """See `interpreter.Watcher`."""
        self.calls.append(_Call(driver, given, reply))
        self.object = own
        for name, value in attributes.attributes_of(own).items():
            if type(value) is not list or len(value) < _LONG_LIST or len(self.calls) % _EVERY == 1:
                self.types[name].add(attributes.type_of(value))

    def is_same(self, other: Rehearsal) -> bool:
        is_repeated = np.array_equal(self._replies(), other._replies(), equal_nan=True)
        return is_repeated and are_alike(self.object, other.object)

    def _replies(self) -> list[Floats]:
        return [_numbers(call.reply) for call in self.calls]

    def difference(self, block: Block) -> str:
        """How compiled code departs from it, or "" if it does not."""
        calls = block.calls
        replies = []
        for driver, given, _ in self.calls:
            if driver == BEGIN:
                for first in range(0, len(given.records), GENERATOR_WORDS):
                    seed = slice(first, first + SEED_WORDS + 1)
                    calls.records[0, seed] = given.records[seed]
            calls.message[:] = given.message
            calls.wholes[:] = given.wholes
            call_slots(calls, driver, 1)
            replies.append(_numbers(calls))
        in_python = attributes.attributes_of(self.object)
        for name, compiled in block.attributes(0).items():
            if attributes.type_of(compiled) and name in in_python and not _are_close(in_python[name], compiled):
                expected = shown(in_python[name])
                return f"self.{name} comes to {expected:.80} in Python, but to {shown(compiled):.80} when compiled"
        if not _are_close(self._replies(), replies):
            return "its methods return something else when they are compiled"
        return ""


def _numbers(calls: Calls) -> Floats:
    return np.concatenate([calls.message, calls.wholes])


def are_alike(one: Any, other: Any) -> bool:
    """Whether two objects hold the same numbers."""
    ones, others = attributes.attributes_of(one), attributes.attributes_of(other)
    numbers = [
        name for name, value in ones.items() if attributes.type_of(value) and not hasattr(value, "bit_generator")
    ]
    return all(name in others and _are_close(ones[name], others[name]) for name in numbers)


def _are_close(one: Any, other: Any) -> bool:
    try:
        ones, others = np.array(one, float), np.array(other, float)
    except (ValueError, TypeError):  # a ragged list
        return type(one) is type(other) is list and len(one) == len(other) and all(map(_are_close, one, other))
    with np.errstate(all="ignore"):
        return ones.shape == others.shape and np.allclose(ones, others, _RELATIVE, _ABSOLUTE, equal_nan=True)
