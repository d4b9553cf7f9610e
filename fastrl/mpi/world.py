"""The ranks: who holds which states."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from fastrl.core.arrays import Ints
from fastrl.core.errors import ModelError
from fastrl.models.operator import Residual

try:
    from mpi4py import MPI as MPI
    from mpi4py.util import pkl5
except (ImportError, RuntimeError) as error:
    raise ModelError(f'MPI needs mpi4py and an MPI library: pip install ".[mpi]" ({error})') from None

WORLD = MPI.COMM_WORLD.Dup()  # our own, so that no message can be mistaken for one of the user's
FOR_LARGE_OBJECTS = pkl5.Intracomm(WORLD)  # the same ranks; it sends arrays inside objects uncopied, at any size
RANK: int = WORLD.rank
RANKS: int = WORLD.size

_LONGEST_NAP = 0.01  # seconds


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


def wait_idly(request: Any, seconds: float = math.inf) -> bool:
    """Whether a request completed in time. Unlike MPI's own wait, it lets Ctrl-C in and leaves the core to others."""
    started = time.monotonic()
    while not request.Test():
        waited = time.monotonic() - started
        if waited > seconds:
            return False
        time.sleep(min(waited / 10, _LONGEST_NAP))
    return True
