"""The values of one policy of a sparse model, a strongly connected component at a time.

Small components are eliminated exactly. Each large one goes to a `BlockSolver`.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints
from fastrl.core.threads import interruptible
from fastrl.linalg.block_solver import BlockSolver
from fastrl.linalg.components import Components, closed_components, strong_components
from fastrl.linalg.csr import Rows
from fastrl.linalg.gth import Block, solve_dense

_SMALL = 64


class ChainSolver:
    """Solves v = rewards + discount * P v. At discount 1, the values of closed components are left as they are."""

    def __init__(self, rows: Rows, discount: float, expired: Callable[[], bool], rung: int = 0) -> None:
        self.rows, self.discount, self.expired = rows, discount, expired
        self.blocks = BlockSolver(expired, rung)
        self.components = strong_components(rows)
        self.all_small = np.diff(self.components.first).max() <= _SMALL

    @property
    def closed(self) -> int:
        return int(np.count_nonzero(closed_components(self.rows, self.components)))

    def solve(self, rewards: Floats, values: Floats, goal: float | Floats) -> None:
        """Improve `values` in place, until no equation is off by more than `goal` (maybe by state) or rounding."""
        components, size = self.components, len(values)
        place, dense = np.empty(size, np.uint32), np.empty((_SMALL, _SMALL + 2))
        arguments = self.rows, self.discount, components, place, rewards, values
        component, count, work = 0, len(components.first) - 1, 30.0 * len(self.rows.columns)
        self.blocks.backups += size
        while (component := interruptible(work, _solve_small, component, *arguments, dense)) < count:
            members = components.members[components.first[component] : components.first[component + 1]]
            room = int((self.rows.starts[1:][members] - self.rows.starts[members]).sum())
            rows = Rows(np.zeros(len(members) + 1, self.rows.starts.dtype), np.empty(room, np.uint32), np.empty(room))
            block, right = Block(rows, np.empty(len(members))), np.empty(len(members))
            interruptible(30.0 * room, _extract, members, *arguments, block, right)
            if block.leak.any():
                values[members] = self.blocks.solve(
                    block, right, values[members], float(np.broadcast_to(goal, size)[members].min())
                )
            if self.expired():
                return
            component += 1


@kernel
def _solve_small(
    start: int,
    rows: Rows,
    discount: float,
    parts: Components,
    place: Ints,
    rewards: Floats,
    values: Floats,
    dense: Floats,
) -> int:
    """Solve components from `start` on, and return the first that is not small."""
    for component in range(start, len(parts.first) - 1):
        members = parts.members[parts.first[component] : parts.first[component + 1]]
        size = len(members)
        if size > _SMALL:
            return component
        if size == 1:
            state = members[0]
            total, leak = rewards[state], 1 - discount
            for entry in range(rows.starts[state], rows.starts[state + 1]):
                if rows.columns[entry] != state:
                    weight = discount * rows.weights[entry]
                    total, leak = total + weight * values[rows.columns[entry]], leak + weight
            if leak > 0:
                values[state] = total / leak
            continue
        for index in range(size):
            place[members[index]] = index
        is_open = False
        for index in range(size):
            state, equation = members[index], dense[index]
            equation[:size] = 0.0
            equation[size], equation[size + 1] = 1 - discount, rewards[state]
            for entry in range(rows.starts[state], rows.starts[state + 1]):
                target, weight = rows.columns[entry], discount * rows.weights[entry]
                if parts.label[target] == component:
                    equation[place[target]] += weight
                else:
                    equation[size] += weight
                    equation[size + 1] += weight * values[target]
            is_open |= equation[size] > 0
        if is_open:
            solve_dense(dense, size)
            for index in range(size):
                values[members[index]] = dense[index, size + 1]
    return len(parts.first) - 1


@kernel
def _extract(
    members: Ints,
    rows: Rows,
    discount: float,
    parts: Components,
    place: Ints,
    rewards: Floats,
    values: Floats,
    block: Block,
    right: Floats,
) -> None:
    for index in range(len(members)):
        place[members[index]] = index
    count = 0
    for index in range(len(members)):
        state = members[index]
        total, leak = rewards[state], 1 - discount
        for entry in range(rows.starts[state], rows.starts[state + 1]):
            target, weight = rows.columns[entry], discount * rows.weights[entry]
            if parts.label[target] != parts.label[state]:
                total, leak = total + weight * values[target], leak + weight
            elif target != state:
                block.rows.columns[count], block.rows.weights[count] = place[target], weight
                count += 1
        block.rows.starts[index + 1], block.leak[index], right[index] = count, leak, total
