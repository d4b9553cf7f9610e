"""Which states can follow which."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Bools, Ints, index_type
from fastrl.core.memory import require_memory
from fastrl.core.threads import interruptible
from fastrl.linalg.components import EDGE_WORK, Components, strong_components
from fastrl.linalg.csr import Rows, listed
from fastrl.linalg.transposition import EVERY_ROW, transposed
from fastrl.models.structure import Pairs, Structure


class Predecessors(NamedTuple):
    """The pairs that can lead to state s are `pairs[starts[s] : starts[s + 1]]`."""

    starts: Ints
    pairs: Ints
    owner: Ints  # each pair's state


def predecessors(pairs: Pairs, kept: Bools = EVERY_ROW) -> Predecessors:
    """Of the kept pairs."""
    lists = transposed(pairs.rows, len(pairs.first) - 1, pairs.row, kept, weighted=False)
    return Predecessors(lists.starts, lists.columns, pairs.states)


def successors(pairs: Pairs, kept: Bools = EVERY_ROW) -> Rows:
    """Each state's distinct successors under the kept pairs, weighted by their likeliest transition."""
    size = len(pairs.first) - 1
    room = min(pairs.entries, size * size)
    require_memory(12 * room, "the graph of this model")
    graph = Rows(np.zeros(size + 1, index_type(room)), np.empty(room, np.uint32), np.empty(room))
    count = interruptible(EDGE_WORK * pairs.entries, _list_successors, pairs, kept, graph, np.full(size, -1))
    return Rows(graph.starts, graph.columns[:count], graph.weights[:count])


def model_components(structure: Structure) -> Components:
    """The strongly connected components, with every pair allowed."""
    if len(structure.row):
        return strong_components(successors(structure.pairs))
    # A state's rows lie side by side, so together they are its list of successors, with repeats.
    return strong_components(structure.rows._replace(starts=structure.rows.starts.take(structure.first)))


def policy_successors(pairs: Pairs, policy: Ints) -> Rows:
    """Each state's distinct successors under a policy."""
    chosen = np.zeros(pairs.first[-1], np.bool_)
    chosen[policy] = True
    return successors(pairs, chosen)


@kernel
def _list_successors(pairs: Pairs, kept: Bools, graph: Rows, last_edge: Ints) -> int:
    """`last_edge` has, by state, the latest edge that leads to it. Returns the number of edges."""
    rows = pairs.rows
    count = 0
    for state in range(len(last_edge)):
        first_edge = count
        for pair in range(pairs.first[state], pairs.first[state + 1]):
            if len(kept) and not kept[pair]:
                continue
            row = listed(pairs.row, pair)
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                target = rows.columns[entry]
                weight = rows.weights[entry]
                edge = last_edge[target]
                if edge >= first_edge:
                    graph.weights[edge] = max(graph.weights[edge], weight)
                elif weight > 0:
                    last_edge[target] = count
                    graph.columns[count] = target
                    graph.weights[count] = weight
                    count += 1
        graph.starts[state + 1] = count
    return count


def neighbourhood(pairs: Pairs, states: Ints, size: int) -> Ints:
    """The given states, and the nearest that they lead to, up to `size` in all."""
    found = np.empty(size, np.uint32)
    found[: len(states)] = states
    seen = np.zeros(len(pairs.first) - 1, np.bool_)
    seen[states] = True
    count = interruptible(200.0 * size, _search_forwards, pairs, found, len(states), seen)
    return found[:count]


@kernel
def _search_forwards(pairs: Pairs, found: Ints, count: int, seen: Bools) -> int:
    """Breadth-first search from the first `count` of `found`, until that is full. Returns the new count."""
    rows = pairs.rows
    visited = 0
    while visited < count < len(found):
        state = found[visited]
        visited += 1
        for pair in range(pairs.first[state], pairs.first[state + 1]):
            row = listed(pairs.row, pair)
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                target = rows.columns[entry]
                if count < len(found) and not seen[target]:
                    seen[target] = True
                    found[count] = target
                    count += 1
    return count
