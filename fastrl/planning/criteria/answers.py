"""From the outcome of a problem to the solution that the user is given."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from fastrl.core.arrays import Ints
from fastrl.core.errors import ConvergenceError
from fastrl.models.model import Model
from fastrl.planning.engine.bounds import Bounds
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.loop import Outcome
from fastrl.planning.finite_solution import FiniteSolution
from fastrl.planning.solution import Solution

S = TypeVar("S", bound=Solution | FiniteSolution)


def conclude(outcome: Outcome, budget: Budget) -> Solution:
    reduction = outcome.problem.reduction
    space = outcome.problem.operator.space
    actions = reduction.expand_policy(space.fetch(outcome.backup.policy))
    solution = make_solution(reduction.expand_bounds(outcome.bounds), actions, budget)
    return proved(space.finish(solution), outcome.failure, budget)


def make_solution(bounds: Bounds, actions: Ints, budget: Budget) -> Solution:
    """It takes the arrays over."""
    values, lower, upper, width = in_users_sense(budget.model, bounds)
    work = budget.method, budget.iterations, budget.backups, np.array(budget.trace)
    return Solution(budget.model, values, lower, upper, actions, width, *work)


def in_users_sense(model: Model, bounds: Bounds) -> Bounds:
    """Back to costs, in place, where the model minimises."""
    if not model.minimize:
        return bounds
    for array in bounds.values, bounds.lower, bounds.upper:
        np.subtract(0.0, array, out=array)  # unlike negation, it leaves no -0.0
    return bounds._replace(lower=bounds.upper, upper=bounds.lower)


def proved(solution: S, failure: str, budget: Budget) -> S:
    """The solution, or else an error that carries it."""
    if failure:
        reached = f"{solution.method} proved an error of {solution.error_bound:.3g}"
        wanted = f"tol={budget.settings.tol:g} times the size of the values"
        raise ConvergenceError(f"{reached}, short of {wanted}: {failure}", solution)
    return solution
