"""Finite horizons, by backward induction (Puterman, section 4.5)."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.core.arrays import TINY, Floats, whole_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.memory import require_memory
from fastrl.core.signatures import shows_options
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.planning.certificates.finite import StageBounds, errors_by_state, relative_error, uniform_errors
from fastrl.planning.criteria.answers import proved
from fastrl.planning.criteria.operators import listing_may_help, open_operator, solving
from fastrl.planning.criteria.stage_tables import StageTables
from fastrl.planning.engine.bounds import (
    ROUNDING_FAILURE,
    Bounds,
    passes_at_rounding_floor,
    width_suffices,
    within_tolerance,
)
from fastrl.planning.engine.budget import Budget, Report
from fastrl.planning.engine.loop import refuse_overflow
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.options import Options, Settings
from fastrl.planning.engine.spread import Spread
from fastrl.planning.engine.warm_starts import finite_values
from fastrl.planning.solution import FiniteSolution

_LEAST_MAGNITUDE = 1e-200  # of the values, beside which underflow counts for nothing


@shows_options(Settings, without=["must_end", "initial", "initial_policy", "checkpoint", "checkpoint_every"])
def solve_finite(
    model: Model, horizon: int, terminal: Any = 0.0, *, keep: str = "all", **options: Unpack[Options]
) -> FiniteSolution:
    """The best expected sum of `horizon` rewards, discounted as the model says, plus the last state's `terminal` value.

        v[horizon] = terminal
        v[t](s) = max over a of  r(s, a) + discount * E[v[t + 1](next state)]

    `tol` applies to row 0, and every row's bounds hold. An iteration is one stage, and where rounding
    calls for a second pass the count starts again. The error that a limit raises carries the last
    stages, as the solution for a shorter horizon.

    Args:
        terminal: One number, values by state, or the solution of the stages that come after these.
        keep: "all", or "first" to keep only row 0, so that memory does not grow with the horizon.

    >>> import fastrl
    >>> plan = fastrl.solve_finite(fastrl.problems.forest(discount=1), horizon=3)
    >>> plan.values[0].round(2)
    array([ 3.33,  6.93, 10.93])
    >>> plan.stage(2)[1].action
    'cut'
    """
    with solving(model, options, "backward_induction") as budget:
        horizon = whole_number(horizon, "horizon", 0)
        _refuse_unsuitable(budget.settings, keep)
        n_rows = horizon + 1 if keep == "all" else 1
        size = model.n_states
        require_memory(32 * n_rows * size, f"keeping {n_rows:,} stages of {size:,} states", 'pass keep="first"')
        plan = StageTables(_terminal_bounds(model, terminal), horizon, n_rows)

        failure = _solve(model, plan, budget)
        if listing_may_help(model, budget.settings, failure):
            failure = _solve(model.to_sparse(), plan, budget)
        return proved(plan.solution(horizon, budget), failure, budget)


def _refuse_unsuitable(settings: Settings, keep: str) -> None:
    settings.refuse_must_end("a finite horizon")
    if keep not in ("all", "first"):
        raise ModelError(f'keep must be "all" or "first", not {keep!r}')
    for name in "initial", "initial_policy":
        if getattr(settings, name) is not None:
            raise ModelError(f"backward induction takes no {name}; for the values at the end, pass terminal=")
    if settings.device == "mpi":
        raise ModelError('device="mpi" solves only infinite-horizon, discounted models')
    if settings.checkpoint is not None:
        raise ModelError("backward induction takes no checkpoint; solve in parts, passing values[0] on as terminal=")


def _terminal_bounds(model: Model, terminal: Any) -> Bounds:
    """Numbers are exact. The later stages of a plan are not, and their bounds are carried on."""
    values = model.sign * finite_values(model, terminal, "terminal")
    if not isinstance(terminal, FiniteSolution):
        return Bounds(values, values, values, 0.0)
    one, other = (
        model.sign * finite_values(model, dataclasses.replace(terminal, values=bound), "terminal")
        for bound in (terminal.lower, terminal.upper)
    )
    return Bounds(values, np.minimum(one, other), np.maximum(one, other), terminal.error_bound)


class _Centring(NamedTuple):
    """What is taken off, so that rounding is relative to the differences between states."""

    constant: float = 0.0  # off the rewards
    level: float = 0.0  # off the terminal values


def _solve(form: Model, plan: StageTables, budget: Budget) -> str:
    """Fill the plan: again and more carefully, where rounding calls for that. Returns the failure, if any."""
    if plan.horizon == 0:
        return ""
    tol = budget.settings.tol
    centring = _Centring()
    operator = MeteredOperator(open_operator(form, budget.settings), budget)
    space = operator.space
    first = _backward_induction(operator, centring, plan, by_state=False)

    if Spread.of(space.sample(first.backup.values)).needs_centring(operator.rounding, tol):
        centring = _Centring(
            Spread.of(space.sample(operator.policy_rewards())).median, float(np.median(plan.terminal.values))
        )
        operator = MeteredOperator(open_operator(form.less_constant(centring.constant), budget.settings), budget)
        first = _backward_induction(operator, centring, plan, by_state=False)
    if width_suffices(operator.base, first.backup.values, 0.0, first.width, tol):
        return ""
    share = None if any(centring) else relative_error(operator.base, plan.terminal)
    if share and 4 * share * plan.horizon <= tol and first.backup.residual.magnitude > _LEAST_MAGNITUDE:
        plan.set_relative_errors(share, underflow=TINY)
        return ""

    operator = MeteredOperator(operator.base, budget)
    first = _backward_induction(operator, centring, plan, by_state=True)
    values = first.backup.values
    bounds = Bounds(values, values - first.below, values + first.above, first.width)
    passes = within_tolerance(space, bounds, tol) or passes_at_rounding_floor(
        operator.base, bounds, tol, lambda: operator.policy_rewards() + centring.constant
    )
    return "" if passes else ROUNDING_FAILURE


def _backward_induction(
    operator: MeteredOperator, centring: _Centring, plan: StageTables, by_state: bool
) -> StageBounds:
    """One pass from the end to the start. Returns the first stage, in the model's terms."""
    budget = operator.budget
    budget.iterations = 0  # `max_iterations` counts the stages of a pass
    values, lower, upper, width = plan.terminal
    put = operator.space.put
    writes_in_place = plan.keeps_all and budget.settings.device == "cpu" and not any(centring)
    backups = _backups(operator, put(values - centring.level), plan if writes_in_place else None)
    if by_state:
        stages = errors_by_state(operator, backups, put(lower - centring.level), put(upper - centring.level))
    else:
        stages = uniform_errors(operator, backups, width)
    level = centring.level
    level_error = 0.0
    for steps_to_go, stage in enumerate(itertools.islice(stages, plan.horizon), 1):
        refuse_overflow(stage.backup)
        if any(centring):
            level = centring.constant + operator.discount * level
            level_error *= operator.discount
            level_error += 2 * operator.rounding.relative * (abs(centring.constant) + abs(level))  # see `less_constant`
            stage = _raised(stage, level, level_error)
        budget.record(_report(operator.base, stage))

        stages_left = plan.horizon - steps_to_go
        limit = budget.limit_reached(operator.space) if stages_left else ""
        if plan.keeps_all or limit or not stages_left:
            plan.store(operator.base, steps_to_go, stage)
        if limit:
            advice = f"raise that, or solve those with solve_finite(model, {stages_left}, terminal=error.solution)"
            message = f"backward induction reached {limit} with {stages_left:,} stages left; {advice}"
            raise ConvergenceError(message, plan.solution(steps_to_go, budget))
    return stage


def _backups(operator: MeteredOperator, values: Floats, tables: StageTables | None) -> Iterator[Backup]:
    """Value iteration, straight into the tables if they are given."""
    for steps_to_go in itertools.count(1):
        backup = operator.greedy_backup(values, tables.place_for(steps_to_go) if tables else None)
        yield backup
        values = backup.values


def _raised(stage: StageBounds, level: float, error: float) -> StageBounds:
    backup = stage.backup._replace(values=stage.backup.values + level)
    return StageBounds(backup, stage.below + error, stage.above + error, stage.width + 2 * error)


def _report(operator: BellmanOperator, stage: StageBounds) -> Report:
    _, values, policy, residual = stage.backup
    return Report(
        error_bound=stage.width,
        error_tolerance=lambda: 0.0,
        policy_changes=residual.switched,
        values=lambda: operator.space.fetch(values),
        policy=lambda: operator.action_ids(operator.space.fetch(policy)),
    )
