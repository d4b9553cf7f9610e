"""Strongly connected components of a graph, whose edges are a matrix's positive entries.

Nothing here recurses, and everything takes linear time.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.threads import interruptible
from fastrl.linalg.csr import Rows

EDGE_WORK = 30.0  # nanoseconds to follow an edge to a scattered address
_ASSIGNED = 2**32 - 1  # the low link of a state whose component is known


class Components(NamedTuple):
    """Strongly connected components. Each comes after all that it leads to."""

    label: Ints  # by state
    members: Ints  # states by component; within one, in the order that a depth-first search finished them
    first: Ints  # component c is members[first[c] : first[c + 1]]


def strong_components(graph: Rows) -> Components:
    """Tarjan's algorithm."""
    size = len(graph.starts) - 1
    found = Components(np.empty(size, np.uint32), np.empty(size, np.uint32), np.zeros(size + 1, np.uint32))
    low_link = np.zeros(size, np.uint32)
    path = np.empty((size, 3), np.int64)
    finished = np.empty(size, np.uint32)
    count = interruptible(EDGE_WORK * (len(graph.columns) + size), _tarjan, graph, found, low_link, path, finished)
    return found._replace(first=found.first[: count + 1])


@kernel
def _tarjan(graph: Rows, found: Components, low_link: Ints, path: Ints, finished: Ints) -> int:
    """Returns the number of components.

    States are numbered from 1 as they are visited, and `low_link` is 0 before that. `path` stands in
    for the call stack, with a row of (state, next entry, number) for each call. `finished` is the stack
    of the states whose search is over, but whose component is not yet known.
    """
    n_visited = 0
    n_finished = 0
    n_components = 0
    for root in range(len(low_link)):
        if low_link[root]:
            continue
        depth = 0
        state = np.uint32(root)
        entry = np.int64(graph.starts[root])
        n_visited += 1
        number = low_link[state] = n_visited
        while True:
            if entry < graph.starts[state + 1]:
                target = graph.columns[np.uint64(entry)]
                if graph.weights[np.uint64(entry)] > 0:
                    if low_link[target] == 0:  # descend; this edge is taken up again on the way back
                        path[depth, 0], path[depth, 1], path[depth, 2] = state, entry, number
                        depth += 1
                        state = target
                        entry = np.int64(graph.starts[target])
                        n_visited += 1
                        number = low_link[state] = n_visited
                        continue
                    low_link[state] = min(low_link[state], low_link[target])
                entry += 1
                continue
            finished[n_finished] = state
            n_finished += 1
            if low_link[state] == number:
                n_finished = _assign_component(found, n_components, low_link, finished, n_finished)
                n_components += 1
            if depth == 0:
                break
            depth -= 1
            state, entry, number = np.uint32(path[depth, 0]), path[depth, 1], path[depth, 2]
    return n_components


@inline
def _assign_component(found: Components, component: int, low_link: Ints, finished: Ints, n_finished: int) -> int:
    """Pop the component whose root is on top of the stack, and return how many states are left there."""
    root_number = low_link[finished[n_finished - 1]]
    bottom = n_finished - 1
    while bottom and low_link[finished[bottom - 1]] >= root_number:
        bottom -= 1
    n_assigned = np.int64(found.first[component])
    for index in range(bottom, n_finished):
        state = finished[index]
        low_link[state] = _ASSIGNED
        found.label[state] = component
        found.members[n_assigned] = state
        n_assigned += 1
    found.first[component + 1] = n_assigned
    return bottom


def greatest_reachable(graph: Rows, by_state: Floats) -> Floats:
    """For each state, the greatest of `by_state` over the states that it can reach, itself included."""
    components = strong_components(graph)
    greatest = np.full(len(components.first) - 1, -np.inf)
    interruptible(EDGE_WORK * len(graph.columns), _propagate, graph, components, by_state, greatest)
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
    sources = np.repeat(components.label, np.diff(graph.starts))
    targets = components.label.take(graph.columns)
    closed = np.ones(len(components.first) - 1, np.bool_)
    closed[sources[(targets != sources) & (graph.weights > 0)]] = False
    return closed


def recurrent_classes(chain: Rows) -> Ints:
    """By state, the first state of its closed class, or -1 if it is transient."""
    components = strong_components(chain)
    first_states = np.minimum.reduceat(components.members, components.first[:-1].astype(np.intp)).astype(np.int64)
    if len(first_states) > 1:
        first_states[~closed_components(chain, components)] = -1
    return first_states[components.label]
