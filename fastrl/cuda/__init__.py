"""The GPU back end: numba-cuda kernels on CuPy arrays. Solvers load it for `device="cuda"`."""

from __future__ import annotations

from fastrl.core.devices import operator_factory, register_operators
from fastrl.core.threads import Team
from fastrl.cuda.function import FunctionOnCard
from fastrl.cuda.memory import solving
from fastrl.cuda.post_decision import PostDecisionOnCard
from fastrl.cuda.sparse import SparseOnCard
from fastrl.models.function.model import FunctionMDP
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.models.sparse.model import SparseMDP

__all__ = ["open_operator", "solving"]

register_operators(
    "cuda",
    {
        SparseMDP: SparseOnCard,
        PostDecisionMDP: PostDecisionOnCard,
        FunctionMDP: FunctionOnCard,
    },
)


def open_operator(model: Model, team: Team) -> BellmanOperator:
    return operator_factory("cuda", type(model))(model, team)
