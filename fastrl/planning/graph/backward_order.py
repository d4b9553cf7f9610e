"""Ordering states backwards from where value comes from, so that a backup finds its successors done."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints
from fastrl.core.threads import interruptible
from fastrl.linalg.components import EDGE_WORK
from fastrl.linalg.csr import Rows
from fastrl.linalg.transposition import transposed
from fastrl.models.structure import Structure
from fastrl.planning.graph.successors import successors


class BackwardOrder(NamedTuple):
    order: Ints  # states by depth
    depth: Ints  # by state: the fewest steps to a source, or -1 if it is not yet in the order


class _FromEndings(NamedTuple):
    found: BackwardOrder
    n_reached: int
    predecessors: Rows | None  # kept only if some states are still to be ordered


def backward_order(structure: Structure, values: Floats) -> BackwardOrder:
    """The sources are the ending states. For states that reach none, the best of them serves as one."""
    found, n_reached, predecessors = structure.remembered(_search_from_endings)
    if predecessors is None:
        return found
    found = BackwardOrder(found.order.copy(), found.depth.copy())
    if n_reached == 0:
        n_reached = _search(predecessors, found, 0, np.array([values.argmax()]), together=True)
    rest = np.flatnonzero(found.depth < 0)
    best_first = rest[np.argsort(-values[rest], kind="stable")]
    _search(predecessors, found, n_reached, best_first, together=False)
    return found


def all_can_reach_last_state(structure: Structure) -> bool:
    """For a structure whose last state is an ending."""
    found, _, predecessors = structure.remembered(_search_from_endings)
    return predecessors is None and np.count_nonzero(found.depth == 0) == 1


def _search_from_endings(structure: Structure) -> _FromEndings:
    """An ending is a state whose only successor is itself."""
    size = structure.n_states
    graph = successors(structure.pairs)
    with_one_successor = np.flatnonzero(np.diff(graph.starts) == 1)
    endings = with_one_successor[graph.columns[graph.starts[with_one_successor]] == with_one_successor]
    predecessors = transposed(graph, size, weighted=False)
    found = BackwardOrder(np.empty(size, np.uint32), np.full(size, -1, np.int32))
    n_reached = _search(predecessors, found, 0, endings, together=True)
    return _FromEndings(found, n_reached, predecessors if n_reached < size else None)


def _search(predecessors: Rows, found: BackwardOrder, count: int, sources: Ints, together: bool) -> int:
    work = EDGE_WORK * len(predecessors.columns)
    return interruptible(work, _search_backwards, predecessors, found, count, sources, together)


@kernel
def _search_backwards(predecessors: Rows, found: BackwardOrder, count: int, sources: Ints, together: bool) -> int:
    """Extend an order of `count` states by breadth-first search, and return its new length.

    The search starts from all the sources together, or from each in turn that is not yet in the order.
    """
    order, depth = found
    visited = count
    for index, source in enumerate(sources):
        if depth[source] < 0:
            depth[source] = 0 if together else depth[order[count - 1]] + 1
            order[count] = source
            count += 1
        if together and index < len(sources) - 1:
            continue
        while visited < count:
            state = order[visited]
            visited += 1
            for entry in range(predecessors.starts[state], predecessors.starts[state + 1]):
                earlier = predecessors.columns[entry]
                if depth[earlier] < 0:
                    depth[earlier] = depth[state] + 1
                    order[count] = earlier
                    count += 1
    return count
