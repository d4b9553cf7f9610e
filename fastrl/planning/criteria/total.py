"""Total reward: the greatest expected sum of rewards, over all policies, whether or not they end."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.certificates.total import TotalCertificate
from fastrl.planning.criteria.anchoring import Step, anchored_step
from fastrl.planning.criteria.answers import make_solution, proved
from fastrl.planning.criteria.in_order import solve_in_order
from fastrl.planning.criteria.must_end import only_sure_endings
from fastrl.planning.criteria.near_ties import bracket
from fastrl.planning.criteria.starts import from_users_start
from fastrl.planning.criteria.total_reduction import LimitReached, TotalReduction
from fastrl.planning.engine.bounds import ROUNDING_FAILURE, Bounds
from fastrl.planning.engine.budget import Budget, Report
from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.loop import Outcome, iterate
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import GaveUp, Goal, Method, Problem, Run
from fastrl.planning.engine.reductions import Reduction, Shown
from fastrl.planning.methods.auto import AUTO, AutoForSeries, auto
from fastrl.planning.methods.policy_iteration import POLICY_EVALUATION
from fastrl.planning.solution import Solution

_STRAYING_SWEEPS = 500  # after which a span that is still above the rewards shows that `auto` has strayed
_FEW_STATES = 2000  # whose chains are all eliminated accurately
_STOPPING = 2.0**-13, 2.0**-24  # see `anchored_step`
# Shares of the largest value. A span below the first is put down to near-ties if actions still change,
_TIED = 1e-9
_STILL = 1e-13  # and one below this in any case.
_NEAR_TIES = "many actions are nearly tied"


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
            budget.method = "gauss_seidel" if method is AUTO else method.name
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
    outcome = solve_to_the_sink(from_users_start(problem, budget), budget)
    return Totals(
        reduction.expand_bounds(outcome.bounds), reduction.expand_policy(outcome.backup.policy), outcome.failure
    )


def solve_to_the_sink(problem: Problem, budget: Budget) -> Outcome:
    """The loop for a `TotalProblem`, with the remedies for policies that take very long to end."""
    assert isinstance(problem, TotalProblem)
    if problem.method is not AUTO:
        return _or_bracketed(iterate(problem, budget), budget)
    run: Run = partial(_with_a_way_back, shown=problem.reduction)
    if np.count_nonzero(problem.operator.rewards == 0) > 1:  # some steps are free, besides the sink's
        first = replace(problem, method=Method(AUTO.name, partial(_until_ties, run=run)), leaves_ties=True)
        outcome = iterate(first, budget)
        if outcome.bounds.width == math.inf:
            outcome = _or_bracketed(outcome, budget)
        if outcome.failure not in (_NEAR_TIES, ROUNDING_FAILURE):
            return outcome
        problem = replace(problem, start=outcome.backup.values.copy(), policy=outcome.backup.policy)
    return _or_bracketed(iterate(replace(problem, method=Method(AUTO.name, run)), budget), budget)


def _or_bracketed(outcome: Outcome, budget: Budget) -> Outcome:
    problem, last, _, failure = outcome
    operator = problem.operator.explicit
    if failure not in (_NEAR_TIES, ROUNDING_FAILURE) or operator is None:
        return outcome
    found = bracket(operator, budget, last.values, last.policy, problem.tol)
    if found is None:
        return outcome._replace(failure=budget.reason_to_stop(operator.space) or failure)
    if not budget.limit_reached(operator.space):
        shown = problem.reduction
        width = shown.expand_width(found.bounds.width)
        values = partial(shown.expand_values, found.bounds.values)
        budget.record(Report(width, lambda: width, 0, values, partial(shown.expand_policy, found.policy)))
    backup = last._replace(values=found.bounds.values.copy(), policy=found.policy)
    return Outcome(problem, backup, found.bounds, "")


def _until_ties(operator: MeteredOperator, values: Floats, goal: Goal, run: Run) -> Iterator[Backup]:
    """It gives up once the values have all but stopped moving, and are still not proved."""
    for backup in run(operator, values, goal):
        yield backup
        least_change = _TIED if backup.residual.switched else _STILL
        if backup.residual.span <= least_change * backup.residual.magnitude:
            raise GaveUp(_NEAR_TIES)


def _with_a_way_back(operator: MeteredOperator, values: Floats, goal: Goal, shown: Reduction) -> Iterator[Backup]:
    """`auto`, unless it strays among policies that take so long to end that they cannot be evaluated.

    Then it starts again with a few discounted steps, in which no policy can do that, and which leave a good one.
    """
    budget = operator.budget
    most_backups = budget.backups + _STRAYING_SWEEPS * max(operator.n_states, _FEW_STATES)
    for backup in auto(operator, values, goal):
        yield backup
        if budget.backups > most_backups and backup.residual.span > operator.space.largest(
            operator.rows.rewards[backup.policy]
        ):
            break
    values = operator.space.zeros()
    method = Method(AUTO.name, AutoForSeries())
    for stopping in _STOPPING:
        step = Step(method, stopping, roughness=0.1, least_span=0.0)
        values = anchored_step(operator, values, 0.0, step, Shown(shown, width=math.inf))
        values -= values[-1]
        backup = operator.greedy_backup(values)
        yield backup
    yield from auto(operator, backup.values, goal)


@dataclass(frozen=True, kw_only=True, eq=False)
class TotalProblem(Problem):
    """Its last state is the sink, and every policy that fails to reach it is worth -inf somewhere."""

    operator: ExplicitOperator
    leaves_ties: bool = False  # to `bracket`

    def certify(self, operator: MeteredOperator, backup: Backup) -> Certificate:
        certificate = TotalCertificate(operator, backup, self.tol)
        certificate.leaves_ties = self.leaves_ties
        return certificate
