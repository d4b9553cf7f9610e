"""Work whose cost is known only by doing it, cut into pieces short enough that Ctrl-C is heard.

Timings decide where the cuts fall and nothing else, so no result may depend on the cuts.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from fastrl.core.threads import PIECE_WORK, Team, interruptible

T = TypeVar("T")

_GROWTH = 8  # of a stretch over the one before: fast enough that cheap work takes only a few calls
_MEASURABLE = PIECE_WORK / 10  # a shorter stretch is mostly the cost of the call, and holds nobody up


class Pace:
    """What one item of a range costs, in nanoseconds: the estimate given, until some prove slower."""

    def __init__(self, cost: float) -> None:
        self.cost = cost

    def stretches(self, start: int, stop: int, longest: int | None = None) -> Iterator[tuple[int, int]]:
        """Cover a range, timing what the caller does with each stretch. They grow from one item."""
        length = 1
        while start < stop:
            end = min(start + length, stop)
            began = time.thread_time_ns()
            yield start, end
            taken = max(time.thread_time_ns() - began, 1)
            if taken > _MEASURABLE:
                self.cost = max(self.cost, taken / (end - start))
            length = max(1, min(_GROWTH * length, int(length * PIECE_WORK / taken), longest or stop))
            start = end

    def measure(self, team: Team, function: Callable[[int, int], T], size: int) -> list[T]:
        """As `Team.map`, for the first time over the items. `function` must be compiled already."""
        stopped = threading.Event()

        def piece(start: int, stop: int) -> list[T]:
            return [_unless(stopped, function, *stretch) for stretch in self.stretches(start, stop)]

        return [result for results in _off_main(stopped, team, piece, size, self.cost * size) for result in results]

    def map(self, team: Team, function: Callable[..., T], size: int, *arguments: Any, share: float = 1.0) -> list[T]:
        """As `Team.map`, where each item takes this `share` of the cost."""
        cost = share * self.cost
        if cost < PIECE_WORK:
            return team.map(function, size, cost * size, *arguments)
        stopped = threading.Event()
        return _off_main(stopped, team, lambda *ends: _unless(stopped, function, *ends, *arguments), size, cost * size)


def _unless(stopped: threading.Event, function: Callable[..., T], *arguments: Any) -> T:
    if stopped.is_set():
        raise CancelledError
    return function(*arguments)


def _off_main(stopped: threading.Event, team: Team, function: Callable[..., T], size: int, work: float) -> list[T]:
    """One item may take long, so leave the main thread free to hear Ctrl-C, and to stop the rest."""
    try:
        return interruptible(math.inf, team.map, function, size, work)
    finally:
        stopped.set()
