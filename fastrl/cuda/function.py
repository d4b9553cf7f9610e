"""Bellman backups of a function model on the card: the user's same function, with a thread to each state."""

from __future__ import annotations

from typing import Any, NamedTuple

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.cuda.runtime import blocks_covering, cuda, gpu_kernel, launch, require_card_memory, to_card
from fastrl.cuda.space import CardSpace, add_count
from fastrl.linalg.rounding import improves
from fastrl.models.function.dynamics import Dynamics, best_action, policy_value, whole_reach
from fastrl.models.function.model import FunctionMDP
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual, policy_type

_STATE_BYTES = 24
_CALL_WORK = 0.01  # nanoseconds, with the whole card at work: an estimate, not a measurement


class _Operand(NamedTuple):
    """The simulator wraps a bare array in a way that compiled functions cannot read."""

    values: Floats


class FunctionOnCard(BellmanOperator):
    space: CardSpace

    def __init__(self, model: FunctionMDP, team: Team) -> None:
        self.n_states = model.n_states
        self.discount = model.discount
        self.rounding = model.rounding
        self.team = team
        require_card_memory(_STATE_BYTES * self.n_states, f"solving {self.n_states:,} states")
        self.space = CardSpace(self.n_states)
        on_host = model.swept
        if on_host.parameters:
            raise ModelError('device="cuda" takes no FunctionMDP with parameters; pass model.to_sparse()')
        self._dynamics = on_host._replace(actions=to_card(on_host.actions), events=to_card(on_host.events))
        self.policy_work = _CALL_WORK * self.n_states * len(on_host.events)
        self.work = self.policy_work * model.n_actions

    def first_policy(self) -> Ints:
        return self.space.xp.zeros(self.n_states, policy_type(len(self._dynamics.actions)))

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        self._launch(_greedy_backup, _Operand(values), out, policy, self.space.counters)
        return self.space.greedy_residual(values, out)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        def backup(values: Floats, out: Floats) -> Residual:
            self._launch(_policy_backup, _Operand(values), out, policy)
            return self.space.residual(values, out)

        return backup

    def _launch(self, kernel: Any, *arguments: Any) -> None:
        try:
            launch(kernel, blocks_covering(self.n_states), self._dynamics, self.discount, *arguments)
        except Exception as error:
            is_typing_error = "Typing" in type(error).__name__
            needs_allocator = "NRT" in str(error)  # numba's runtime, which is off on the card
            if not is_typing_error and not needs_allocator:
                raise
            raise ModelError("step cannot be compiled for the GPU; there it can make no arrays or lists") from error


@gpu_kernel
def _greedy_backup(
    dynamics: Dynamics, discount: float, operand: _Operand, out: Floats, policy: Ints, counters: Ints
) -> None:
    state = cuda.grid(1)
    if state < len(out):
        reach = whole_reach(dynamics)
        best, value_in_use, action = best_action(dynamics, state, reach, policy[state], discount, operand.values)
        out[state] = best
        if improves(best, value_in_use):
            policy[state] = action
            add_count(counters, 1)


@gpu_kernel
def _policy_backup(dynamics: Dynamics, discount: float, operand: _Operand, out: Floats, policy: Ints) -> None:
    state = cuda.grid(1)
    if state < len(out):
        out[state] = policy_value(dynamics, state, whole_reach(dynamics), policy[state], discount, operand.values)
