"""Bellman backups of a function model on the card: the user's same function, with a thread to each state."""

from __future__ import annotations

from typing import Any, NamedTuple

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.cuda.runtime import BLOCK, cuda, gpu_kernel, launch, require_card_memory, to_card
from fastrl.cuda.space import CardSpace, add_count
from fastrl.linalg.rounding import improves
from fastrl.models.function.dynamics import best_action, policy_value
from fastrl.models.function.model import FunctionMDP
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual, policy_type


class _Operand(NamedTuple):
    """The simulator wraps a bare array in a way that compiled functions cannot read."""

    values: Floats


class FunctionOnCard(BellmanOperator):
    space: CardSpace

    def __init__(self, model: FunctionMDP, team: Team) -> None:
        self.n_states, self.discount, self.rounding, self.team = model.n_states, model.discount, model.rounding, team
        require_card_memory(24 * self.n_states, f"solving {self.n_states:,} states")
        self.space, host = CardSpace(self.n_states), model.swept
        self._dynamics = host._replace(actions=to_card(host.actions), events=to_card(host.events))
        self.policy_work = 0.01 * self.n_states * len(host.events)
        self.work = self.policy_work * model.n_actions

    def first_policy(self) -> Ints:
        return self.space.xp.zeros(self.n_states, policy_type(len(self._dynamics.actions)))

    def _launch(self, kernel: Any, *arguments: Any) -> None:
        try:
            launch(kernel, -(-self.n_states // BLOCK), self._dynamics, self.discount, *arguments)
        except Exception as error:
            if "Typing" not in type(error).__name__ and "NRT" not in str(error):
                raise
            raise ModelError("step cannot be compiled for the GPU; there it can make no arrays or lists") from error

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        self._launch(_improve, _Operand(values), out, policy, self.space.counters)
        return self.space.change(values, out, greedy=True)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        def chain(values: Floats, out: Floats) -> Residual:
            self._launch(_follow, _Operand(values), out, policy)
            return self.space.change(values, out)

        return chain


@gpu_kernel
def _improve(dynamics: Any, discount: float, operand: _Operand, out: Floats, policy: Ints, counters: Ints) -> None:
    state = cuda.grid(1)
    if state < len(out):
        best, held, choice = best_action(dynamics, state, policy[state], discount, operand.values)
        out[state] = best
        if improves(best, held):
            policy[state] = choice
            add_count(counters, 1)


@gpu_kernel
def _follow(dynamics: Any, discount: float, operand: _Operand, out: Floats, policy: Ints) -> None:
    state = cuda.grid(1)
    if state < len(out):
        out[state] = policy_value(dynamics, state, policy[state], discount, operand.values)
