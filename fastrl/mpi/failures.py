"""Ending every rank when one fails or exits, since the others would wait for it for ever.

All that ranks do together is inside a `together` block, which opens with a roll call. A rank that
exits answers one last roll call, to say so. It may thus leave early, unless the others still need it.
"""

from __future__ import annotations

import atexit
import contextlib
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.mpi.world import MPI, RANK, RANKS, WORLD, wait_idly

# Apart, since other ranks may be inside a collective on WORLD.
_FAILURES = WORLD.Dup()
_ROLL_CALLS = WORLD.Dup()

_GRACE = 3.0  # seconds for the other ranks to fail too
_LAST_WORDS = 0.2  # seconds for the launcher to pass a message on
_INTERRUPTED = 130  # as a shell reports Ctrl-C

_is_together = ContextVar("is_together", default=False)


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Work that needs every rank. An exception passes only if all have one, and otherwise ends the job."""
    if RANKS == 1 or _is_together.get():
        yield
        return
    token = _is_together.set(True)
    try:
        _call_roll(is_leaving=False)
        yield
    except BaseException as error:
        if not _all_fail():
            _end_job_for(error)
        raise
    finally:
        _is_together.reset(token)


@contextlib.contextmanager
def sharing_refusals() -> Iterator[None]:
    """Work that each rank does alone. If it is refused on any, all raise the first such error."""
    refusal = None
    try:
        yield
    except (ModelError, OSError) as error:
        refusal = error
    wait_idly(WORLD.Ibarrier())
    refusals = [found for found in WORLD.allgather(refusal) if found]
    if refusals:
        raise refusals[0]


def fail_together(report: Callable[[], object], status: int) -> None:
    """If all ranks fail, the first reports and all return. Otherwise the lowest to fail reports, and ends them."""
    if not _all_fail():
        _end_job(report, status)
    if RANK == 0:
        report()


def watch_for_exits() -> None:
    """From now on, neither an uncaught exception nor an exit can strand the other ranks."""
    show = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        fail_together(lambda: show(kind, error, trace), _status_of(error))

    sys.excepthook = hook

    # MPI deletes the attributes of COMM_SELF as it is finalised, so this also runs if the user does that.
    key = MPI.Comm.Create_keyval(delete_fn=lambda *_: _leave())
    MPI.COMM_SELF.Set_attr(key, True)

    @atexit.register
    def leave_while_python_runs() -> None:
        if not MPI.Is_finalized():
            MPI.COMM_SELF.Delete_attr(key)


def _leave() -> None:
    sys.stdout.flush()
    try:
        _call_roll(is_leaving=True)
    except KeyboardInterrupt as error:
        _end_job_for(error)


def _call_roll(is_leaving: bool) -> None:
    """End the job if some ranks are leaving, while others are about to work together."""
    firsts = np.array([RANK, RANKS] if is_leaving else [RANKS, RANK])
    wait_idly(_ROLL_CALLS.Iallreduce(MPI.IN_PLACE, firsts, MPI.MIN))
    first_leaving, first_staying = firsts.tolist()
    if RANKS in (first_leaving, first_staying):
        return
    if first_staying != RANK:
        time.sleep(_GRACE)  # so that only one reports
    _end_job(lambda: _say(f"rank {first_leaving} has exited, but the others need it, so the job ends"), status=1)


def _all_fail() -> bool:
    """Wait for the other ranks to get here too. A lower rank gives up sooner."""
    return wait_idly(_FAILURES.Ibarrier(), _GRACE * (1 + RANK / RANKS))


def _end_job_for(error: BaseException) -> None:
    def report() -> None:
        is_meant = isinstance(error, SystemExit | KeyboardInterrupt | ModelError)
        lines = traceback.format_exception_only(error) if is_meant else traceback.format_exception(error)
        _say(f"rank {RANK} stopped without the others, so the job ends\n{''.join(lines).strip()}")

    _end_job(report, _status_of(error))


def _status_of(error: BaseException) -> int:
    """Never 0, since the job did not finish."""
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        return error.code or 1
    return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1


def _say(message: str) -> None:
    print("fastrl:", message, file=sys.stderr)


def _end_job(report: Callable[[], object], status: int) -> None:
    try:
        report()
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(_LAST_WORDS)
    finally:
        MPI.COMM_WORLD.Abort(status)
