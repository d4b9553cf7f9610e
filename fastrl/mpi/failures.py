"""Ending every rank when one fails or exits, since the others would wait for it for ever.

All that ranks do together is inside a `together` block, which opens with a roll call. A rank that
exits answers one last roll call, to say so. If it has not failed, it may thus leave early, unless
the others still need it.
"""

from __future__ import annotations

import atexit
import contextlib
import inspect
import math
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from fastrl.core.errors import INTERRUPTED, ModelError
from fastrl.mpi.world import MPI, RANK, RANKS, WORLD, wait_idly

# Apart, since other ranks may be inside a collective on WORLD.
_FAILURES = WORLD.Dup()
_ROLL_CALLS = WORLD.Dup()

_GRACE = 3.0 * (1 + RANK / RANKS)  # seconds for the other ranks to stop too; the lowest gives up first
_LAST_WORDS = 0.2  # seconds for the launcher to pass a message on

_is_together = ContextVar("is_together", default=False)


class _Departure:
    status = 0  # of the `sys.exit` that is ending this process
    has_happened = False


class _Exit(SystemExit):
    """Python tells exit handlers no status. But only an exit that nothing caught is dropped with no code running."""

    def __del__(self) -> None:
        frame = inspect.currentframe()
        if self.code and frame and frame.f_back is None:
            _Departure.status = _status_of(self)


@contextlib.contextmanager
def together(call: str) -> Iterator[None]:
    """A call that every rank must make. An exception passes only if all have one, and otherwise ends the job."""
    if RANKS == 1 or _is_together.get():
        yield
        return
    token = _is_together.set(True)
    try:
        _call_roll(is_leaving=False)
        _require_same_call(call)
        yield
    except BaseException as error:
        if not wait_idly(_FAILURES.Ibarrier(), _GRACE):
            _end_job_for(error)
        raise
    finally:
        _is_together.reset(token)


def leave(report: Callable[[], object] = lambda: None, status: int = 0) -> None:
    """Before exiting. Of the ranks that have failed, the lowest reports, and ends any that do not exit soon."""
    if _Departure.has_happened:
        report()
        return
    _Departure.has_happened = True
    sys.stdout.flush()
    try:
        first_failed = _call_roll(is_leaving=True, report=report, status=status)
    except KeyboardInterrupt as error:
        _end_job_for(error)
    if first_failed == RANK:
        report()


def watch_for_exits() -> None:
    """From now on, every way out of the program goes through `leave`."""
    show = sys.excepthook

    def on_error(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        leave(lambda: show(kind, error, trace), _status_of(error))

    def exit_noting_status(status: Any = None, /) -> NoReturn:
        raise _Exit(status)

    sys.excepthook = on_error
    sys.exit = exit_noting_status

    # MPI deletes the attributes of COMM_SELF as it is finalised, so this also runs if the user does that.
    key = MPI.Comm.Create_keyval(delete_fn=lambda *_: leave(status=_Departure.status))
    MPI.COMM_SELF.Set_attr(key, True)

    @atexit.register
    def leave_while_python_runs() -> None:
        if not MPI.Is_finalized():
            MPI.COMM_SELF.Delete_attr(key)


def _call_roll(is_leaving: bool, report: Callable[[], object] = lambda: None, status: int = 0) -> int:
    """The lowest rank that has failed, or `RANKS`. It ends the job if some are leaving, and others are not."""
    lowest = np.where([not is_leaving, is_leaving, status != 0], RANK, RANKS)
    have_answered = wait_idly(_ROLL_CALLS.Iallreduce(MPI.IN_PLACE, lowest, MPI.MIN), _GRACE if status else math.inf)
    if not have_answered:
        _end_job(report, status)
    first_staying, first_leaving, first_failed = lowest.tolist()
    if RANKS in (first_staying, first_leaving):
        return first_failed

    if first_failed == RANK:
        _end_job(report, status)
    if first_failed < RANKS or first_staying != RANK:
        time.sleep(_GRACE)  # so that only one reports
    _end_job(lambda: _say(f"rank {first_leaving} has exited, but the others need it, so the job ends"), status=1)


def _require_same_call(call: str) -> None:
    first, *others = WORLD.allgather(call)
    for rank, other in enumerate(others, 1):
        if other != first:
            rule = "every rank must make the same calls, in the same order"
            raise ModelError(f"rank 0 called {first} while rank {rank} called {other}; {rule}")


def _end_job_for(error: BaseException) -> NoReturn:
    def report() -> None:
        if isinstance(error, SystemExit):
            cause = f"sys.exit({error.code!r})"
        elif isinstance(error, KeyboardInterrupt | ModelError):
            cause = "".join(traceback.format_exception_only(error))
        else:
            cause = "".join(traceback.format_exception(error))
        _say(f"rank {RANK} stopped without the others, so the job ends\n{cause.strip()}")

    _end_job(report, _status_of(error))


def _status_of(error: BaseException) -> int:
    """Never 0, since the job did not finish."""
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        return error.code or 1
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1


def _say(message: str) -> None:
    print("fastrl:", message, file=sys.stderr)


def _end_job(report: Callable[[], object], status: int) -> NoReturn:
    try:
        report()
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(_LAST_WORDS)
    finally:
        MPI.COMM_WORLD.Abort(status)
        os._exit(status)  # MPICH returns, and leaves the rest to the launcher
