"""Logit taste shocks (Rust), which is also entropy-regularised control."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack, overload

import numpy as np

from fastrl.core.arrays import Floats, real_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.memory import require_memory
from fastrl.core.signatures import shows_options
from fastrl.core.threads import using_threads
from fastrl.models.model import Model, require_table
from fastrl.planning.certificates.discounted import DiscountedCertificate
from fastrl.planning.criteria.answers import make_solution, proved
from fastrl.planning.criteria.discounted import DiscountedProblem
from fastrl.planning.criteria.finite import solve_periods
from fastrl.planning.criteria.logit_operator import LogitOperator
from fastrl.planning.criteria.logit_solution import FiniteLogitSolution, LogitSolution, log_table, period_operator
from fastrl.planning.criteria.operators import solving
from fastrl.planning.criteria.starts import from_users_start
from fastrl.planning.engine.bounds import Bounds
from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.loop import iterate
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.options import Options, Settings
from fastrl.planning.engine.problem import Goal, Method
from fastrl.planning.finite_solution import FiniteSolution
from fastrl.planning.methods.auto import auto
from fastrl.planning.methods.rough import solve_roughly
from fastrl.planning.periods import Periods, Stages

_START = 1e-5  # the reduction that the solve without shocks aims for
_ROUGHEST = 1e-3  # the relative residual to which a Newton step is solved, at most
_FINEST = 1e-8  # and at least


@overload
def solve_logit(model: Model, scale: float = 1.0, **options: Unpack[Options]) -> LogitSolution: ...


@overload
def solve_logit(
    model: Stages,
    scale: float = 1.0,
    *,
    horizon: int,
    terminal: Any = 0.0,
    discount: Any = None,
    **options: Unpack[Options],
) -> FiniteLogitSolution: ...


@shows_options(Settings, without=["must_end", "initial_policy", "device"])
def solve_logit(
    model: Stages,
    scale: float = 1.0,
    *,
    horizon: int | None = None,
    terminal: Any = None,
    discount: Any = None,
    **options: Unpack[Options],
) -> LogitSolution | FiniteLogitSolution:
    """The values and choice probabilities when each action's reward has its own Gumbel shock.

        v(s) = scale * log of the sum over a of  exp(q(s, a) / scale),    q = r + discount * E[v(next state)]
        probability(a | s) = exp((q(s, a) - v(s)) / scale)

    The shocks have mean 0, so there is no Euler constant. Each log probability is also within about `tol`,
    as far as rounding allows.

    Args:
        scale: Of the shocks, or the temperature of the entropy bonus.
        horizon, terminal, discount: For a finite horizon, as for `solve_finite`. `model` may then differ by period.

    >>> import fastrl
    >>> found = fastrl.solve_logit(fastrl.problems.forest(discount=0.9), scale=2)
    >>> found.probabilities[0].round(3)
    array([0.753, 0.247])
    """
    scale = real_number(scale, "scale", 0, above=True)
    if horizon is not None or not isinstance(model, Model):
        return _over_a_finite_horizon(model, scale, horizon, 0.0 if terminal is None else terminal, discount, options)
    if terminal is not None or discount is not None:
        raise ModelError("terminal= and discount= need a horizon; for another discount, pass model.with_discount(...)")
    with solving(model, options, "newton") as budget:
        settings = budget.settings
        settings.refuse_for("solve_logit", "must_end", "initial_policy", "device")
        if model.discount == 1:
            raise ModelError("solve_logit needs a discount below 1, or a horizon")
        model.require_equal_steps("solve_logit", but_for_discounts=True)
        require_table(model)
        problem = _LogitProblem.of(model, partial(LogitOperator, scale=scale), Method("newton", _newton), settings.tol)
        last, backup, bounds, failure = iterate(from_users_start(problem, budget), budget)
        assert isinstance(last.operator, LogitOperator)
        logs = log_table(last.operator, backup.values, model.n_actions)
        solution = make_solution(last.reduction.expand_bounds(bounds), logs.argmax(axis=1), budget)
        return proved(LogitSolution(**vars(solution), scale=scale, log_probabilities=logs), failure, budget)


def _newton(operator: MeteredOperator, values: Floats, goal: Goal) -> Iterator[Backup]:
    """T is convex, so from the second step on the values only rise, and it converges from any start."""
    logit = operator.base
    assert isinstance(logit, LogitOperator)
    if logit.is_small and operator.budget.settings.max_iterations is None:
        operator.charge(operator.n_states * logit.solve_small(values))
    elif logit.ordinary and not logit.is_small and not values.any():
        # The values without shocks are a lower bound, and carry value far across the model more cheaply.
        values = solve_roughly(MeteredOperator(logit.ordinary(), operator.budget), values, _START, auto)
        operator.budget.method = "newton"
    earlier_span = 0.0
    while True:
        backup = operator.greedy_backup(values)
        yield backup
        span = backup.residual.span or 1.0
        accuracy = max((span / (earlier_span or span)) ** 2, goal.span_tolerance() / span / 10, _FINEST)
        earlier_span = span
        step = logit.accumulate(backup.values - backup.previous, min(accuracy, _ROUGHEST), operator.budget)
        values = backup.previous + step


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class _LogitProblem(DiscountedProblem):
    def certify(self, operator: MeteredOperator, backup: Backup) -> Certificate:
        return _LogitCertificate(operator, backup, self.tol, self.reduction)


class _LogitCertificate(DiscountedCertificate):
    """A log probability is off by at most the width over the scale, so that must meet the tolerance too."""

    def is_promising(self) -> bool:
        return self.width <= self._for_probabilities() and super().is_promising()

    def error_tolerance(self) -> float:
        return min(super().error_tolerance(), self._for_probabilities())

    def is_acceptable(self, bounds: Bounds) -> bool:
        """Values may all be far smaller than the shocks, which are then the unit that counts."""
        return bounds.width <= self._for_probabilities() or super().is_acceptable(bounds)

    def _for_probabilities(self) -> float:
        assert isinstance(self.operator.base, LogitOperator)
        return self.tol * self.operator.base.scale


def _over_a_finite_horizon(
    stages: Stages, scale: float, horizon: int | None, terminal: Any, discount: Any, options: Options
) -> FiniteLogitSolution:
    settings = Settings.read(options)
    settings.refuse_for("solve_logit", "device")

    def with_choices(plan: FiniteSolution) -> FiniteLogitSolution:
        assert plan.periods is not None
        logs = np.empty((plan.horizon, *shape))
        for time in reversed(range(plan.horizon)):
            operator, later = period_operator(plan.periods.at(time), plan.values[time + 1], scale)
            logs[time] = log_table(operator, later, shape[1])
        return FiniteLogitSolution(**vars(plan), scale=scale, log_probabilities=logs)

    with using_threads(settings.threads):
        periods = Periods.read(stages, horizon, discount, None)
        shape = periods.first.n_states, periods.first.n_actions
        require_memory(16 * periods.horizon * shape[0] * shape[1], "the choice probabilities of every period")
        try:
            return with_choices(solve_periods(periods, terminal, "all", options, partial(LogitOperator, scale=scale)))
        except ConvergenceError as error:
            raise ConvergenceError(str(error), with_choices(error.solution)) from None
