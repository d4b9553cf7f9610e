"""Gauss-Seidel value iteration."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Unpack

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats
from fastrl.models.model import Model
from fastrl.models.structure import Pairs
from fastrl.planning.driver import run
from fastrl.planning.engine.loop import Search
from fastrl.planning.engine.options import Options
from fastrl.planning.methods.by_state import backup, backups_per_call, listed_pairs
from fastrl.planning.solution import Solution


def gauss_seidel(model: Model, **options: Unpack[Options]) -> Solution:
    """Back up the states in place, so that each uses the newest values. Options are as for `solve`.

    Each iteration sweeps once up the state numbers and once down, as either may follow the flow.
    """
    return run(model, "gauss_seidel", steps, options)


def steps(search: Search) -> Iterator[None]:
    pairs, size = listed_pairs(search), search.operator.n_states
    budget = backups_per_call(pairs)
    while True:
        for order in range(size), range(size - 1, -1, -1):
            for first in range(0, size, budget):
                part = order[first : first + budget]
                _sweep(part.start, part.stop, part.step, pairs, search.operator.discount, search.values)
        search.backups += 2 * size
        yield


@kernel
def _sweep(start: int, stop: int, step: int, pairs: Pairs, discount: float, values: Floats) -> None:
    for state in range(start, stop, step):
        values[state] = backup(pairs, discount, values, state)
