"""Bellman backups that call the step function afresh, and so store nothing but vectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.compilation.jit import kernel, uncached
from fastrl.core.arrays import Floats, Ints
from fastrl.core.pacing import Pace
from fastrl.core.threads import Team
from fastrl.linalg.rounding import Rounding, improves
from fastrl.linalg.space import Space
from fastrl.models.function.dynamics import best_action, policy_value
from fastrl.models.operator import NO_RESIDUAL, BellmanOperator, PolicyOperator, Residual, accumulate, policy_type

CALL_WORK = 8.0  # nanoseconds for a typical step function. Solvers plan by it, since a timing would vary by run


class FunctionOperator(BellmanOperator):
    def __init__(
        self, dynamics: Any, n_states: int, discount: float, rounding: Rounding, team: Team, pace: Pace
    ) -> None:
        """`pace` has the cost of all the calls in one state."""
        self.dynamics = dynamics
        self.n_states = n_states
        self.discount = discount
        self.rounding = rounding
        self.team = team
        self.pace = pace
        self.space = Space(n_states)
        self.policy_work = CALL_WORK * n_states * len(dynamics.events)
        self.work = self.policy_work * len(dynamics.actions)

    def first_policy(self) -> Ints:
        return np.zeros(self.n_states, policy_type(len(self.dynamics.actions)))

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        arguments = self.dynamics, self.discount, values, out, policy
        return Residual.merge(self.pace.map(self.team, uncached(_improve), self.n_states, *arguments))

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        share = 1 / len(self.dynamics.actions)

        def chain(values: Floats, out: Floats) -> Residual:
            arguments = self.dynamics, self.discount, values, out, policy
            return Residual.merge(self.pace.map(self.team, uncached(_follow), self.n_states, *arguments, share=share))

        return chain


@kernel
def _improve(
    start: int, stop: int, dynamics: Any, discount: float, values: Floats, out: Floats, policy: Ints
) -> tuple[float, float, float, int]:
    change, switched = NO_RESIDUAL, 0
    for state in range(start, stop):
        out[state], held, choice = best_action(dynamics, state, policy[state], discount, values)
        if improves(out[state], held):
            policy[state] = choice
            switched += 1
        change = accumulate(change, values[state], out[state])
    return change[0], change[1], change[2], switched


@kernel
def _follow(
    start: int, stop: int, dynamics: Any, discount: float, values: Floats, out: Floats, policy: Ints
) -> tuple[float, float]:
    change = NO_RESIDUAL
    for state in range(start, stop):
        out[state] = policy_value(dynamics, state, policy[state], discount, values)
        change = accumulate(change, values[state], out[state])
    return change[0], change[1]
