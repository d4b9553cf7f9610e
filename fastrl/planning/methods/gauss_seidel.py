"""Gauss-Seidel value iteration (Puterman, section 6.3.3)."""

from __future__ import annotations

from collections.abc import Iterator

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints
from fastrl.linalg.csr import ALL, listed
from fastrl.models.structure import Pairs
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Goal, Method
from fastrl.planning.methods.state_backup import backups_per_call, state_backup


def gauss_seidel(operator: MeteredOperator, values: Floats, goal: Goal) -> Iterator[Backup]:
    """Sweep once up the state numbers and once down, as either may follow the flow of value."""
    while True:
        backup = operator.greedy_backup(values)
        yield backup
        values = backup.values
        sweep_both_ways(operator, values)


def sweep_both_ways(operator: MeteredOperator, values: Floats, order: Ints = ALL) -> None:
    """Back up each state in place, in this order of all the states and then in its reverse."""
    pairs = operator.rows.pairs
    per_call = backups_per_call(pairs)
    for places in range(operator.n_states), range(operator.n_states)[::-1]:
        for first in range(0, len(places), per_call):
            part = places[first : first + per_call]
            _back_up_each(part.start, part.stop, part.step, order, pairs, operator.discount, values)
        operator.charge(len(places))


@kernel
def _back_up_each(start: int, stop: int, step: int, order: Ints, pairs: Pairs, discount: float, values: Floats) -> None:
    for place in range(start, stop, step):
        state = listed(order, place)
        values[state] = state_backup(pairs, discount, values, state)


GAUSS_SEIDEL = Method("gauss_seidel", gauss_seidel, needs_rows=True)
