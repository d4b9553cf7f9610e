"""Running independent blocks of runs: on threads or on any executor, with results in a fixed order."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor
from typing import Any, TypeAlias, TypeVar

from fastrl.core.progress import progress_bar
from fastrl.core.threads import Team

T = TypeVar("T")

# A job reports each stretch of work as a share of one run. The call raises if the job should stop.
Pulse: TypeAlias = Callable[[float], None]
_IN_FLIGHT_BYTES = 2**28


def run_blocks(
    job: Callable[[range, Pulse], T],
    runs: int,
    lanes: int,
    result_bytes: int,
    title: str,
    threads: int | None,
    executor: Executor | None = None,
) -> Iterator[T]:
    """Yield `job(block, pulse)` for each block of `lanes` runs in order, holding only a few results at once."""
    blocks = [range(first, min(first + lanes, runs)) for first in range(0, runs, lanes)]
    team, caller, stopped, done = Team(threads), threading.current_thread(), threading.Event(), 0.0
    wave = max(team.threads, min(256, _IN_FLIGHT_BYTES // max(result_bytes, 1)))

    def pulse(share: float) -> None:
        nonlocal done
        done += share
        if stopped.is_set():
            raise CancelledError
        if threading.current_thread() is caller:
            report(done / runs, f"{min(done / runs, 1):.0%}")

    with progress_bar(title) as report:
        pending: collections.deque[Any] = collections.deque()
        try:
            for first in range(0, len(blocks), wave):
                part = blocks[first : first + wave]
                if executor is None:
                    yield from team.split(lambda index, _, part: job(part[index], pulse), len(part), len(part), part)
                    continue
                pending.extend(executor.submit(job, block, _ignore) for block in part)
                for block in part:
                    yield pending[0].result()
                    pending.popleft()
                    pulse(len(block))
        finally:
            stopped.set()
            for future in pending:
                future.cancel()


def _ignore(share: float) -> None:
    """Another process can neither show progress nor be stopped."""
