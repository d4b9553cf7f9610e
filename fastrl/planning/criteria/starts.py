"""Starting a problem from the user's `initial` values or `initial_policy`."""

from __future__ import annotations

from dataclasses import replace

from fastrl.models.policy import Policy
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.metered import MeteredOperator
from fastrl.planning.engine.problem import Problem
from fastrl.planning.engine.warm_starts import warm_start
from fastrl.planning.methods.evaluation import evaluate_from

_ACCURACY = 1e-3  # of `tol`, so that an optimal policy passes its first check


def from_users_start(problem: Problem, budget: Budget) -> Problem:
    settings = budget.settings
    values = warm_start(budget.model, settings)
    start = None if values is None else problem.reduction.shrink_values(values)
    if settings.initial_policy is None:
        return replace(problem, start=start)

    actions = Policy(budget.model, settings.initial_policy).likeliest()
    operator = MeteredOperator(problem.operator, budget, problem.reduction.shrink_policy(actions))
    last_bits = 4 * operator.rounding.relative
    accuracy = last_bits if problem.method.ends_on_stable_policy else _ACCURACY * problem.tol
    start = evaluate_from(operator, operator.space.zeros() if start is None else start, accuracy)
    return replace(problem, start=start, policy=operator.policy)
