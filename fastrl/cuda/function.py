"""Bellman backups of a function model on the card: the user's same function, with a thread to each state."""

from __future__ import annotations

from typing import Any, NamedTuple

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.cuda.memory import open_space
from fastrl.cuda.runtime import (
    SIMULATED,
    arrays_to_card,
    blocks_covering,
    cuda,
    gpu_kernel,
    launch,
    numba_view,
    to_card,
)
from fastrl.cuda.space import CardSpace, add_count
from fastrl.linalg.rounding import improves
from fastrl.models.function.dynamics import Dynamics, best_action, policy_value, whole_reach
from fastrl.models.function.model import FunctionMDP
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual, policy_type

_CALL_WORK = 0.01  # nanoseconds, with the whole card at work: an estimate, not a measurement


class _Operand(NamedTuple):
    """The simulator wraps a bare array in a way that compiled functions cannot read."""

    values: Floats


def _table_on_card(table: Floats) -> Any:
    """Kernels are given its address. A table compiled into one would need room in 64 KiB of constant memory."""
    return numba_view(to_card(table))


class FunctionOnCard(BellmanOperator):
    space: CardSpace

    def __init__(self, model: FunctionMDP, team: Team) -> None:
        self.n_states = model.n_states
        self.discount = model.discount
        self.rounding = model.rounding
        self.team = team
        self.space = open_space(self.n_states, 0, f"solving {self.n_states:,} states")
        on_host = model.swept
        self._dynamics = arrays_to_card(on_host if SIMULATED else on_host._with_tables(_table_on_card))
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
            limits = "there it can make no arrays or lists, and read no dict or set but its parameters"
            raise ModelError(f'step cannot be compiled for device="cuda"; {limits}. Pass model.to_sparse()') from error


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
