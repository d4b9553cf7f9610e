"""Work whose cost is known only by doing it, cut into pieces short enough that Ctrl-C is heard.

Timings decide where the cuts fall and nothing else, so no result may depend on the cuts.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, TypeVar

from fastrl.core.threads import PIECE_WORK, Team, interruptible

T = TypeVar("T")

# The most that a stretch grows over the one before: enough that cheap work takes only a few calls.
_GROWTH = 8
# A shorter stretch is mostly the cost of the call, and holds nobody up.
_MEASURABLE = PIECE_WORK / 10


class Pace:
    """What one item of a range costs, in nanoseconds: the estimate given, until some prove slower."""

    def __init__(self, cost: float) -> None:
        self.cost = cost

    def stretches(self, start: int, stop: int, longest: int | None = None) -> Iterator[tuple[int, int]]:
        """Cover a range, timing what the caller does with each stretch.

        Stretches grow from one item until they take about PIECE_WORK, or hold `longest` items.
        """
        length = 1
        while start < stop:
            end = min(start + length, stop)
            began = time.thread_time_ns()
            yield start, end
            taken = max(time.thread_time_ns() - began, 1)
            if taken > _MEASURABLE:
                self.cost = max(self.cost, taken / (end - start))
            affordable = int(length * PIECE_WORK / taken)
            length = max(1, min(affordable, _GROWTH * length, longest or stop))
            start = end

    def measure(self, team: Team, function: Callable[[int, int], T], size: int) -> list[T]:
        """As `Team.map`, for the first pass over the items. `function` must be compiled already."""
        with _cancelled_on_exit(function) as call:

            def run_piece(start: int, stop: int) -> list[T]:
                return [call(*stretch) for stretch in self.stretches(start, stop)]

            by_piece = interruptible(math.inf, team.map, run_piece, size, self.cost * size)
        return [result for results in by_piece for result in results]

    def map(self, team: Team, function: Callable[..., T], size: int, *arguments: Any, share: float = 1.0) -> list[T]:
        """As `Team.map`, where each item takes this `share` of the cost."""
        cost = share * self.cost
        if cost < PIECE_WORK:
            return team.map(function, size, cost * size, *arguments)
        # Even one item takes long, so the main thread takes none, and stays free to hear Ctrl-C.
        with _cancelled_on_exit(function) as call:
            return interruptible(math.inf, team.map, call, size, cost * size, *arguments)


@contextmanager
def _cancelled_on_exit(function: Callable[..., T]) -> Iterator[Callable[..., T]]:
    """Yield a `function` that raises once the block is left, so that Ctrl-C stops other threads too."""
    cancelled = threading.Event()

    def call(*arguments: Any) -> T:
        if cancelled.is_set():
            raise CancelledError
        return function(*arguments)

    try:
        yield call
    finally:
        cancelled.set()
