"""The GPU back end: numba-cuda kernels on CuPy arrays. Solvers load it for `device="cuda"`."""

from __future__ import annotations

from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.cuda.function import FunctionOnCard
from fastrl.cuda.post_decision import PostDecisionOnCard
from fastrl.cuda.sparse import SparseOnCard
from fastrl.models.function import FunctionMDP
from fastrl.models.post_decision import PostDecisionMDP
from fastrl.models.protocol import Bellman, Model
from fastrl.models.sparse import SparseMDP


def open_bellman(model: Model, team: Team) -> Bellman:
    if isinstance(model, SparseMDP):
        return SparseOnCard(model.bellman(team))
    if isinstance(model, PostDecisionMDP):
        return PostDecisionOnCard(model, team)
    if isinstance(model, FunctionMDP):
        return FunctionOnCard(model, team)
    raise ModelError(f'device="cuda" cannot solve a {type(model).__name__}')
