"""The MPI back end, which solvers load for `device="mpi"`.

Import it at the top of a program. From then on, the ranks on a machine divide its cores and its
memory, and no rank that fails or exits can leave the others waiting.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from fastrl.core.devices import operator_factory, register_operators
from fastrl.core.threads import Team
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.mpi.failures import together, watch_for_exits
from fastrl.mpi.machine import divide_cores, divide_memory
from fastrl.mpi.post_decision import PostDecisionOnRanks
from fastrl.mpi.scattering import scatter
from fastrl.mpi.shards import ShardedMDP, SplitMDP
from fastrl.mpi.share import Share
from fastrl.mpi.sparse import SparseOnRanks
from fastrl.mpi.world import RANKS, my_states

__all__ = ["ShardedMDP", "Share", "my_states", "scatter"]

register_operators(
    "mpi",
    {
        PostDecisionMDP: PostDecisionOnRanks,
        SplitMDP: SparseOnRanks,
        Model: SparseOnRanks.of_whole,
    },
)
if RANKS > 1:
    watch_for_exits()
    divide_cores()
    divide_memory()


@contextlib.contextmanager
def solving() -> Iterator[None]:
    with together():
        divide_memory()
        yield


def open_operator(model: Model, team: Team) -> BellmanOperator:
    """Every rank must call this together."""
    return operator_factory("mpi", type(model))(model, team)
