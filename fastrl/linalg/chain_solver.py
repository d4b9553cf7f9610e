"""The values of a Markov chain with rewards, a strongly connected component at a time.

Each component comes after those that it leads to, whose values are then known. Small components
are eliminated exactly, and each large one goes to an `IluSolver`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Floats, Ints
from fastrl.core.threads import interruptible
from fastrl.linalg.components import EDGE_WORK, Components, closed_components, strong_components
from fastrl.linalg.csr import Rows
from fastrl.linalg.gth import Subchain, solve_dense
from fastrl.linalg.ilu_solver import IluSolver

_SMALL = 64  # states in a component, whose dense matrix then stays in the fastest cache


class Equations(NamedTuple):
    """v = rewards + discount * P v."""

    rows: Rows
    rewards: Floats
    discount: float
    components: Components

    @staticmethod
    def of(rows: Rows, rewards: Floats, discount: float) -> Equations:
        return Equations(rows, rewards, discount, strong_components(rows))

    def share_in_large_components(self) -> float:
        sizes = np.diff(self.components.first)
        return float(sizes[sizes > _SMALL].sum() / len(self.rewards))

    def closed_classes(self) -> int:
        """The number of components that nothing leads out of."""
        return int(np.count_nonzero(closed_components(self.rows, self.components)))


class ChainSolver:
    """Solves the equations of one policy after another."""

    def __init__(self, expired: Callable[[], bool]) -> None:
        self._iterative = IluSolver(expired)

    def solve(self, equations: Equations, values: Floats, tolerance: float | Floats, limit: float = math.inf) -> int:
        """Improve `values` in place, until no equation is off by more than `tolerance` (maybe by state) or rounding.

        At discount 1, the values of closed classes are left as they are. Returns the cost, in backups
        of one state. It stops early once that exceeds `limit`.
        """
        components = equations.components
        tolerances = np.broadcast_to(tolerance, len(values))
        local_index = np.empty(len(values), np.uint32)  # of each state within its component
        dense = np.empty((_SMALL, _SMALL + 2))  # with columns for the exit probability and the right-hand side
        work = EDGE_WORK * len(equations.rows.columns)
        products_before = self._iterative.row_products
        self._iterative.row_limit = products_before + limit
        component = 0
        while True:
            component = interruptible(work, _solve_small, equations, component, values, local_index, dense)
            if component == len(components.first) - 1:
                break
            members = components.members[components.first[component] : components.first[component + 1]]
            chain, right = _subchain(equations, members, values, local_index)
            if chain.exits.any():
                values[members] = self._iterative.solve(chain, right, values[members], float(tolerances[members].min()))
            if self._iterative.must_stop():
                break
            component += 1
        return len(values) + self._iterative.row_products - products_before


@kernel
def _solve_small(equations: Equations, start: int, values: Floats, local_index: Ints, dense: Floats) -> int:
    """Solve components from `start` on, and return the first that is not small."""
    components = equations.components
    n_components = len(components.first) - 1
    for component in range(start, n_components):
        members = components.members[components.first[component] : components.first[component + 1]]
        if len(members) > _SMALL:
            return component
        if len(members) == 1:
            _solve_state(equations, members[0], values)
        else:
            _solve_densely(equations, members, values, local_index, dense)
    return n_components


@inline
def _solve_state(equations: Equations, state: int, values: Floats) -> None:
    rows = equations.rows
    total = equations.rewards[state]
    exit_probability = 1 - equations.discount
    for entry in range(rows.starts[state], rows.starts[state + 1]):
        if rows.columns[entry] != state:
            weight = equations.discount * rows.weights[entry]
            total += weight * values[rows.columns[entry]]
            exit_probability += weight
    if exit_probability > 0:
        values[state] = total / exit_probability


@inline
def _solve_densely(equations: Equations, members: Ints, values: Floats, local_index: Ints, dense: Floats) -> None:
    rows = equations.rows
    label = equations.components.label
    size = len(members)
    exit_column = size
    right_column = size + 1
    for index in range(size):
        local_index[members[index]] = index
    is_open = False
    for index in range(size):
        state = members[index]
        equation = dense[index]
        equation[:size] = 0.0
        equation[exit_column] = 1 - equations.discount
        equation[right_column] = equations.rewards[state]
        for entry in range(rows.starts[state], rows.starts[state + 1]):
            target = rows.columns[entry]
            weight = equations.discount * rows.weights[entry]
            if label[target] == label[state]:
                equation[local_index[target]] += weight
            else:
                equation[exit_column] += weight
                equation[right_column] += weight * values[target]
        is_open |= equation[exit_column] > 0
    if is_open:
        solve_dense(dense, size)
        for index in range(size):
            values[members[index]] = dense[index, right_column]


def _subchain(equations: Equations, members: Ints, values: Floats, local_index: Ints) -> tuple[Subchain, Floats]:
    """One component's equations, with the known values that it leads to moved to the right-hand side."""
    starts = equations.rows.starts
    room = int((starts[1:][members] - starts[members]).sum())
    rows = Rows(np.zeros(len(members) + 1, starts.dtype), np.empty(room, np.uint32), np.empty(room))
    exits = np.empty(len(members))
    right = np.empty(len(members))
    used = interruptible(EDGE_WORK * room, _extract, equations, members, values, local_index, rows, exits, right)
    return Subchain(Rows(rows.starts, rows.columns[:used], rows.weights[:used]), exits), right


@kernel
def _extract(
    equations: Equations, members: Ints, values: Floats, local_index: Ints, out: Rows, exits: Floats, right: Floats
) -> int:
    rows = equations.rows
    label = equations.components.label
    for index in range(len(members)):
        local_index[members[index]] = index
    used = 0
    for index in range(len(members)):
        state = members[index]
        total = equations.rewards[state]
        exit_probability = 1 - equations.discount
        for entry in range(rows.starts[state], rows.starts[state + 1]):
            target = rows.columns[entry]
            weight = equations.discount * rows.weights[entry]
            if label[target] != label[state]:
                total += weight * values[target]
                exit_probability += weight
            elif target != state:
                out.columns[used] = local_index[target]
                out.weights[used] = weight
                used += 1
        out.starts[index + 1] = used
        exits[index] = exit_probability
        right[index] = total
    return used
