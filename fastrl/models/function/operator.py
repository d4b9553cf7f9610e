"""Bellman backups that call the step function afresh, and so store nothing but vectors."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel, uncached
from fastrl.core.arrays import Floats, Ints
from fastrl.core.pacing import Pace
from fastrl.core.threads import Team
from fastrl.linalg.rounding import Rounding, improves
from fastrl.linalg.space import Space
from fastrl.models.function.dynamics import Dynamics, best_action, policy_value, reach_of
from fastrl.models.function.tabulation import Counts
from fastrl.models.operator import NO_RESIDUAL, BellmanOperator, PolicyOperator, Residual, accumulate, policy_type

# Nanoseconds for a typical step function. Solvers plan by it, since a timing would vary by run.
CALL_WORK = 8.0


class FunctionOperator(BellmanOperator):
    """A policy is each state's action id. `pace` has the cost of all the calls in one state."""

    def __init__(
        self, dynamics: Dynamics, counts: Counts, discount: float, rounding: Rounding, team: Team, pace: Pace
    ) -> None:
        self.n_states = len(counts.reaches)
        self.discount = discount
        self.rounding = rounding
        self.team = team
        self.space = Space(self.n_states)
        self._dynamics = dynamics
        self._reaches = counts.reaches
        self._n_actions = len(dynamics.actions)
        self._pace = pace
        self.policy_work = CALL_WORK * counts.n_events
        self.work = CALL_WORK * counts.n_calls

    def first_policy(self) -> Ints:
        return np.zeros(self.n_states, policy_type(self._n_actions))

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        arguments = self._dynamics, self._reaches, self.discount, values, out, policy
        pieces = self._pace.map(self.team, uncached(_greedy_backup), self.n_states, *arguments)
        return Residual.merge(pieces)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        share = self.policy_work / self.work

        def backup(values: Floats, out: Floats) -> Residual:
            arguments = self._dynamics, self._reaches, self.discount, values, out, policy
            pieces = self._pace.map(self.team, uncached(_policy_backup), self.n_states, *arguments, share=share)
            return Residual.merge(pieces)

        return backup


@kernel
def _greedy_backup(
    start: int, stop: int, dynamics: Dynamics, reaches: Ints, discount: float, values: Floats, out: Floats, policy: Ints
) -> tuple[float, float, float, int]:
    residual = NO_RESIDUAL
    switched = 0
    for state in range(start, stop):
        reach = reach_of(dynamics, reaches, state)
        best, value_in_use, action = best_action(dynamics, state, reach, policy[state], discount, values)
        out[state] = best
        if improves(best, value_in_use):
            policy[state] = action
            switched += 1
        residual = accumulate(residual, values[state], best)
    least, greatest, magnitude = residual
    return least, greatest, magnitude, switched


@kernel
def _policy_backup(
    start: int, stop: int, dynamics: Dynamics, reaches: Ints, discount: float, values: Floats, out: Floats, policy: Ints
) -> tuple[float, float]:
    residual = NO_RESIDUAL
    for state in range(start, stop):
        out[state] = policy_value(dynamics, state, reach_of(dynamics, reaches, state), policy[state], discount, values)
        residual = accumulate(residual, values[state], out[state])
    least, greatest, _ = residual
    return least, greatest
