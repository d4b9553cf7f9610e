"""Modified policy iteration (Puterman, section 6.5)."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator

from fastrl.core.arrays import Floats
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Goal
from fastrl.planning.methods.sweeps import rate_per_sweep, sweep, sweeps_left

_LEAST_REDUCTION = 0.3  # the sweeps after a greedy backup aim for at most this share of its span
_MOST_REDUCTION = 1e-3  # and, while the policy still changes, for at least this share
_SETTLED = 0.5  # an unchanged policy has settled only if the span fell to this share: else the values hardly moved
_MARGIN = 0.6  # of the span that the proof needs, so that the next greedy backup is likely to pass
# The sweeps after a greedy backup are capped at a fixed number, plus as many as cost a few greedy backups.
_FIXED_SWEEPS = 10
_GREEDY_BACKUPS = 3
_SETTLED_FACTOR = 5  # on that cap, once the policy has stopped changing
# Plain sweeps go on while no more than this many seem to be left.
_PATIENCE_WITH_ROWS = 150
_PATIENCE_WITHOUT_ROWS = 600  # such a model may have little memory to spare, and may sweep in single precision
_HOPELESS = 5  # times the patience, at which one forecast is enough to give up; otherwise it takes two
_HISTORY = 5  # greedy backups over which their own rate is measured
# A model with no rows, whose greedy backup costs under this many sweeps, starts with value iteration.
_CHEAP_GREEDY_BACKUP = 5
_TRIAL = 7  # backups, for a decision to take effect,
_FAST = 0.75  # after which it goes on only at a better rate than this,
_FEW_SWITCHES = 0.01  # and until this share of the states change their action.


def modified_policy_iteration(
    operator: MeteredOperator, values: Floats, goal: Goal, sweeps: int | None = None
) -> Iterator[Backup]:
    """After each greedy backup, sweep under its policy: a given number of times, or as `Forcing` says."""
    forcing = Forcing(operator, goal)
    while True:
        backup = operator.greedy_backup(values)
        yield backup
        if sweeps is None:
            swept = sweep(operator, backup, forcing.tolerance(backup), forcing.max_sweeps(backup))
        else:
            swept = sweep(operator, backup, tolerance=-1.0, max_sweeps=sweeps)
        values = swept.backup.values


def sweep_while_fast(
    operator: MeteredOperator, backup: Backup, goal: Goal
) -> Generator[Backup, None, tuple[Backup, float]]:
    """Modified policy iteration, for as long as it seems near its end. It also returns its rate of convergence."""
    budget = operator.budget
    budget.method = "modified_policy_iteration"
    if operator.explicit is None and operator.base.work < _CHEAP_GREEDY_BACKUP * operator.base.approximate_work:
        backup = yield from _iterate_values_while_fast(operator, backup)
    forcing = Forcing(operator, goal)
    patience = _PATIENCE_WITH_ROWS if operator.explicit else _PATIENCE_WITHOUT_ROWS
    history: deque[tuple[float, int]] = deque(maxlen=_HISTORY)  # of (span, backups so far)
    slow_forecasts = 0
    while slow_forecasts < 2:
        span = backup.residual.span
        if budget.iterations > 1:  # the first span says more about the start than about the model
            history.append((span, budget.backups))
        final_tolerance = goal.span_tolerance()
        swept = sweep(operator, backup, forcing.tolerance(backup), forcing.max_sweeps(backup), patience / 4)
        rate = max(swept.rate, _overall_rate(history, operator.n_states))
        left = sweeps_left(span, final_tolerance, rate)
        if left > _HOPELESS * patience:
            slow_forecasts += 2
        elif left > patience:
            slow_forecasts += 1
        else:
            slow_forecasts = 0
        backup = operator.greedy_backup(swept.backup.values)
        yield backup
    return backup, rate


def _iterate_values_while_fast(operator: MeteredOperator, backup: Backup) -> Generator[Backup, None, Backup]:
    """A good policy often mixes faster than those on the way to it, whose sweeps are then wasted."""
    spans = [backup.residual.span]
    while len(spans) <= _TRIAL or rate_per_sweep(spans[-1 - _HISTORY], spans[-1], _HISTORY) < _FAST:
        backup = operator.greedy_backup(backup.values)
        yield backup
        spans.append(backup.residual.span)
        if len(spans) > _TRIAL and backup.residual.switched < _FEW_SWITCHES * operator.n_states:
            break
    return backup


def _overall_rate(history: deque[tuple[float, int]], n_states: int) -> float:
    """From one greedy backup to another. Each policy's sweeps may converge fast while the policies do not."""
    if len(history) < _HISTORY:
        return 0.0
    first_span, first_backups = history[0]
    last_span, last_backups = history[-1]
    return rate_per_sweep(first_span, last_span, (last_backups - first_backups) / n_states)


class Forcing:
    """How closely to evaluate each policy, as the forcing term does in an inexact Newton method.

    There is no use in precision that the next change of policy will undo. So the faster the span
    has been shrinking, the further it aims (Eisenstat and Walker).
    """

    def __init__(self, operator: MeteredOperator, goal: Goal) -> None:
        self._goal = goal
        self._sweeps_per_greedy_backup = operator.base.work / operator.base.policy_work
        self._previous_span = 0.0
        self._reduction = _LEAST_REDUCTION

    def tolerance(self, backup: Backup) -> float:
        """The span to aim for. Call it once for each greedy backup."""
        span = backup.residual.span
        has_settled = backup.residual.switched == 0 and span < _SETTLED * self._previous_span
        if self._previous_span and not has_settled:
            reduction = _LEAST_REDUCTION * (span / self._previous_span) ** 2
            self._reduction = min(max(reduction, _MOST_REDUCTION), _LEAST_REDUCTION)
        elif has_settled:  # square the last reduction, short of underflow
            self._reduction = _LEAST_REDUCTION * max(self._reduction, 1e-8) ** 2
        self._previous_span = span
        return max(_MARGIN * self._goal.span_tolerance(), self._reduction * span)

    def max_sweeps(self, backup: Backup) -> float:
        sweeps = _FIXED_SWEEPS + _GREEDY_BACKUPS * self._sweeps_per_greedy_backup
        return sweeps if backup.residual.switched else _SETTLED_FACTOR * sweeps
