"""The arrays that a learner writes to.

A learner is built once, with a `Reserved` in place of each such array. So its size is known before
anything is allocated, and it is cheap to send to another process. `Layout.allocate` then gives each
block of runs a working copy. Any other array in a learner is shared by threads, and is only read.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastrl.core.arrays import Floats, Ints
from fastrl.core.memory import require_memory

T = TypeVar("T")
Shape: TypeAlias = tuple[int, ...]


class Memory(NamedTuple):
    """All that a learner keeps within a run, end to end, so that the loop can reset any learner."""

    floats: Floats  # the outputs come first
    initial: Floats  # what `floats` are at the start of a run: once for all, or for each run in turn. `integers` are 0.
    integers: Ints
    n_weights: int  # how many of the floats are outputs


@dataclass(frozen=True, eq=False)
class Reserved:
    """Stands for an array until that is allocated."""

    shape: Shape
    dtype: DTypeLike
    fill: Floats | float = 0.0  # it may have one more axis, for the run

    def fill_of(self, runs: range) -> Floats | float:
        fill = np.asarray(self.fill)
        return fill[runs] if fill.ndim > len(self.shape) and len(fill) > 1 else fill


CALLS: Any = Reserved((), np.void)  # stands for the `Calls` to the objects of a user's learner


class Layout:
    """The arrays that one learner has reserved. Only their `shape` can be read before `allocate`."""

    def __init__(self) -> None:
        self._outputs: list[Reserved] = []
        self._floats: list[Reserved] = []
        self._integers: list[Reserved] = []
        self._scratch: list[Reserved] = []

    def output(self, *shape: int, fill: Floats | float = 0.0) -> Floats:
        """An array that is `fill` at the start of each run, and is returned at its end."""
        return _reserve(self._outputs, Reserved(shape, np.float64, fill))

    def floats(self, *shape: int, fill: Floats | float = 0.0) -> Floats:
        """An array that is `fill` at the start of each run."""
        return _reserve(self._floats, Reserved(shape, np.float64, fill))

    def integers(self, *shape: int) -> Ints:
        """An array that is 0 at the start of each run."""
        return _reserve(self._integers, Reserved(shape, np.int64))

    def scratch(self, *shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        """An array that is always written before it is read, and so is never reset."""
        array = _reserve(self._scratch, Reserved(shape, dtype))
        require_memory(8 * _total_size(self._scratch), "an episode's record")
        return array

    def counter(self) -> Ints:
        """One whole number, which is 0 at the start of each block."""
        return self.scratch(1, dtype=np.int64)

    @property
    def n_weights(self) -> int:
        """The size of the outputs."""
        return _total_size(self._outputs)

    @property
    def n_bytes(self) -> int:
        """The size of one `Memory`."""
        return 8 * (2 * _total_size(self._outputs + self._floats) + _total_size(self._integers))

    def allocate(self, learner: T, runs: range = range(1), calls: Any = None) -> tuple[T, Memory]:
        """A copy of the learner with arrays of its own, and the memory that they lie in."""
        floats = self._outputs + self._floats
        differs_by_run = any(np.ndim(reserved.fill) > len(reserved.shape) for reserved in floats)
        initials = np.empty((len(runs) if differs_by_run else 1, _total_size(floats)))
        memory = Memory(
            floats=np.empty(_total_size(floats)),
            initial=initials.ravel(),
            integers=np.zeros(_total_size(self._integers), np.int64),
            n_weights=self.n_weights,
        )
        for reserved, initial in _views(floats, initials).items():
            initial[...] = reserved.fill_of(runs)
        arrays = _views(floats, memory.floats) | _views(self._integers, memory.integers)
        for reserved in self._scratch:
            arrays[reserved] = np.zeros(reserved.shape, reserved.dtype)
        return _substitute(learner, arrays | {CALLS: calls}), memory

    def split_outputs(self, weights: Floats) -> list[Floats]:
        """From a row of weights for each run: the outputs as they were reserved, each by run."""
        return list(_views(self._outputs, weights).values())


def _reserve(group: list[Reserved], reserved: Reserved) -> NDArray[Any]:
    group.append(reserved)
    return cast("NDArray[Any]", reserved)


def _total_size(group: list[Reserved]) -> int:
    return sum(math.prod(reserved.shape) for reserved in group)


def _views(group: list[Reserved], buffer: NDArray[Any]) -> dict[Reserved, NDArray[Any]]:
    """Lay the arrays end to end along the buffer's last axis."""
    views = {}
    start = 0
    for reserved in group:
        stop = start + math.prod(reserved.shape)
        views[reserved] = buffer[..., start:stop].reshape(buffer.shape[:-1] + reserved.shape)
        start = stop
    return views


def _substitute(part: Any, arrays: dict[Reserved, NDArray[Any]]) -> Any:
    """Rebuild nested tuples with an array in place of each `Reserved`."""
    if isinstance(part, Reserved):
        return arrays[part]
    if not isinstance(part, tuple):
        return part
    members = [_substitute(member, arrays) for member in part]
    return type(part)(*members) if hasattr(part, "_fields") else tuple(members)
