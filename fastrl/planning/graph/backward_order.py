"""Ordering states outwards from where value comes from, so that an update finds its successors done."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.threads import interruptible
from fastrl.linalg.components import transposed
from fastrl.linalg.csr import Rows, listed
from fastrl.models.structure import Pairs
from fastrl.planning.graph.successors import successors


class Outward(NamedTuple):
    predecessors: Rows
    order: Ints  # states by depth
    depth: Ints  # by state: the fewest steps to a source
    reached: int = 0  # how many states reach one of the first sources


def outward(pairs: Pairs, values: Floats, ends: Ints | None = None) -> Outward:
    """The sources are the ending states. For states that reach none, the best of them serves as one."""
    graph, size = successors(pairs), len(values)
    found = Outward(transposed(graph), np.empty(size, np.uint32), np.full(size, -1, np.int32))
    if ends is None:
        lone = np.flatnonzero(np.diff(graph.starts) == 1)
        ends = lone[graph.columns[graph.starts[lone]] == lone]
    work = 20.0 * len(graph.columns)
    placed = interruptible(work, _spread, found, 0, ends if len(ends) else np.array([values.argmax()]), True)
    if placed < size:
        rest = np.flatnonzero(found.depth < 0)
        interruptible(work, _spread, found, placed, rest[np.argsort(-values[rest], kind="stable")], False)
    return found._replace(reached=placed)


@kernel
def _spread(found: Outward, placed: int, sources: Ints, together: bool) -> int:
    """Breadth-first search from all the sources together, or from each in turn that is still unplaced."""
    graph, order, depth, _ = found
    visited = placed
    for index in range(len(sources)):
        if depth[sources[index]] < 0:
            depth[sources[index]] = 0 if together else depth[order[placed - 1]] + 1
            order[placed] = sources[index]
            placed += 1
        while visited < placed and (not together or index == len(sources) - 1):
            state = order[visited]
            visited += 1
            for entry in range(graph.starts[state], graph.starts[state + 1]):
                if depth[graph.columns[entry]] < 0:
                    depth[graph.columns[entry]], order[placed] = depth[state] + 1, graph.columns[entry]
                    placed += 1
    return placed


def surroundings(pairs: Pairs, states: Ints, size: int) -> Ints:
    """The given states, and the nearest that they lead to, up to `size` in all."""
    found, seen = np.empty(size, np.uint32), np.zeros(len(pairs.first) - 1, np.bool_)
    found[: len(states)], seen[states] = states, True
    return found[: interruptible(200.0 * size, _surround, pairs, found, len(states), seen)]


@kernel
def _surround(pairs: Pairs, found: Ints, count: int, seen: Bools) -> int:
    rows, visited = pairs.rows, 0
    while visited < count < len(found):
        for pair in range(pairs.first[found[visited]], pairs.first[found[visited] + 1]):
            row = listed(pairs.row, pair)
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                if count < len(found) and not seen[rows.columns[entry]]:
                    seen[rows.columns[entry]], found[count] = True, rows.columns[entry]
                    count += 1
        visited += 1
    return count
