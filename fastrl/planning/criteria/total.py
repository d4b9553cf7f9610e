"""Total reward: the greatest expected sum of rewards, over all policies, whether or not they end."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fastrl.models.operator import ExplicitOperator
from fastrl.planning.certificates.total import TotalCertificate
from fastrl.planning.criteria.answers import conclude, make_solution, proved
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


def solve_total(budget: Budget, method: Method, operator: ExplicitOperator) -> Solution:
    """Graph analysis leaves a problem on which the usual methods work. Many models need none."""
    if budget.settings.must_end:
        operator = only_sure_endings(operator)
    elif method in (AUTO, POLICY_EVALUATION):
        found = solve_in_order(operator, budget)
        if found:
            return make_solution(found.bounds, operator.action_ids(found.policy), budget)
    try:
        reduction = TotalReduction(operator, budget)
    except LimitReached as reason:
        size = operator.n_states
        unknown = Bounds(np.zeros(size), np.full(size, -math.inf), np.full(size, math.inf), math.inf)
        return proved(make_solution(unknown, operator.action_ids(operator.first_policy()), budget), str(reason), budget)
    problem = TotalProblem(operator=reduction.operator, method=method, tol=budget.settings.tol, reduction=reduction)
    return conclude(iterate(from_users_start(problem, budget), budget), budget)


@dataclass(frozen=True, kw_only=True, eq=False)
class TotalProblem(Problem):
    """Its last state is the sink, and every policy that fails to reach it is worth -inf somewhere."""

    def certify(self, operator: MeteredOperator, backup: Backup) -> Certificate:
        return TotalCertificate(operator, backup, self.tol)
