"""The per-state protocol: what methods that update one state at a time need of a model."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import inline
from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.core.threads import PIECE_WORK
from fastrl.linalg.csr import listed
from fastrl.models.model import Model
from fastrl.models.sparse.operator import SparseOperator
from fastrl.models.structure import Pairs
from fastrl.planning.engine.loop import Search

_LARGEST_EXPANSION = 2**29  # bytes


def can_list(model: Model) -> bool:
    """Whether a solver may list this model's transitions unasked."""
    return model.expanded_bytes() <= _LARGEST_EXPANSION


def listed_pairs(search: Search) -> Pairs:
    """The model's pairs. Another kind of model is listed for these methods only if that takes little memory."""
    if isinstance(search.operator, SparseOperator):
        return search.operator.pairs
    if search.settings.device != "cpu":
        raise ModelError(f"{search.method} updates one state at a time, so it runs only on one processor's cores")
    if not can_list(search.model):
        advice = "use solve or modified_policy_iteration, or pass model.to_sparse()"
        raise ModelError(f"{search.method} needs the transitions listed, and this model is large; {advice}")
    return search.model.to_sparse().less_constant(search.shift).pairs


def backups_per_call(pairs: Pairs) -> int:
    """How many single backups a kernel may make before it lets Ctrl-C in."""
    return int(PIECE_WORK / (20 + 3 * pairs.entries / (len(pairs.first) - 1))) + 1


@inline
def backup(pairs: Pairs, discount: float, values: Floats, state: int) -> float:
    """The best action's value, where an action that may stay put is repeated until it leaves."""
    rows, best = pairs.rows, -np.inf
    for pair in range(pairs.first[state], pairs.first[state + 1]):
        row = listed(pairs.row, pair)
        total = leaving = 0.0
        for entry in range(rows.starts[row], rows.starts[row + np.uint32(1)]):
            target = rows.columns[entry]
            weight = rows.weights[entry] * (target != state)
            total, leaving = total + weight * values[target], leaving + weight
        value = (pairs.rewards[pair] + discount * total) / (1 - discount + discount * leaving)
        best = value if value > best else best  # NaN, from staying for ever for nothing, never wins
    return best if best > -np.inf else values[state]
