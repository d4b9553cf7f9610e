"""Total reward: the greatest expected sum of rewards, over all policies, whether or not they end."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Ints
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.certificates.total import TotalCertificate
from fastrl.planning.criteria.answers import make_solution, proved
from fastrl.planning.criteria.in_order import solve_in_order
from fastrl.planning.criteria.must_end import only_sure_endings
from fastrl.planning.criteria.starts import from_users_start
from fastrl.planning.criteria.total_reduction import LimitReached, TotalReduction
from fastrl.planning.engine.bounds import Bounds
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.loop import iterate
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Method, Problem
from fastrl.planning.methods.auto import AUTO
from fastrl.planning.methods.policy_iteration import POLICY_EVALUATION
from fastrl.planning.solution import Solution


class Totals(NamedTuple):
    bounds: Bounds
    actions: Ints
    failure: str


def solve_total(budget: Budget, method: Method, operator: ExplicitOperator) -> Solution:
    found = total_values(budget, method, operator)
    assert found is not None
    return proved(make_solution(found.bounds, found.actions, budget), found.failure, budget)


def total_values(
    budget: Budget, method: Method, operator: ExplicitOperator, only_if_finite: bool = False
) -> Totals | None:
    """Graph analysis leaves a problem on which the usual methods work. Many models need none."""
    if budget.settings.must_end:
        operator = only_sure_endings(operator)
    elif method in (AUTO, POLICY_EVALUATION):
        found = solve_in_order(operator, budget)
        if found:
            return Totals(found.bounds, operator.action_ids(found.policy), "")
    try:
        reduction = TotalReduction(operator, budget)
    except LimitReached as reason:
        size = operator.n_states
        unknown = Bounds(np.zeros(size), np.full(size, -math.inf), np.full(size, math.inf), math.inf)
        return Totals(unknown, operator.action_ids(operator.first_policy()), str(reason))
    if only_if_finite and not reduction.is_finite:
        return None
    problem = TotalProblem(operator=reduction.operator, method=method, tol=budget.settings.tol, reduction=reduction)
    outcome = iterate(from_users_start(problem, budget), budget)
    return Totals(
        reduction.expand_bounds(outcome.bounds), reduction.expand_policy(outcome.backup.policy), outcome.failure
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class TotalProblem(Problem):
    """Its last state is the sink, and every policy that fails to reach it is worth -inf somewhere."""

    def certify(self, operator: MeteredOperator, backup: Backup) -> Certificate:
        return TotalCertificate(operator, backup, self.tol)
