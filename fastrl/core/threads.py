"""One pool of threads that runs kernels over ranges.

The caller works too, and threads take pieces as they come free. So a busy machine, or a pool
occupied by another solve, slows a call down to serial speed and no further. Work is stated in
rough nanoseconds on one core.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar, copy_context
from queue import SimpleQueue
from typing import Any, TypeVar

import numba

from fastrl.core.arrays import whole_number
from fastrl.core.cgroups import core_quota

T = TypeVar("T")

SERIAL_WORK = 150e3  # below this, waking a thread costs more than it saves
PIECE_WORK = 40e6  # the longest that a kernel should keep Ctrl-C waiting
_LONG_CALL_WORK = 5 * PIECE_WORK  # a call that cannot be cut gets a thread of its own from here

# A thread gets several pieces, so that one that finishes early can take over from a slow one.
_BALANCING_PIECES = 4  # at most this many,
_BALANCING_WORK = 1e6  # and none smaller than this


class _Job:
    """Pieces of one call. Each is claimed by exactly one thread."""

    def __init__(self, function: Callable[..., Any], edges: list[int], arguments: tuple[Any, ...]) -> None:
        pieces = len(edges) - 1
        self.function = function
        self.edges = edges
        self.arguments = arguments
        self.results: list[Any] = [None] * pieces
        # A piece is claimed by `pop`, which is atomic, so no lock is needed.
        self.waiting = list(reversed(range(pieces)))
        # A message for each piece that a helper claimed: None, or what it raised.
        self.finished: SimpleQueue[BaseException | None] = SimpleQueue()

    def work(self, is_helper: bool) -> int:
        """Run pieces until none is left, and return how many."""
        count = 0
        while True:
            try:
                piece = self.waiting.pop()
            except IndexError:
                return count
            start, stop = self.edges[piece : piece + 2]
            self.results[piece] = self.function(start, stop, *self.arguments)
            count += 1
            if is_helper:
                self.finished.put(None)


class _Pool:
    """The helper threads of the process, started when first needed, and the state of BLAS's own."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Start afresh, as a forked child must: it inherits none of the threads."""
        self.jobs: SimpleQueue[_Job] = SimpleQueue()
        self.size = 0
        self.lock = threading.Lock()
        self.blas_users = 0  # the `serial_blas` blocks now open
        self.blas_threads: list[int] = []  # what to restore when the last of them closes

    def offer(self, job: _Job, helpers: int) -> None:
        """Invite this many helpers. One that comes too late finds no piece left."""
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
                job.work(is_helper=True)
            except BaseException as error:
                job.finished.put(error)
            del job  # or its arrays would outlive the call


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


class _Cores:
    """What this process may use, unless the user says otherwise."""

    share = math.inf  # where the MPI ranks on a machine have divided its cores

    @functools.cached_property
    def quota(self) -> float:
        """Threads beyond a container's quota would only get all of them paused."""
        return math.inf if "NUMBA_NUM_THREADS" in os.environ else core_quota()

    @property
    def threads(self) -> int:
        return math.ceil(min(vars(numba.config)["NUMBA_NUM_THREADS"], self.quota, self.share))


cores = _Cores()
_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@contextlib.contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Apply a user's `threads=` to every `Team()` made inside the block. None changes nothing."""
    limit = _thread_limit.get() if threads is None else whole_number(threads, "threads")
    token = _thread_limit.set(limit)
    try:
        yield
    finally:
        _thread_limit.reset(token)


class Team:
    """Up to `threads` threads: by default as `using_threads` says, or else one per usable core.

    >>> Team(2).split(lambda start, stop: (start, stop), size=10, pieces=3)
    [(0, 3), (3, 6), (6, 10)]
    """

    def __init__(self, threads: int | None = None) -> None:
        if threads is None:
            threads = _thread_limit.get()
        self.threads: int = cores.threads if threads is None else whole_number(threads, "threads")

    def map(self, function: Callable[..., T], size: int, work: float, *arguments: Any) -> list[T]:
        """Call `function(start, stop, *arguments)` on pieces that cover `range(size)`.

        `work` is the cost of the whole range. The results come in the order of the pieces.
        """
        if work < SERIAL_WORK or size < 2:
            return [function(0, size, *arguments)]
        threads = min(self.threads, int(2 * work / SERIAL_WORK))
        work_per_thread = work / threads
        for_balance = min(_BALANCING_PIECES, int(work_per_thread / _BALANCING_WORK))
        for_ctrl_c = int(work_per_thread / PIECE_WORK) + 1
        pieces = min(size, threads * max(for_balance, for_ctrl_c))
        return self.split(function, size, pieces, *arguments)

    def split(self, function: Callable[..., T], size: int, pieces: int, *arguments: Any) -> list[T]:
        """As `map`, with a given number of equal pieces."""
        edges = [size * piece // pieces for piece in range(pieces + 1)]
        job = _Job(function, edges, arguments)
        try:
            _pool.offer(job, helpers=min(self.threads, pieces) - 1)
            own_pieces = job.work(is_helper=False)
            for _ in range(pieces - own_pieces):
                error = job.finished.get()
                if error is not None:
                    raise error
        finally:
            job.waiting.clear()  # after an error or Ctrl-C, helpers start no further piece
        return job.results


def interruptible(work: float, function: Callable[..., T], *arguments: Any) -> T:
    """Call a serial function that releases the GIL, on another thread if it would hold up Ctrl-C."""
    if work < _LONG_CALL_WORK:
        return function(*arguments)
    from concurrent.futures import Future

    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    # The caller's context carries its `using_threads` to the new thread.
    threading.Thread(target=copy_context().run, args=(call,), name="fastrl", daemon=True).start()
    return future.result()


@functools.cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=True):
        library.set_num_threads(count)
        # From threadpoolctl 3.8, or it would ignore a change made by another of our threads.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread: its own threads would spin against ours.

    Blocks may overlap, on any threads. The last one to close restores the settings.
    """
    with _pool.lock:
        if _pool.blas_users == 0:
            libraries = _blas_libraries()
            _pool.blas_threads = [library.get_num_threads() for library in libraries]
            _set_blas_threads([1] * len(libraries))
        _pool.blas_users += 1
    try:
        yield
    finally:
        with _pool.lock:
            _pool.blas_users -= 1
            if _pool.blas_users == 0:
                _set_blas_threads(_pool.blas_threads)


@contextlib.contextmanager
def arrow_threads() -> Iterator[None]:
    """Keep pyarrow to as many threads as a `Team` has."""
    import pyarrow

    before = pyarrow.cpu_count()
    pyarrow.set_cpu_count(min(before, Team().threads))
    try:
        yield
    finally:
        pyarrow.set_cpu_count(before)
