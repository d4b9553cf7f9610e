"""What the ranks must have in common: the problem that they solve, and any error in setting it up."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

from fastrl.core.archive import digest
from fastrl.core.errors import ModelError
from fastrl.models.model import Model
from fastrl.mpi.world import RANK, RANKS, WORLD, wait_idly


def require_same(what: str, numbers: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Each rank uses only its part of something, so a mixture of several would be proved in the name of one."""
    if RANKS > 1 and len(set(WORLD.allgather(digest(dict(numbers), dict(arrays))))) > 1:
        advice = "seed any random numbers alike, or make it on rank 0 and send it to the others"
        raise ModelError(f"{what} is not the same on every rank; {advice}")


def require_same_model(model: Model) -> None:
    """In all that a file would hold of its dynamics, if this rank has them whole, and in its criterion."""
    header, arrays = model.saved_state() or ({}, {})
    criterion = {"states": model.n_states, "discount": model.discount, "minimize": model.minimize}
    require_same("the model", header | criterion, arrays)


@contextlib.contextmanager
def sharing_errors() -> Iterator[None]:
    """Work that each rank does alone. If it fails on any, all raise the error of the lowest."""
    own = None
    try:
        yield
    except Exception as error:
        own = error
    wait_idly(WORLD.Ibarrier())
    for rank, shared in enumerate(WORLD.allgather(own and _sendable(own))):
        if shared:
            raise own if own and rank == RANK else shared


def _sendable(error: Exception) -> Exception:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"rank {RANK} raised {error!r}")
