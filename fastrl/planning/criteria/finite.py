"""Finite horizons, by backward induction (Puterman, section 4.5)."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.core.arrays import TINY, Bools, Floats
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.memory import require_memory
from fastrl.core.signatures import shows_options
from fastrl.core.threads import using_threads
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.planning.certificates.finite import ErrorsByState, StageBounds, UniformErrors, relative_error
from fastrl.planning.criteria.answers import proved
from fastrl.planning.criteria.operators import listing_may_help, solving
from fastrl.planning.criteria.stage_operators import Criterion, open_period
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
from fastrl.planning.engine.metered import MeteredOperator
from fastrl.planning.engine.options import Options, Settings
from fastrl.planning.engine.spread import Spread
from fastrl.planning.engine.warm_starts import finite_values, read_values
from fastrl.planning.finite_solution import FiniteSolution
from fastrl.planning.periods import Period, Periods, Stages

_LEAST_MAGNITUDE = 1e-200  # of the values, beside which underflow counts for nothing


@shows_options(Settings, without=["must_end", "initial", "initial_policy", "checkpoint", "checkpoint_every"])
def solve_finite(
    model: Stages,
    horizon: int | None = None,
    terminal: Any = 0.0,
    *,
    discount: Any = None,
    policy: Any = None,
    keep: str = "all",
    **options: Unpack[Options],
) -> FiniteSolution:
    """The best expected sum of `horizon` rewards, discounted as the model says, plus the last state's `terminal` value.

        v[horizon] = terminal
        v[t](s) = max over a of  r[t](s, a) + discount[t] * E[v[t + 1](next state)]

    `tol` applies to row 0, and every row's bounds hold. An iteration is one stage, and where rounding
    calls for a second pass the count starts again. The error that a limit raises carries the last
    stages, as the solution for a shorter horizon.

    Args:
        model: One model, a list with one for each period, or a function from the period to its model.
            The function may be called again for the same period, and its models are not kept.
        terminal: One number, values by state, or the solution of the stages that come after these.
            An infinitely bad value forbids ending in that state.
        discount: In place of the models' own, and of any size: one number, or one for each period.
        policy: Evaluate this instead: one policy for all periods, a list with one for each, or an earlier plan.
        keep: "all", or "first" to keep only row 0, so that memory does not grow with the horizon.

    >>> import fastrl
    >>> plan = fastrl.solve_finite(fastrl.problems.forest(discount=1), horizon=3)
    >>> plan.values[0].round(2)
    array([ 3.33,  6.93, 10.93])
    >>> plan.stage(2)[1].action
    'cut'
    """
    with using_threads(Settings.read(options).threads):
        periods = Periods.read(model, horizon, discount, policy)
    return solve_periods(periods, terminal, keep, options)


def solve_periods(
    periods: Periods, terminal: Any, keep: str, options: Options, criterion: Criterion | None = None
) -> FiniteSolution:
    model = periods.first
    method = "backward_induction" if periods.policies is None else "backward_evaluation"
    with solving(model, options, method) as budget:
        _refuse_unsuitable(budget.settings, keep)
        n_rows = periods.horizon + 1 if keep == "all" else 1
        size = model.n_states
        require_memory(32 * n_rows * size, f"keeping {n_rows:,} stages of {size:,} states", 'pass keep="first"')
        plan = StageTables(*_terminal_bounds(model, terminal), periods, n_rows)

        induction = _Induction(periods, plan, budget, criterion)
        failure = induction.solve()
        if listing_may_help(model, budget.settings, failure):
            failure = dataclasses.replace(induction, is_listed=True).solve()
        return proved(plan.solution(periods.horizon, budget), failure, budget)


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


def _terminal_bounds(model: Model, terminal: Any) -> tuple[Bounds, Bools | None]:
    """With 0 in the forbidden states, and a mask of those if there are any.

    Numbers are exact. The later stages of a plan are not, and their bounds are carried on.
    """
    given = read_values(model, terminal, "terminal")
    is_dead = model.sign * given == -np.inf
    if (model.sign * given == np.inf).any():
        raise ModelError(f"terminal must be a finite number, or {-model.sign * np.inf} to forbid ending in a state")

    def checked(numbers: Floats) -> Floats:
        return model.sign * finite_values(model, np.where(is_dead, 0.0, numbers), "terminal")

    values = checked(given)
    bounds = Bounds(values, values, values, 0.0)
    if isinstance(terminal, FiniteSolution):
        one, other = (
            checked(read_values(model, dataclasses.replace(terminal, values=bound), "terminal"))
            for bound in (terminal.lower, terminal.upper)
        )
        bounds = Bounds(values, np.minimum(one, other), np.maximum(one, other), terminal.error_bound)
    return bounds, is_dead if is_dead.any() else None


class _Step(NamedTuple):
    operator: MeteredOperator
    is_dead: Bools | None
    constant: float  # that was taken off the rewards


class _FirstStage(NamedTuple):
    step: _Step
    stage: StageBounds  # in the model's terms


@dataclasses.dataclass
class _Induction:
    periods: Periods
    plan: StageTables
    budget: Budget
    criterion: Criterion | None
    is_listed: bool = False  # whether each period's transitions are listed first
    may_centre: bool = True  # a constant in the rewards is no constant in the values, with a discount by pair

    def solve(self) -> str:
        """Fill the plan: again and more carefully, where rounding calls for that. Returns the failure, if any."""
        if self.periods.horizon == 0:
            return ""
        tol = self.budget.settings.tol
        (operator, is_dead, _), first = self._pass(is_centred=False, by_state=False)
        space = operator.space
        is_live = slice(None) if is_dead is None else ~is_dead
        if is_dead is not None and is_dead.all():
            return ""

        spread = Spread.of(space.sample(first.backup.values[is_live]))
        is_centred = self.may_centre and spread.needs_centring(operator.rounding, tol)
        if is_centred:
            (operator, _, _), first = self._pass(is_centred, by_state=False)
        if is_dead is None and width_suffices(operator.base, first.backup.values, 0.0, first.width, tol):
            return ""
        if is_dead is not None and within_tolerance(space, _bounds(first, is_live), tol):
            return ""
        is_simple = self.periods.is_plain and not is_centred and self.plan.is_dead_at_end is None
        share = relative_error(operator.base, self.plan.terminal) if is_simple else None
        if share and 4 * share * self.periods.horizon <= tol and first.backup.residual.magnitude > _LEAST_MAGNITUDE:
            self.plan.set_relative_errors(share, underflow=TINY)
            return ""

        (operator, _, constant), first = self._pass(is_centred, by_state=True)
        bounds = _bounds(first, is_live)
        passes = within_tolerance(space, bounds, tol) or passes_at_rounding_floor(
            operator.base, bounds, tol, lambda: operator.policy_rewards() + constant
        )
        return "" if passes else ROUNDING_FAILURE

    def _pass(self, is_centred: bool, by_state: bool) -> _FirstStage:
        """From the end to the start. Centring makes rounding relative to the differences between states."""
        budget = self.budget
        plan = self.plan
        budget.iterations = 0  # `max_iterations` counts the stages of a pass
        values, lower, upper, width = plan.terminal
        level = float(np.median(values)) if is_centred else 0.0
        level_error = 0.0
        writes_in_place = plan.keeps_all and budget.settings.device == "cpu" and not is_centred
        errors: ErrorsByState | UniformErrors = UniformErrors(width)
        for steps_to_go, step in enumerate(self._steps(is_centred), 1):
            operator = step.operator
            if steps_to_go == 1:
                put = operator.space.put
                values = put(values - level)
                if by_state:
                    errors = ErrorsByState(put(lower - level), put(upper - level))
            backup = operator.greedy_backup(values, plan.place_for(steps_to_go) if writes_in_place else None)
            values = backup.values
            refuse_overflow(backup)
            stage = errors.after(operator, backup)
            if is_centred:
                level = step.constant + operator.discount * level
                level_error *= operator.discount
                level_error += 2 * operator.rounding.relative * (abs(step.constant) + abs(level))  # see `less_constant`
                stage = _raised(stage, level, level_error)
            budget.record(_report(operator.base, stage))
            self._store(step, stage, steps_to_go)
        return _FirstStage(step, stage)

    def _store(self, step: _Step, stage: StageBounds, steps_to_go: int) -> None:
        """It raises if a limit has been reached."""
        stages_left = self.periods.horizon - steps_to_go
        limit = self.budget.limit_reached(step.operator.space) if stages_left else ""
        if self.plan.keeps_all or limit or not stages_left:
            self.plan.store(step.operator.base, steps_to_go, stage, step.is_dead)
        if limit:
            rest = f"solve_finite(model, {stages_left}, terminal=error.solution)"
            if self.criterion or not self.periods.is_plain:
                rest = f"the same call for the first {stages_left} periods, and terminal=error.solution"
            advice = f"raise that, or solve those with {rest}"
            message = f"backward induction reached {limit} with {stages_left:,} stages left; {advice}"
            raise ConvergenceError(message, self.plan.solution(steps_to_go, self.budget))

    def _steps(self, is_centred: bool) -> Iterator[_Step]:
        """Backwards in time. Periods that are alike share an operator."""
        is_dead = self.plan.is_dead_at_end
        step: _Step | None = None
        opened_for: tuple[Period | None, Bools | None] = None, None
        for time in reversed(range(self.periods.horizon)):
            period = self.periods.at(time)
            is_as_before = period is opened_for[0] and (
                is_dead is opened_for[1] or np.array_equal(is_dead, opened_for[1])  # type: ignore[arg-type]
            )
            if step is None or not is_as_before:
                opened_for = period, is_dead
                step = self._open(period, is_dead, is_centred, step)
            is_dead = step.is_dead
            yield step

    def _open(self, period: Period, dies_next: Bools | None, is_centred: bool, later: _Step | None) -> _Step:
        settings = self.budget.settings
        self.may_centre &= period.model.pair_discounts is None
        if self.is_listed:
            period = period._replace(model=period.model.to_sparse())
        constant = 0.0
        if is_centred:
            operator = MeteredOperator(open_period(period, settings, self.criterion).operator, self.budget)
            best_rewards = operator.greedy_backup(operator.space.zeros()).values
            constant = Spread.of(operator.space.sample(best_rewards)).median
            period = period._replace(model=period.model.less_constant(constant))
        base, is_dead = open_period(period, settings, self.criterion, dies_next)
        if later:
            base.take_over(later.operator.base)
        # Where a policy is just action ids, the later one is a good first guess.
        takes_over = later and base.takes_any_actions and later.operator.base.takes_any_actions
        policy = later.operator.policy if later and takes_over else None
        return _Step(MeteredOperator(base, self.budget, policy), is_dead, constant)


def _bounds(stage: StageBounds, states: Bools | slice) -> Bounds:
    values = stage.backup.values
    lower = (values - stage.below)[states]
    upper = (values + stage.above)[states]
    return Bounds(values[states], lower, upper, float((upper - lower).max()))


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
