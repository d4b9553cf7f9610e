"""Which states can follow which."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Bools, Ints
from fastrl.core.memory import require_memory
from fastrl.core.threads import interruptible
from fastrl.linalg.csr import Rows, listed
from fastrl.models.structure import Pairs

_EDGE_WORK = 30.0
EVERY_PAIR = np.empty(0, np.bool_)


def successors(pairs: Pairs, kept: Bools = EVERY_PAIR) -> Rows:
    """Each state's distinct successors under the kept pairs, weighted by their likeliest transition."""
    size = len(pairs.first) - 1
    room = min(pairs.entries, size * size)
    require_memory(12 * room, "the graph of this model")
    graph = Rows(np.zeros(size + 1, np.uint32 if room < 2**32 else np.int64), np.empty(room, np.uint32), np.empty(room))
    count = interruptible(_EDGE_WORK * pairs.entries, _successors, pairs, kept, graph, np.full(size, -1))
    return Rows(graph.starts, graph.columns[:count], graph.weights[:count])


@kernel
def _successors(pairs: Pairs, kept: Bools, graph: Rows, slot: Ints) -> int:
    rows, count = pairs.rows, 0
    for state in range(len(slot)):
        first = count
        for pair in range(pairs.first[state], pairs.first[state + 1]):
            if len(kept) == 0 or kept[pair]:
                row = listed(pairs.row, pair)
                for entry in range(rows.starts[row], rows.starts[row + 1]):
                    target, weight = rows.columns[entry], rows.weights[entry]
                    if slot[target] >= first:
                        graph.weights[slot[target]] = max(graph.weights[slot[target]], weight)
                    elif weight > 0:
                        slot[target], graph.columns[count], graph.weights[count] = count, target, weight
                        count += 1
        graph.starts[state + 1] = count
    return count
