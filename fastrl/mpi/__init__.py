"""The MPI back end. Solvers load it for `device="mpi"`; import it before building a model too large for one rank."""

from __future__ import annotations

from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.mpi.post_decision import PostDecisionOnRanks
from fastrl.mpi.share import Share
from fastrl.mpi.sparse import ShardedMDP, SparseOnRanks
from fastrl.mpi.world import fair_team, my_states

__all__ = ["ShardedMDP", "Share", "my_states"]


def open_operator(model: Model, team: Team) -> BellmanOperator:
    team = fair_team(team)
    if isinstance(model, PostDecisionMDP):
        return PostDecisionOnRanks(model, team)
    if isinstance(model, ShardedMDP) or model.is_listed:
        return SparseOnRanks(model if isinstance(model, ShardedMDP) else ShardedMDP.part_of(model.to_sparse()), team)
    raise ModelError('device="mpi" needs a sparse or post-decision model; a FunctionMDP must have store=True')
