"""The graph of a sparse model. Nothing here recurses, and everything takes linear time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Bools, Floats, Ints, offsets
from fastrl.core.threads import interruptible
from fastrl.linalg.csr import Rows

_EDGE_WORK = 30.0


class Components(NamedTuple):
    """Strongly connected components. Each comes after all that it leads to."""

    label: Ints  # by state
    members: Ints  # states by component; within one, in the order that a depth-first search left them
    first: Ints  # component c is members[first[c] : first[c + 1]]


def transposed(graph: Rows, size: int | None = None) -> Rows:
    """Predecessor lists, for a graph with `size` columns (by default, square)."""
    counts = np.zeros(len(graph.starts) - 1 if size is None else size, graph.starts.dtype)
    work = _EDGE_WORK * len(graph.columns)
    interruptible(work, _count_columns, graph.columns, counts)
    result = Rows(offsets(counts), np.empty_like(graph.columns), np.empty_like(graph.weights))
    interruptible(work, _transpose, graph, result, result.starts.copy())
    return result


@kernel
def _count_columns(columns: Ints, counts: Ints) -> None:
    for column in columns:
        counts[column] += 1


@kernel
def _transpose(graph: Rows, result: Rows, cursor: Ints) -> None:
    for row in range(len(graph.starts) - 1):
        for entry in range(graph.starts[row], graph.starts[row + 1]):
            at = cursor[graph.columns[entry]]
            result.columns[at], result.weights[at] = row, graph.weights[entry]
            cursor[graph.columns[entry]] = at + 1


def strong_components(graph: Rows) -> Components:
    """Tarjan's algorithm, on the entries of positive weight."""
    size = len(graph.starts) - 1
    found = Components(np.empty(size, np.uint32), np.empty(size, np.uint32), np.zeros(size + 1, np.uint32))
    scratch = np.zeros(size, np.uint32), np.empty((size, 3), np.int64), np.empty(size, np.uint32)
    count = interruptible(_EDGE_WORK * (len(graph.columns) + size), _tarjan, graph, found, *scratch)
    return found._replace(first=found.first[: count + 1])


@kernel
def _tarjan(graph: Rows, found: Components, low: Ints, path: Ints, left: Ints) -> int:
    """`low` is 0 before a visit. `path` holds (state, next entry, visit number), `left` the unplaced states left."""
    placed_mark = np.uint32(2**32 - 1)
    visits = count = placed = waiting = 0
    for root in range(len(low)):
        if low[root]:
            continue
        visits += 1
        depth, state, entry, number = 0, np.uint32(root), np.int64(graph.starts[root]), visits
        low[state] = visits
        while True:
            if entry < graph.starts[state + 1]:
                target = graph.columns[np.uint64(entry)]
                if graph.weights[np.uint64(entry)] > 0:
                    if low[target] == 0:
                        path[depth, 0], path[depth, 1], path[depth, 2] = state, entry, number
                        visits += 1
                        depth, state, entry, number = depth + 1, target, np.int64(graph.starts[target]), visits
                        low[state] = visits
                        continue
                    low[state] = min(low[state], low[target])
                entry += 1
                continue
            left[waiting] = state
            waiting += 1
            if low[state] == number:
                first = waiting - 1
                while first and low[left[first - 1]] >= number:
                    first -= 1
                for at in range(first, waiting):
                    low[left[at]], found.label[left[at]], found.members[placed] = placed_mark, count, left[at]
                    placed += 1
                waiting, count = first, count + 1
                found.first[count] = placed
            if depth == 0:
                break
            depth -= 1
            state, entry, number = np.uint32(path[depth, 0]), path[depth, 1], path[depth, 2]
    return count


def greatest_reachable(graph: Rows, components: Components, by_state: Floats) -> Floats:
    """For each state, the greatest of `by_state` over the states that it can reach, itself included."""
    greatest = np.full(len(components.first) - 1, -np.inf)
    interruptible(_EDGE_WORK * len(graph.columns), _propagate, graph, components, by_state, greatest)
    return greatest[components.label]


@kernel
def _propagate(graph: Rows, components: Components, by_state: Floats, greatest: Floats) -> None:
    for state in components.members:
        best = max(greatest[components.label[state]], by_state[state])
        for entry in range(graph.starts[state], graph.starts[state + 1]):
            best = max(best, greatest[components.label[graph.columns[entry]]])
        greatest[components.label[state]] = best


def closed_components(graph: Rows, components: Components) -> Bools:
    """By component, whether nothing leads out of it."""
    closed, source = np.ones(len(components.first) - 1, np.bool_), np.repeat(components.label, np.diff(graph.starts))
    closed[source[(components.label.take(graph.columns) != source) & (graph.weights > 0)]] = False
    return closed
