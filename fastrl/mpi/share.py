"""One rank's share of a solution."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastrl.core.arrays import Floats, Ints
from fastrl.core.memory import memory_share, require_memory
from fastrl.linalg.space import Array
from fastrl.models.model import SOLUTION_BYTES
from fastrl.mpi.agreement import sharing_errors
from fastrl.mpi.failures import together
from fastrl.mpi.shards import SplitMDP
from fastrl.mpi.world import RANK, RANKS, WORLD, own_range
from fastrl.planning.solution import Solution, StateResult

_MESSAGE = 2**26  # entries in one message, well within MPI's 32-bit counts


@dataclass(frozen=True, repr=False, eq=False)
class Share(Solution):
    """What each rank gets from `solve(model, device="mpi")`. Its arrays cover only `states`.

    Every rank must call `gather`, or look up a label, together.
    """

    is_split: ClassVar[bool] = True
    edges: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # as from `split_evenly`

    @property
    def states(self) -> range:
        """The ids of this rank's states."""
        return own_range(self.edges)

    def gather(self) -> Solution | None:
        """The whole solution on rank 0, and None on the others."""
        parts = {part.name: getattr(self, part.name) for part in fields(Solution)}
        with together("gather"):
            with sharing_errors():
                if RANK == 0:
                    memory_share.waive()
                    advice = "write each rank's share instead"
                    require_memory(SOLUTION_BYTES * self.model.n_states, "gathering the solution", advice)
            for name in "values", "lower", "upper", "policy":
                parts[name] = _gather_on_first(parts[name], self.edges)
        if isinstance(self.model, SplitMDP) and self.model.whole:
            parts["model"] = self.model.whole.with_discount(self.model.discount)
        return Solution(**parts) if RANK == 0 else None

    def starting_values(self) -> Floats:
        with together("for a share's values"):
            return gather_on_all(self.values, self.edges)

    def __getitem__(self, label: Any) -> StateResult:
        state = self.model.state_labels.index(label)
        owner = int(np.searchsorted(self.edges, state, "right")) - 1
        result = self._result(state - self.states.start) if owner == RANK else None
        with together(f"share[{label!r}]"):
            return WORLD.bcast(result, root=owner)


def gather_on_all(share: Array, edges: Ints) -> Array:
    """The whole array, on every rank."""
    whole = np.empty_like(share, shape=edges[-1])
    whole[edges[RANK] : edges[RANK + 1]] = share
    for rank in range(RANKS):
        for message in _messages(whole[edges[rank] : edges[rank + 1]]):
            WORLD.Bcast(message, root=rank)
    return whole


def _gather_on_first(share: NDArray[Any], edges: Ints) -> NDArray[Any] | None:
    """The whole array on rank 0, and None on the others."""
    if RANK != 0:
        for message in _messages(share):
            WORLD.Send(message, 0)
        return None
    whole = np.empty(edges[-1], share.dtype)
    whole[: len(share)] = share
    for rank in range(1, RANKS):
        for message in _messages(whole[edges[rank] : edges[rank + 1]]):
            WORLD.Recv(message, rank)
    return whole


def _messages(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    for start in range(0, len(array), _MESSAGE):
        yield array[start : start + _MESSAGE]
