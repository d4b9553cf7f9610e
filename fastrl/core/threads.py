"""One pool of threads that runs kernels over ranges.

The caller works too, and threads take pieces as they come free. So a busy machine, or a pool
occupied by another solve, slows a call down to serial speed and no further. Work is stated in
rough nanoseconds on one core.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any, TypeVar

import numba

from fastrl.core.arrays import whole_number

T = TypeVar("T")

SERIAL_WORK = 150e3  # below this, waking a thread costs more than it saves
PIECE_WORK = 40e6  # the longest that a kernel should keep Ctrl-C waiting
_BALANCE_WORK = 1e6


class _Job:
    """Pieces of one call. Each is claimed by exactly one thread."""

    def __init__(self, function: Callable[..., Any], edges: list[int], arguments: tuple[Any, ...]) -> None:
        self.function, self.edges, self.arguments = function, edges, arguments
        self.results: list[Any] = [None] * (len(edges) - 1)
        self.waiting = list(reversed(range(len(self.results))))
        self.finished: SimpleQueue[BaseException | None] = SimpleQueue()

    def work(self, helping: bool) -> int:
        """Run pieces until none is left, and return how many."""
        count = 0
        while True:
            try:
                piece = self.waiting.pop()
            except IndexError:
                return count
            self.results[piece] = self.function(self.edges[piece], self.edges[piece + 1], *self.arguments)
            count += 1
            if helping:
                self.finished.put(None)


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.jobs: SimpleQueue[_Job] = SimpleQueue()
        self.size = 0
        self.lock = threading.Lock()
        self.blas_users = 0
        self.blas_threads: list[int] = []

    def offer(self, job: _Job, helpers: int) -> None:
        if self.size < helpers:
            with self.lock:
                while self.size < helpers:
                    threading.Thread(target=self._serve, name="fastrl", daemon=True).start()
                    self.size += 1
        for _ in range(helpers):
            self.jobs.put(job)

    def _serve(self) -> None:
        while True:
            job = self.jobs.get()
            try:
                job.work(helping=True)
            except BaseException as error:
                job.finished.put(error)
            del job  # or its arrays would outlive the call


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@contextlib.contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Apply a user's `threads=` to every `Team()` that the calling thread makes inside. None changes nothing."""
    token = _thread_limit.set(_thread_limit.get() if threads is None else whole_number(threads, "threads"))
    try:
        yield
    finally:
        _thread_limit.reset(token)


class Team:
    """Up to `threads` threads. By default, as `using_threads` says, or one per core that this process may use."""

    def __init__(self, threads: int | None = None) -> None:
        if threads is None:
            threads = _thread_limit.get()
        cores = vars(numba.config)["NUMBA_NUM_THREADS"]
        self.is_default = threads is None
        self.threads: int = cores if threads is None else whole_number(threads, "threads")

    def map(self, function: Callable[..., T], size: int, work: float, *arguments: Any) -> list[T]:
        """Call `function(start, stop, *arguments)` on pieces that cover `range(size)`, in order."""
        if work < SERIAL_WORK or size < 2:
            return [function(0, size, *arguments)]
        threads = min(self.threads, int(2 * work / SERIAL_WORK))
        rounds = max(min(4, int(work / threads / _BALANCE_WORK)), int(work / threads / PIECE_WORK) + 1)
        return self.split(function, size, min(size, threads * rounds), *arguments)

    def split(self, function: Callable[..., T], size: int, pieces: int, *arguments: Any) -> list[T]:
        """As `map`, with a given number of equal pieces."""
        job = _Job(function, [size * piece // pieces for piece in range(pieces + 1)], arguments)
        try:
            _pool.offer(job, min(self.threads, pieces) - 1)
            for _ in range(pieces - job.work(helping=False)):
                if error := job.finished.get():
                    raise error
        finally:
            job.waiting.clear()
        return job.results


def interruptible(work: float, function: Callable[..., T], *arguments: Any) -> T:
    """Call a serial function that releases the GIL, on another thread if it would hold up Ctrl-C."""
    if work < 5 * PIECE_WORK:
        return function(*arguments)
    from concurrent.futures import Future

    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, name="fastrl", daemon=True).start()
    return future.result()


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas(), counts, strict=True):
        library.set_num_threads(count)
        if hasattr(library, "clear_controlling_thread"):  # from threadpoolctl 3.8, or it ignores our other threads
            library.clear_controlling_thread()


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread: its own threads would spin against ours. Nests across threads."""
    with _pool.lock:
        if _pool.blas_users == 0:
            _pool.blas_threads = [library.get_num_threads() for library in _blas()]
            _set_blas_threads([1] * len(_blas()))
        _pool.blas_users += 1
    try:
        yield
    finally:
        with _pool.lock:
            _pool.blas_users -= 1
            if _pool.blas_users == 0:
                _set_blas_threads(_pool.blas_threads)
