"""Fast solvers with proved error bounds for finite Markov decision processes.

State a model as a `SparseMDP`, a `PostDecisionMDP` or a `FunctionMDP`, or `load` one from a table.
Then call `solve`, `solve_finite` or `solve_average`. The subpackages `problems`, `bandits`,
`learning`, `plot` and `mpi` load on first use.

>>> import fastrl
>>> model = fastrl.SparseMDP([[0.5, 0.5], [0, 1], [0, 1]], [5, 10, -1], [0, 0, 1], [0, 1, 0], 0.95)
>>> fastrl.solve(model).values.round(2)
array([ -8.57, -20.  ])
"""

from __future__ import annotations

import importlib
from typing import Any

from fastrl.core.errors import ConvergenceError, InterpreterNotice, ModelError
from fastrl.io.loading import load
from fastrl.io.saving import save
from fastrl.models.function.model import FunctionMDP
from fastrl.models.labels.labels import Grid
from fastrl.models.model import Model
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.models.post_decision.utility import utility
from fastrl.models.sparse.model import SparseMDP
from fastrl.planning.batch import BatchSolution, solve_batch
from fastrl.planning.constrained.search import solve_constrained
from fastrl.planning.constrained.solution import ConstrainedSolution
from fastrl.planning.criteria.average import solve_average
from fastrl.planning.criteria.finite import solve_finite
from fastrl.planning.criteria.logit import solve_logit
from fastrl.planning.criteria.logit_solution import FiniteLogitSolution, LogitSolution
from fastrl.planning.criteria.robust import RobustSolution, solve_robust
from fastrl.planning.distributions import markov_chain, state_distribution
from fastrl.planning.engine.options import Progress
from fastrl.planning.finite_solution import FiniteSolution
from fastrl.planning.policy_evaluation import evaluate_policy
from fastrl.planning.solution import AverageSolution, Solution
from fastrl.planning.solve import (
    gauss_seidel,
    modified_policy_iteration,
    policy_iteration,
    prioritized_sweeping,
    solve,
    value_iteration,
)

__version__ = "0.1.0"

__all__ = [
    "AverageSolution",
    "BatchSolution",
    "ConstrainedSolution",
    "ConvergenceError",
    "FiniteLogitSolution",
    "FiniteSolution",
    "FunctionMDP",
    "Grid",
    "InterpreterNotice",
    "LogitSolution",
    "Model",
    "ModelError",
    "PostDecisionMDP",
    "Progress",
    "RobustSolution",
    "Solution",
    "SparseMDP",
    "evaluate_policy",
    "gauss_seidel",
    "load",
    "markov_chain",
    "modified_policy_iteration",
    "policy_iteration",
    "prioritized_sweeping",
    "save",
    "solve",
    "solve_average",
    "solve_batch",
    "solve_constrained",
    "solve_finite",
    "solve_logit",
    "solve_robust",
    "state_distribution",
    "utility",
    "value_iteration",
]


def __getattr__(name: str) -> Any:
    """Subpackages load on first use."""
    if name in ("bandits", "learning", "mpi", "plot", "problems"):
        return importlib.import_module(f"fastrl.{name}")
    raise AttributeError(f"module 'fastrl' has no attribute {name!r}")
