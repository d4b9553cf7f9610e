"""Finite horizons, by backward induction. Only rounding can go wrong, and the bounds account for it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np

from fastrl.core.arrays import UNIT, Floats, Ints, whole_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.memory import require_memory
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.planning.certificates.discounted import accept_rounding, width_suffices, within_tolerance
from fastrl.planning.driver import check_model, in_users_sense, listing_may_help, open_operator, proved
from fastrl.planning.engine.decisiveness import Spread
from fastrl.planning.engine.loop import OVERFLOW, Bounds
from fastrl.planning.engine.options import Options, Progress, Settings, values_by_state
from fastrl.planning.solution import FiniteSolution


def solve_finite(
    model: Model, horizon: int, terminal: Any = 0.0, *, keep: str = "all", **options: Unpack[Options]
) -> FiniteSolution:
    """The best expected sum of `horizon` rewards, discounted as the model says, plus the last state's `terminal` value.

    Args:
        keep: "all", or "first" to keep only row 0, so that memory does not grow with the horizon.
        options: As for `solve`, less the warm starts. `tol` applies to row 0; every row's bounds hold.
    """
    settings, horizon = Settings.read(options), whole_number(horizon, "horizon", 0)
    check_model(model)
    if keep not in ("all", "first"):
        raise ModelError(f'keep must be "all" or "first", not {keep!r}')
    for name in "initial", "initial_policy":
        if getattr(settings, name) is not None:
            raise ModelError(f"backward induction takes no {name}; for the values at the end, pass terminal=")
    if settings.device == "mpi":
        raise ModelError('device="mpi" solves only infinite-horizon, discounted models')
    if settings.checkpoint is not None:
        raise ModelError("backward induction takes no checkpoint; solve in parts, passing values[0] on as terminal=")
    kept, size = horizon + 1 if keep == "all" else 1, model.n_states
    require_memory(32 * kept * size, f"keeping {kept:,} stages of {size:,} states", 'pass keep="first"')
    last = model.sign * values_by_state(model, terminal, "terminal")
    induction = _Induction(model, settings, last, horizon, kept)
    failure = induction.solve(model)
    if listing_may_help(model, settings, failure):
        failure = induction.solve(model.to_sparse())
    tables = induction.tables
    width = float((tables[2, 0] - tables[1, 0]).max())
    solution = FiniteSolution(
        model, horizon, *in_users_sense(model, *tables), induction.actions, width, induction.backups
    )
    return proved(solution, failure, settings)


class _Induction:
    """Fills the tables of values, bounds and actions: again and more carefully, where rounding calls for that."""

    def __init__(self, model: Model, settings: Settings, last: Floats, horizon: int, kept: int) -> None:
        self.model = model
        self.settings = settings
        self.last = last
        self.horizon = horizon
        self.tables = np.empty((3, kept, model.n_states))
        self.actions = np.empty((min(kept, horizon), model.n_states), np.int64)
        self.backups = 0
        self._started = time.monotonic()

    def solve(self, form: Model) -> str:
        """Returns the failure, if any."""
        # One allowance for all states is three times as fast as one each, and nearly always enough.
        operator, tol = open_operator(form, self.settings), self.settings.tol
        shift = level = 0.0
        values, below, above, policy = self._fill(operator, shift, level, by_state=False)
        if self.horizon and Spread.of(operator.space.sample(values)).needs_centring(operator.rounding, tol):
            shift = Spread.of(operator.space.sample(_rewards(operator, policy))).median
            level = float(np.median(self.last))
            operator = open_operator(form.less_constant(shift), self.settings)
            values, below, above, policy = self._fill(operator, shift, level, by_state=False)
        if width_suffices(operator, values, 0.0, below + above, tol):
            return ""
        values, below, above, policy = self._fill(operator, shift, level, by_state=True)
        bounds = Bounds(values, values - below, values + above, operator.space.max((below + above).max()))
        if within_tolerance(operator.space, bounds, tol):
            return ""
        return accept_rounding(operator, bounds, tol, lambda: _rewards(operator, policy) + shift).failure

    def _fill(
        self, operator: BellmanOperator, shift: float, level: float, by_state: bool
    ) -> tuple[Floats, Any, Any, Ints]:
        """One pass, with `shift` taken off the rewards and `level` off the terminal values. Returns the first stage."""
        space, (_, kept, size) = operator.space, self.tables.shape
        stages = _stages(operator, self.last - level, self.horizon, by_state)
        level_error = 0.0
        for done, (values, below, above, policy, switched) in enumerate(stages):
            if done == 0:
                values = space.place(self.last)
            elif shift or level:
                level = shift + operator.discount * level
                level_error += 2 * operator.rounding.relative * (abs(shift) + abs(level))  # see `Model.less_constant`
                values, below, above = values + level, below + level_error, above + level_error
                level_error *= operator.discount
            if (row := self.horizon - done) < kept:
                self.tables[:, row] = space.collect(values)
                self.tables[1, row] -= space.collect(below) if by_state else below
                self.tables[2, row] += space.collect(above) if by_state else above
                if done:
                    self.actions[row] = operator.action_ids(space.collect(policy))
            if done:
                self.backups += size * (3 if by_state else 1)
                width = space.max((below + above).max()) if by_state else below + above
                views = (
                    lambda v=values: self.model.sign * space.fetch(v),
                    lambda p=policy: operator.action_ids(space.fetch(p)),
                )
                seconds = space.max(time.monotonic() - self._started)
                _pause(self.settings, Progress(done, width, 0.0, switched, self.backups, seconds, *views), row)
        return values, below, above, policy


def _rewards(operator: BellmanOperator, policy: Ints) -> Floats:
    rewards = operator.space.zeros()
    operator.policy_operator(policy)(operator.space.zeros(), rewards)
    return rewards


def _stages(
    operator: BellmanOperator, last: Floats, horizon: int, by_state: bool
) -> Iterator[tuple[Floats, Any, Any, Ints, int]]:
    """From the end backwards: values, how far the truth may lie below and above them, the policy and its changes."""
    space, rounding, policy = operator.space, operator.rounding, operator.first_policy()
    values, spare, error = space.place(last), space.zeros(), 0.0
    lower = upper = values.copy() if by_state else values
    exact = space.zeros() if by_state else 0.0
    yield values, exact, exact, policy, 0
    for _ in range(horizon):
        change = operator.greedy_backup(values, spare, policy)
        values, spare = spare, values
        if not change.magnitude < 1e305:
            raise ModelError(OVERFLOW)
        if not by_state:
            error = (operator.discount * error + rounding.allowance(change.magnitude)) * (1 + 4 * UNIT)
            outward = error + 4 * UNIT * (change.magnitude + error)
            yield values, outward, outward, policy, change.switched
            continue
        operator.policy_operator(policy)(lower - rounding.margin(lower, space), spare)
        lower = spare - rounding.margin(spare, space)
        operator.greedy_backup(upper + rounding.margin(upper, space), spare, policy.copy())
        upper = spare + rounding.margin(spare, space)
        slack = 4 * UNIT * (abs(lower) + abs(upper))
        yield values, abs(values - lower) + slack, abs(upper - values) + slack, policy, change.switched


def _pause(settings: Settings, progress: Progress, left: int) -> None:
    if settings.callback is not None:
        settings.callback(progress)
    for name, used in ("max_iterations", progress.iteration), ("time_limit", progress.seconds):
        if left and (limit := getattr(settings, name)) is not None and used >= limit:
            raise ConvergenceError(f"backward induction reached {name}={limit:g} with {left:,} stages left; raise that")
