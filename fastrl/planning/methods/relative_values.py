"""Methods for average reward. They improve a bias h, whose level means nothing, until Th - h is constant.

Relative value iteration always converges, once it is damped so that periodic chains do too (Puterman,
section 8.5). Policy iteration is far faster on a chain that mixes slowly, but may not converge. So they take turns.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.linalg.chain_solver import ChainSolver, Equations
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Goal
from fastrl.planning.methods.policy_iteration import policy_iteration
from fastrl.planning.methods.sweeps import SWEEPS_PER_SOLVE, rate_per_sweep, sweeps_left

_EXIT = 2.0**-36  # a chance of exit that makes the equations of any policy solvable; each step corrects the last
_FIRST_SWEEPS = 20  # before their rate is believed
_SWEEPS_GROWTH = 16  # each time that policy iteration has failed
_MOST_SWEEPS = 4 * SWEEPS_PER_SOLVE  # in one turn, beyond the least, however promising their rate
_FIRST_PATIENCE = 16  # steps of policy iteration, whose span may rise for a while on a long queue
_STEP_REDUCTION = 1e-4  # of the span, that one evaluation aims for at most


class Segments(NamedTuple):
    """Runs of consecutive states that each have one gain. Segment k is `edges[k]` to `edges[k + 1] - 1`."""

    edges: Ints

    def by_state(self, by_segment: Floats) -> Floats:
        return np.repeat(by_segment, np.diff(self.edges))

    def centred(self, bias: Floats) -> Floats:
        """Relative to each segment's first state."""
        return bias - self.by_state(bias[self.edges[:-1]])

    def extremes(self, backup: Backup) -> tuple[Floats, Floats]:
        """By segment, the least and the greatest of Th - h."""
        if len(self.edges) == 2:
            return np.array([backup.residual.least]), np.array([backup.residual.greatest])
        residuals = backup.values - backup.previous
        return np.minimum.reduceat(residuals, self.edges[:-1]), np.maximum.reduceat(residuals, self.edges[:-1])

    def span(self, backup: Backup) -> float:
        least, greatest = self.extremes(backup)
        return float((greatest - least).max())

    def excess(self, backup: Backup) -> Floats:
        """Th - h, less the middle of its range in each segment."""
        least, greatest = self.extremes(backup)
        return backup.values - backup.previous - self.by_state(least + greatest) / 2


def improve_bias(
    operator: MeteredOperator, bias: Floats, goal: Goal, segments: Segments, sweeps_are_slow: bool = False
) -> Iterator[Backup]:
    backup = operator.greedy_backup(bias)
    yield backup
    least_sweeps = _FIRST_SWEEPS
    patience = _FIRST_PATIENCE
    while True:
        if not sweeps_are_slow:
            backup = yield from _relative_value_iteration(operator, backup, goal, segments, least_sweeps)
        backup = yield from _guarded_policy_iteration(operator, backup, goal, segments, patience)
        sweeps_are_slow = False
        least_sweeps *= _SWEEPS_GROWTH
        patience *= 2


def _relative_value_iteration(
    operator: MeteredOperator, backup: Backup, goal: Goal, segments: Segments, least_sweeps: int
) -> Generator[Backup, None, Backup]:
    """With cheaper backups under the policy between the greedy ones. It ends only if there are rows to solve with."""
    operator.budget.method = "relative_value_iteration"
    per_iteration = int(4 + min(3 * operator.base.work / operator.base.policy_work, 40))  # see `Forcing`
    spans = [segments.span(backup)]
    sweeps = 0
    while True:
        bias = _damped(backup)
        policy_operator = operator.policy_operator(backup.policy)
        for _ in range(per_iteration):
            bias = _damped(operator.apply(policy_operator, bias))
        backup = operator.greedy_backup(segments.centred(bias))
        yield backup

        sweeps += per_iteration + 1
        spans = [*spans[-2:], segments.span(backup)]
        if operator.explicit and sweeps >= least_sweeps:
            rate = rate_per_sweep(spans[0], spans[-1], (len(spans) - 1) * (per_iteration + 1))
            if sweeps_left(spans[-1], goal.span_tolerance(), rate) >= SWEEPS_PER_SOLVE or sweeps >= _MOST_SWEEPS:
                return backup


def _damped(backup: Backup) -> Floats:
    """(3 Th + h) / 4, in place: as if each state stayed put a quarter of the time."""
    bias = backup.values
    bias *= 3.0
    bias += backup.previous
    bias /= 4.0
    return bias


def _guarded_policy_iteration(
    operator: MeteredOperator, backup: Backup, goal: Goal, segments: Segments, patience: int
) -> Generator[Backup, None, Backup]:
    """After `patience` steps that do not improve on its best bias, it goes back to that, and ends."""
    operator.budget.method = "policy_iteration"
    solver = ChainSolver(operator.expired)

    def evaluate(backup: Backup) -> Floats:
        """Solve for the correction to the bias, which is small where the bias itself may be huge."""
        rows, _ = operator.rows.policy_rows(backup.policy)
        equations = Equations.of(rows, segments.excess(backup), 1 - _EXIT)
        tolerance = max(goal.span_tolerance() / 8, _STEP_REDUCTION * segments.span(backup))
        correction = np.zeros(operator.n_states)
        operator.charge(solver.solve(equations, correction, tolerance))
        return backup.previous + segments.centred(correction)

    best_bias = backup.previous.copy()
    least_span = segments.span(backup)
    idle_steps = 0
    for step in policy_iteration(operator, evaluate(backup), evaluate):
        yield step
        idle_steps += 1
        span = segments.span(step)
        if span < least_span:
            best_bias = step.previous.copy()
            least_span = span
            idle_steps = 0
        if idle_steps == patience:
            break
    backup = operator.greedy_backup(best_bias)
    yield backup
    return backup
