"""The ranks: who holds which states, and how they all stop when one fails."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl.core import memory
from fastrl.core.arrays import Ints
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team

try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:
    raise ModelError(f'MPI needs mpi4py and an MPI library: pip install ".[mpi]" ({error})') from None

__all__ = ["MPI"]

WORLD, _FAILURES = MPI.COMM_WORLD.Dup(), MPI.COMM_WORLD.Dup()
RANK, RANKS = WORLD.rank, WORLD.size
_NEIGHBOURS = WORLD.Split_type(MPI.COMM_TYPE_SHARED).size
_GRACE = 3.0  # seconds for the other ranks to fail too
memory.Sharing.ranks = RANKS


def edges(size: int, what: str = "states") -> Ints:
    """Rank r holds `edges[r]` to `edges[r + 1] - 1`."""
    if size < RANKS:
        raise ModelError(f"there are {RANKS} ranks but only {size} {what} to share among them; start fewer ranks")
    return np.arange(RANKS + 1) * size // RANKS


def my_states(n_states: int) -> range:
    """The states of a sparse model whose rows this rank holds."""
    return range(*edges(n_states)[RANK : RANK + 2].tolist())


def fair_team(team: Team) -> Team:
    """By default, the ranks on a machine divide its cores."""
    return Team(max(1, team.threads // _NEIGHBOURS)) if team.is_default else team


def fail_together(report: Callable[[], object], status: int) -> None:
    """If all ranks fail, the first reports and all return. Otherwise the lowest to fail reports, and ends them."""
    request, deadline = _FAILURES.Ibarrier(), time.monotonic() + _GRACE * (1 + RANK / RANKS)
    while not (everyone := request.Test()) and time.monotonic() < deadline:
        time.sleep(0.01)
    if RANK == 0 or not everyone:
        report()
    if not everyone:
        sys.stderr.flush()
        time.sleep(0.2)  # for the launcher to pass the message on
        MPI.COMM_WORLD.Abort(status)


def _uncaught(*error: Any, show: Callable[..., Any] = sys.excepthook) -> None:
    fail_together(lambda: show(*error), 1)


sys.excepthook = _uncaught  # or the other ranks would wait for this one for ever
