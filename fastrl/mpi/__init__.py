"""The MPI back end, which solvers load for `device="mpi"`.

Import it before building a model too large for one rank. From then on, an uncaught error on one
of several ranks ends them all, since the others would wait for it for ever.
"""

from __future__ import annotations

from fastrl.core.devices import operator_factory, register_operators
from fastrl.core.threads import Team
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.mpi.post_decision import PostDecisionOnRanks
from fastrl.mpi.shards import ShardedMDP
from fastrl.mpi.share import Share
from fastrl.mpi.sparse import SparseOnRanks
from fastrl.mpi.world import RANKS, end_together_on_errors, fair_team, my_states

__all__ = ["ShardedMDP", "Share", "my_states"]

register_operators(
    "mpi",
    {
        PostDecisionMDP: PostDecisionOnRanks,
        ShardedMDP: SparseOnRanks.of_shards,
        Model: SparseOnRanks.of_whole,
    },
)
if RANKS > 1:
    end_together_on_errors()


def open_operator(model: Model, team: Team) -> BellmanOperator:
    """Every rank must call this together."""
    return operator_factory("mpi", type(model))(model, fair_team(team))
