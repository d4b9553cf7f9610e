"""Bellman residuals of a sparse model, enclosed pair by pair, and the bounds that they give by state."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import TINY, UNIT, Floats, Ints
from fastrl.linalg.components import greatest_reachable, strong_components
from fastrl.linalg.csr import listed
from fastrl.models.reward_sums import EXACT
from fastrl.models.sparse.operator import SparseOperator
from fastrl.models.structure import Pairs
from fastrl.planning.graph.successors import successors


def residuals(operator: SparseOperator, values: Floats, rewards: Floats | None = None) -> tuple[Floats, Floats]:
    """Bounds on r + discount * E[v] - v(s) for every pair, by default with the model's rewards.

    Differences are taken before the sum, so the error is small beside them and not beside v.
    """
    pairs, errors = operator.pairs, operator.reward_errors.by_pair
    if rewards is not None:
        pairs, errors = pairs._replace(rewards=rewards), EXACT.by_pair
    low, high = np.empty(len(pairs.rewards)), np.empty(len(pairs.rewards))
    work = 2.0 * pairs.entries + 10.0 * len(low)
    operator.team.map(_residuals, operator.n_states, work, pairs, operator.discount, errors, values, low, high)
    return low, high


@kernel
def _residuals(
    start: int,
    stop: int,
    pairs: Pairs,
    discount: float,
    reward_errors: Floats,
    values: Floats,
    low: Floats,
    high: Floats,
) -> None:
    rows = pairs.rows
    for state in range(start, stop):
        own = values[state]
        for pair in range(pairs.first[state], pairs.first[state + 1]):
            row = listed(pairs.row, pair)
            total = mean = spread = 0.0
            level = True
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                weight, step = rows.weights[entry], values[rows.columns[entry]] - own
                total, mean, spread = total + weight, mean + weight * step, spread + weight * abs(step)
                level &= (step == 0) | (weight == 0)
            residual = pairs.rewards[pair] + discount * (mean / total) - (1 - discount) * own
            size = abs(pairs.rewards[pair]) + spread + (1 - discount) * abs(own)
            exact = level and pairs.rewards[pair] == 0 and (own == 0 or discount == 1)
            # Twice for the sums, twice for weights that were themselves rounded when rows were mixed or rescaled.
            terms = 4.0 * (rows.starts[row + 1] - rows.starts[row]) + 16
            error = 0.0 if exact else terms * UNIT * (size + TINY)
            if len(reward_errors):
                error += reward_errors[pair]
            low[pair], high[pair] = residual - error, residual + error


def down(number: Floats) -> Floats:
    """Below the exact result of the few operations, free of cancellation, that gave `number`. Zero stays zero."""
    return -up(-number)


def up(number: Any) -> Floats:
    raised: Floats = number + 8 * UNIT * (np.abs(number) + TINY * (number != 0))
    return raised


def bounds_by_reach(operator: SparseOperator, values: Floats, policy: Ints) -> tuple[Floats, Floats]:
    """MacQueen's bounds, with each state answering only for the states that it can reach.

    The lower bound follows the policy. The upper follows every pair not proved to be suboptimal.
    """
    pairs, horizon = operator.pairs, operator.discount / (1 - operator.discount)
    low, high = residuals(operator, values)

    def carried(by_state: Floats, kept: Ints) -> Floats:
        graph = successors(pairs, kept)
        return up(by_state + up(horizon * greatest_reachable(graph, strong_components(graph), by_state)))

    chosen = np.zeros(len(low), np.bool_)
    chosen[policy] = True
    below = -carried(-low[policy], chosen)
    live = up(high + up(horizon * high.max())) >= below[pairs.states]
    above = carried(np.maximum.reduceat(high, pairs.first[:-1].astype(np.intp)), live | chosen)
    return down(values + below), up(values + above)
