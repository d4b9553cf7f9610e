"""The one loop, which joins a method to a certificate and charges both to the budget."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.planning.engine.bounds import Bounds
from fastrl.planning.engine.budget import Budget, Report
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import GaveUp, Problem
from fastrl.planning.engine.stopping import StoppingRule, Verdict

_LARGEST_VALUE = 1e305  # leaves room for the arithmetic of the bounds
_COLLAPSE = 1e-9  # values that shrink by this factor from a warm start may all be 0


class Outcome(NamedTuple):
    """How a problem ended, in that problem's terms."""

    problem: Problem  # the last that it was reformulated as
    backup: Backup
    bounds: Bounds  # in host memory
    failure: str  # empty if the tolerance was met


def iterate(problem: Problem, budget: Budget) -> Outcome:
    """Run the problem's method until its bounds meet the tolerance, or a limit is reached."""
    collapse = _Collapse(is_possible=problem.start is not None)
    while True:
        result = _run(problem, budget, collapse)
        if isinstance(result, Outcome):
            return result
        if result.reduction is not problem.reduction:  # the values mean something else from now on
            collapse.is_possible = False
        problem = result


@dataclasses.dataclass
class _Collapse:
    """No iterate comes within a relative error of values that are all 0. But a cold start is exactly there."""

    is_possible: bool
    largest: float = 0.0

    def has_happened(self, backup: Backup) -> bool:
        self.largest = max(self.largest, backup.residual.magnitude)
        return self.is_possible and backup.residual.magnitude < _COLLAPSE * self.largest


def _run(problem: Problem, budget: Budget, collapse: _Collapse) -> Outcome | Problem:
    operator = MeteredOperator(problem.operator, budget, problem.policy)
    space = operator.space
    rule = StoppingRule(problem, budget)
    start = space.zeros() if problem.start is None else problem.start
    was_spent = budget.iterations > 0 and bool(budget.limit_reached(space))  # by an earlier part of the solve
    try:
        for backup in problem.method.run(operator, start, rule):
            refuse_overflow(backup)
            if collapse.has_happened(backup):
                collapse.is_possible = False
                return dataclasses.replace(problem, start=None, policy=backup.policy)

            certificate = problem.certify(operator, backup)
            result = rule.check(certificate)
            if not (was_spent or budget.iterations == budget.settings.max_iterations):  # a method may nest a solve
                budget.record(_report(problem, rule))
            if isinstance(result, Verdict):
                was_cut_short = result.failure and budget.expired(space)  # so more time might have done it
                failure = budget.reason_to_stop(space) if was_cut_short else result.failure
                return Outcome(problem, backup, result.bounds, failure)

            reason = budget.reason_to_stop(space) or rule.reason_to_give_up()
            budget.save_checkpoint(space, lambda: _whole_values(problem, rule), is_last=bool(reason))
            if reason:
                return Outcome(problem, backup, certificate.bounds(), reason)
            if result is not None:
                return result
    except GaveUp as reason:
        return Outcome(problem, backup, certificate.bounds(), str(reason))
    raise AssertionError(f"{problem.method.name} ended, which only the loop may decide")


def refuse_overflow(backup: Backup) -> None:
    if not backup.residual.magnitude < _LARGEST_VALUE:
        raise ModelError("the values overflow float64; scale the rewards down, and use inf to forbid an action")


def _report(problem: Problem, rule: StoppingRule) -> Report:
    reduction = problem.reduction
    space = problem.operator.space
    backup = rule.certificate.backup
    return Report(
        error_bound=reduction.expand_width(rule.error_bound),
        error_tolerance=rule.certificate.error_tolerance,
        policy_changes=backup.residual.switched,
        values=lambda: reduction.expand_values(space.fetch(backup.values)),
        policy=lambda: reduction.expand_policy(space.fetch(backup.policy)),
    )


def _whole_values(problem: Problem, rule: StoppingRule) -> Floats:
    return problem.reduction.expand_values(problem.operator.space.collect(rule.certificate.backup.values))
