"""How a kernel calls a user's objects, whether those are compiled or run in the interpreter.

The kernel writes numbers into a message and names a driver. That is a small function of
(object, rng, message, wholes), which calls the user's methods and writes their results back.
The message holds floats. Whole numbers that each step waits for go apart, since converting them takes time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastrl.compilation.intrinsics import call_c, rarely
from fastrl.compilation.jit import compiled, kernel
from fastrl.compilation.numba_internals import call_compiled
from fastrl.compilation.user_code import generator
from fastrl.compilation.user_code.instances import BEGIN, END, N_GENERATORS, N_WHOLES
from fastrl.core.arrays import Floats, Ints, signed
from fastrl.experiments.random import Stream

# With the number of the generator that it gets.
Driver: TypeAlias = tuple[Callable[[Any, Any, Floats, Ints], None], int]

GENERATOR_WORDS = generator.DTYPE.itemsize // 8
SEED_WORDS = generator.SEED_WORDS
REQUESTS_PER_SLOT = 16  # the interpreter is sent one number: slot × this + driver - BEGIN


class InterpreterFailed(Exception):
    """What the user's code raised cannot pass through a kernel. The interpreter has kept it."""


@compiled
class Calls(NamedTuple):
    """Each slot holds the object of one run."""

    address: int
    is_compiled: bool
    records: Ints  # the words of each slot, which begin with its generators
    message: Floats
    wholes: Ints

    def begin(self, slot: int, rng: Stream) -> None:
        """Put a fresh object in the slot, with generators that are seeded from `rng`."""
        for first in range(0, N_GENERATORS * GENERATOR_WORDS, GENERATOR_WORDS):
            for word in range(SEED_WORDS):
                self.records[slot, first + word] = rng.bits()
            self.records[slot, first + SEED_WORDS] = 0
        self.call(BEGIN, slot)

    def call(self, driver: int, slot: int) -> None:
        if self.is_compiled:
            record = signed(self.records.ctypes.data) + signed(slot) * self.records.strides[0]
            message = signed(self.message.ctypes.data), len(self.message), signed(self.wholes.ctypes.data)
            call_compiled(self.address, (record, signed(driver), *message))
        elif rarely(call_c(self.address, signed(slot) * REQUESTS_PER_SLOT + driver - BEGIN) == 0):
            raise InterpreterFailed


def new_calls(address: int, is_compiled: bool, records: Ints, message_length: int) -> Calls:
    return Calls(address, is_compiled, records, np.zeros(message_length), np.zeros(N_WHOLES, np.int64))


class Block(NamedTuple):
    """The objects of a block of runs."""

    calls: Calls
    attributes: Callable[[int], dict[str, Any]]  # by slot


@kernel
def call_slots(calls: Calls, driver: int, count: int) -> None:
    """From Python, for each of the first `count` slots."""
    for slot in range(count):
        calls.call(driver, slot)


def release(calls: Calls) -> None:
    call_slots(calls, END, len(calls.records))
