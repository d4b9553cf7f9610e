"""The GPU back end: numba-cuda kernels on CuPy arrays. Solvers load it for `device="cuda"`."""

from __future__ import annotations

from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.cuda.function import FunctionOnCard
from fastrl.cuda.post_decision import PostDecisionOnCard
from fastrl.cuda.sparse import SparseOnCard
from fastrl.models.function.model import FunctionMDP
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.models.sparse.model import SparseMDP


def open_operator(model: Model, team: Team) -> BellmanOperator:
    if isinstance(model, SparseMDP):
        return SparseOnCard(model.operator(team))
    if isinstance(model, PostDecisionMDP):
        return PostDecisionOnCard(model, team)
    if isinstance(model, FunctionMDP):
        return FunctionOnCard(model, team)
    raise ModelError(f'device="cuda" cannot solve a {type(model).__name__}')
