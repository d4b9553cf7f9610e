"""The backup of a single state, for the methods that update values in place."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import inline
from fastrl.core.arrays import Floats
from fastrl.core.threads import PIECE_WORK
from fastrl.linalg.csr import listed
from fastrl.models.structure import Pairs


@inline
def state_backup(pairs: Pairs, discount: float, values: Floats, state: int) -> float:
    """The best action's value, where an action that may stay put is repeated until it leaves (Jacobi's form)."""
    rows = pairs.rows
    best = -np.inf
    for pair in range(pairs.first[state], pairs.first[state + 1]):
        row = listed(pairs.row, pair)
        total = 0.0
        leaving = 0.0
        for entry in range(rows.starts[row], rows.starts[row + np.uint32(1)]):
            target = rows.columns[entry]
            weight = rows.weights[entry] * (target != state)  # a product, since a branch would be mispredicted
            total += weight * values[target]
            leaving += weight
        value = (pairs.rewards[pair] + discount * total) / (1 - discount + discount * leaving)
        best = value if value > best else best  # NaN, from staying for ever for nothing, never wins
    return best if best > -np.inf else values[state]


def backups_per_call(pairs: Pairs) -> int:
    """How many of them a kernel may make before it lets Ctrl-C in."""
    nanoseconds = 20 + 3 * pairs.entries / (len(pairs.first) - 1)
    return int(PIECE_WORK / nanoseconds) + 1
