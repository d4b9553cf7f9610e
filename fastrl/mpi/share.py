"""One rank's share of a solution."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.mpi.world import RANK, WORLD
from fastrl.planning.solution import Solution, StateResult

_PIECE = 2**26  # entries in one message, well within MPI's 32-bit counts


def gathered(share: Floats, edges: Ints, everywhere: bool = False) -> Any:
    """The whole array on rank 0, and None elsewhere; or on every rank."""
    whole = np.empty(edges[-1] if everywhere or RANK == 0 else 0, share.dtype)
    for rank in range(len(edges) - 1):
        for start in range(edges[rank], edges[rank + 1], _PIECE):
            stop = min(start + _PIECE, edges[rank + 1])
            if rank == RANK and len(whole):
                whole[start:stop] = share[start - edges[rank] : stop - edges[rank]]
            if everywhere:
                WORLD.Bcast(whole[start:stop], root=rank)
            elif rank == RANK != 0:
                WORLD.Send(share[start - edges[rank] : stop - edges[rank]], 0)
            elif RANK == 0 != rank:
                WORLD.Recv(whole[start:stop], rank)
    return whole if len(whole) else None


@dataclass(frozen=True, repr=False, eq=False)
class Share(Solution):
    """Its arrays cover only `states`. Every rank must call `gather`, or look up a label, together."""

    edges: Ints = field(default_factory=lambda: np.empty(0))

    @property
    def states(self) -> range:
        return range(*self.edges[RANK : RANK + 2].tolist())

    def gather(self) -> Solution | None:
        """The whole solution on rank 0, and None on the others."""
        require_memory(
            32 * self.model.n_states * (RANK == 0), "gathering the solution", "write each rank's share instead"
        )
        arrays = {name: gathered(getattr(self, name), self.edges) for name in ("values", "lower", "upper", "policy")}
        return (
            Solution(**{name: part for name, part in vars(self).items() if name != "edges"} | arrays)
            if RANK == 0
            else None
        )

    def starting_values(self) -> Floats:
        return gathered(self.values, self.edges, everywhere=True)

    whole_values = starting_values

    def __getitem__(self, label: Any) -> StateResult:
        state = self.model.state_labels.index(label)
        owner = int(np.searchsorted(self.edges, state, "right")) - 1
        return WORLD.bcast(self._result(state - self.states.start) if owner == RANK else None, root=owner)

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise ModelError("this is one rank's share of a solution; call gather() on every rank, and use rank 0's result")

    to_frame = _action_values = _refuse
