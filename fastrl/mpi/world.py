"""The ranks: who holds which states, and how they all stop when one fails."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl.core.arrays import Ints
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.models.operator import Residual

try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:
    raise ModelError(f'MPI needs mpi4py and an MPI library: pip install ".[mpi]" ({error})') from None

WORLD = MPI.COMM_WORLD.Dup()  # our own, so that no message can be mistaken for one of the user's
RANK: int = WORLD.rank
RANKS: int = WORLD.size
_FAILURES = MPI.COMM_WORLD.Dup()  # apart, since other ranks may be inside a collective on WORLD
_RANKS_ON_MACHINE = WORLD.Split_type(MPI.COMM_TYPE_SHARED).size

# Seconds.
_GRACE = 3.0  # for the other ranks to fail too
_POLL = 0.01
_LAST_WORDS = 0.2  # for the launcher to pass a message on


def split_evenly(size: int, what: str = "states") -> Ints:
    """The edges of the ranks' shares: rank r holds `edges[r]` to `edges[r + 1] - 1`."""
    if size < RANKS:
        raise ModelError(f"there are {RANKS} ranks but only {size} {what} to share among them; start fewer ranks")
    return np.arange(RANKS + 1) * size // RANKS


def own_range(edges: Ints) -> range:
    return range(int(edges[RANK]), int(edges[RANK + 1]))


def my_states(n_states: int) -> range:
    """The states of a sparse model whose rows this rank holds.

    Rank r of N holds those from `r * n_states // N`, up to the next rank's first.
    """
    return own_range(split_evenly(n_states))


def over_all_ranks(residual: Residual) -> Residual:
    """The residual of all the states, given that of this rank's."""
    return Residual.merge(WORLD.allgather(tuple(residual)))


def fair_team(team: Team) -> Team:
    """By default, the ranks on a machine divide its cores."""
    if not team.is_default:
        return team
    return Team(max(1, team.threads // _RANKS_ON_MACHINE))


def fail_together(report: Callable[[], object], status: int) -> None:
    """If all ranks fail, the first reports and all return. Otherwise the lowest to fail reports, and ends them."""
    all_have_failed = _FAILURES.Ibarrier()
    deadline = time.monotonic() + _GRACE * (1 + RANK / RANKS)  # a lower rank gives up sooner
    while not all_have_failed.Test():
        if time.monotonic() >= deadline:
            report()
            sys.stderr.flush()
            time.sleep(_LAST_WORDS)
            MPI.COMM_WORLD.Abort(status)
        time.sleep(_POLL)
    if RANK == 0:
        report()


def end_together_on_errors() -> None:
    """Make an uncaught exception on this rank `fail_together`. It is still shown as it was before."""
    show = sys.excepthook

    def hook(*error: Any) -> None:
        fail_together(lambda: show(*error), status=1)

    sys.excepthook = hook
