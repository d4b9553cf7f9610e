"""Gauss-Seidel value iteration (Puterman, section 6.3.3)."""

from __future__ import annotations

from collections.abc import Iterator

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats
from fastrl.models.structure import Pairs
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Goal, Method
from fastrl.planning.methods.state_backup import backups_per_call, state_backup


def gauss_seidel(operator: MeteredOperator, values: Floats, goal: Goal) -> Iterator[Backup]:
    """Sweep once up the state numbers and once down, as either may follow the flow of value."""
    upwards = range(operator.n_states)
    while True:
        backup = operator.greedy_backup(values)
        yield backup
        values = backup.values
        _sweep_in_place(operator, upwards, values)
        _sweep_in_place(operator, upwards[::-1], values)


def _sweep_in_place(operator: MeteredOperator, states: range, values: Floats) -> None:
    pairs = operator.rows.pairs
    per_call = backups_per_call(pairs)
    for first in range(0, len(states), per_call):
        part = states[first : first + per_call]
        _back_up_each(part.start, part.stop, part.step, pairs, operator.discount, values)
    operator.charge(len(states))


@kernel
def _back_up_each(start: int, stop: int, step: int, pairs: Pairs, discount: float, values: Floats) -> None:
    for state in range(start, stop, step):
        values[state] = state_backup(pairs, discount, values, state)


GAUSS_SEIDEL = Method("gauss_seidel", gauss_seidel, needs_rows=True)
