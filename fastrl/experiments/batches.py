"""Running independent blocks of runs: on threads or on any executor, with results in a fixed order."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future
from typing import TypeAlias, TypeVar

from fastrl.core.progress import progress_bar
from fastrl.core.threads import Team

T = TypeVar("T")

# A job reports each stretch of work, counted in runs. The call raises if the job should stop.
Pulse: TypeAlias = Callable[[float], None]

# Blocks are started a wave at a time, and the results of a wave are held until they are taken.
_MOST_BYTES_IN_A_WAVE = 2**28
_MOST_BLOCKS_IN_A_WAVE = 256


def run_blocks(
    job: Callable[[range, Pulse], T],
    runs: int,
    lanes: int,
    result_bytes: int,
    title: str,
    threads: int | None,
    executor: Executor | None = None,
) -> Iterator[T]:
    """Yield `job(block, pulse)` for each block of `lanes` runs, in order.

    Args:
        result_bytes: The size of one block's result, which limits how many are held at once.
        title: For the progress bar.
    """
    blocks = [range(first, min(first + lanes, runs)) for first in range(0, runs, lanes)]
    team = Team(threads)
    blocks_that_fit = min(_MOST_BLOCKS_IN_A_WAVE, _MOST_BYTES_IN_A_WAVE // max(result_bytes, 1))
    wave_size = max(team.threads, blocks_that_fit)

    with progress_bar(title) as report:
        progress = _Progress(runs, report)
        try:
            for first in range(0, len(blocks), wave_size):
                wave = blocks[first : first + wave_size]
                if executor is None:
                    yield from _on_threads(team, job, wave, progress.pulse)
                else:
                    yield from _on_executor(executor, job, wave, progress.pulse)
        finally:
            progress.stopped.set()


def ignore_pulse(runs: float) -> None:
    """For a job that can neither show progress nor be stopped, such as one in another process."""


class _Progress:
    """Any thread may pulse, but only the caller's draws the bar."""

    def __init__(self, runs: int, report: Callable[[float, str], None]) -> None:
        self.stopped = threading.Event()
        self._runs = runs
        self._runs_done = 0.0
        self._report = report
        self._caller = threading.current_thread()

    def pulse(self, runs: float) -> None:
        self._runs_done += runs
        if self.stopped.is_set():
            raise CancelledError
        if threading.current_thread() is self._caller:
            share = self._runs_done / self._runs
            self._report(share, f"{min(share, 1):.0%}")


def _on_threads(team: Team, job: Callable[[range, Pulse], T], wave: Sequence[range], pulse: Pulse) -> list[T]:
    def run_one(index: int, stop: int) -> T:
        return job(wave[index], pulse)

    return team.split(run_one, len(wave), len(wave))


def _on_executor(
    executor: Executor, job: Callable[[range, Pulse], T], wave: Sequence[range], pulse: Pulse
) -> Iterator[T]:
    pending: collections.deque[Future[T]] = collections.deque()
    try:
        for block in wave:
            pending.append(executor.submit(job, block, ignore_pulse))
        for block in wave:
            yield pending[0].result()
            pending.popleft()
            pulse(len(block))
    finally:
        for future in pending:
            future.cancel()
