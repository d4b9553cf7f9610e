"""Bellman backups that call the step function afresh, and so store nothing but vectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.jit import kernel, uncached
from fastrl.core.pacing import Pace
from fastrl.core.threads import Team
from fastrl.models.dynamics import best_action, policy_value
from fastrl.models.protocol import NO_CHANGE, Bellman, Chain, Change, Rounding, Space, beats, policy_type, tally

CALL_WORK = 8.0  # nanoseconds for a typical step function. Solvers plan by it, since a timing would vary by run


class FunctionBellman(Bellman):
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
        self.chain_work = CALL_WORK * n_states * len(dynamics.events)
        self.work = self.chain_work * len(dynamics.actions)

    def first_policy(self) -> Ints:
        return np.zeros(self.n_states, policy_type(len(self.dynamics.actions)))

    def improve(self, values: Floats, out: Floats, policy: Ints) -> Change:
        arguments = self.dynamics, self.discount, values, out, policy
        return Change.merge(self.pace.map(self.team, uncached(_improve), self.n_states, *arguments))

    def fix(self, policy: Ints) -> Chain:
        share = 1 / len(self.dynamics.actions)

        def chain(values: Floats, out: Floats) -> Change:
            arguments = self.dynamics, self.discount, values, out, policy
            return Change.merge(self.pace.map(self.team, uncached(_follow), self.n_states, *arguments, share=share))

        return chain


@kernel
def _improve(
    start: int, stop: int, dynamics: Any, discount: float, values: Floats, out: Floats, policy: Ints
) -> tuple[float, float, float, int]:
    change, switched = NO_CHANGE, 0
    for state in range(start, stop):
        out[state], held, choice = best_action(dynamics, state, policy[state], discount, values)
        if beats(out[state], held):
            policy[state] = choice
            switched += 1
        change = tally(change, values[state], out[state])
    return change[0], change[1], change[2], switched


@kernel
def _follow(
    start: int, stop: int, dynamics: Any, discount: float, values: Floats, out: Floats, policy: Ints
) -> tuple[float, float]:
    change = NO_CHANGE
    for state in range(start, stop):
        out[state] = policy_value(dynamics, state, policy[state], discount, values)
        change = tally(change, values[state], out[state])
    return change[0], change[1]
